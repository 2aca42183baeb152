"""Stored problems and case files, whose arrays are lists that read back exactly."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, Self

import msgspec
import numpy as np

from lsqcheck_properties.checks.verdict import Symptom
from lsqcheck_properties.forms import ARRAY_SPECS, build_problem
from lsqcheck_properties.large.construction import Construction
from lsqcheck_properties.model.call import CallVariant, Container, InputFormat, Layout
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS, Array, Dtype, is_finite
from lsqcheck_properties.model.problem import Arrays, ArraySpec, Batch, Problem
from lsqcheck_reports.formatting import NON_FINITE_TEXTS, format_fraction, parse_exact
from lsqcheck_reports.model.migrations import migrate_case
from lsqcheck_reports.model.storage import FORMAT, Record, StoredFile

Size = Annotated[int, msgspec.Meta(ge=0)]


def encode_array(array: Array) -> Any:
    """Return `array` as nested lists for JSON.

    A complex entry becomes [real, imaginary], a rational one "p/q", and NaN and infinity text.
    """
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype == object or not np.isfinite(array).all():
        array = np.asarray(np.frompyfunc(_encode_entry, 1, 1)(array), dtype=object)
    return array.tolist()


def decode_array(
    name: str, lists: Any, dtype: Dtype, empty_shape: tuple[int, ...] | None = None
) -> Array:
    """Invert `encode_array`; `empty_shape` is the shape of an empty array, which lists lose."""
    precision = PRECISIONS[dtype]
    try:
        entries = np.array(lists, dtype=object)
        if empty_shape is not None and not entries.size:
            return np.zeros(0, precision.numpy_dtype).reshape(empty_shape)
        if dtype == "rational":
            return np.asarray(np.frompyfunc(parse_exact, 1, 1)(entries), dtype=object)
        with np.errstate(over="ignore"):
            array = entries.astype(np.zeros(0, precision.numpy_dtype).real.dtype)
        has_overflow = any(entry not in NON_FINITE_TEXTS for entry in entries[~np.isfinite(array)])
        is_truncated = dtype == "int64" and (array != entries).any()
        if has_overflow or is_truncated or empty_shape is not None:
            raise ValueError
        if precision.is_complex:
            return np.asarray(array.view(precision.numpy_dtype).squeeze(axis=-1))
    except TypeError, ValueError, ArithmeticError:
        raise ValueError(f"{name} is not a rectangular array of {dtype} numbers") from None
    return array


def _encode_entry(value: float | Fraction) -> float | str:
    """Return `value` for JSON: a finite float unchanged, and any other as a string."""
    if not isinstance(value, float):
        return format_fraction(value)
    if math.isfinite(value):
        return value
    sign = "-" if math.copysign(1, value) < 0 else ""  # str() drops the sign of a NaN.
    return f"{sign}{abs(value)}"


def _get_json_type(spec: ArraySpec) -> Any:
    """Return the type that the array described by `spec` has in JSON."""
    return list[Any] if spec.axes else {"count": int, "switch": bool}.get(spec.kind, float | str)


if TYPE_CHECKING:
    NamedArrays = Record
else:
    NamedArrays = msgspec.defstruct(
        "NamedArrays",
        [
            (name, _get_json_type(spec) | msgspec.UnsetType, msgspec.UNSET)
            for name, spec in ARRAY_SPECS.items()
        ],
        bases=(Record,),
        module=__name__,
        kw_only=True,
    )


class StoredProblem(NamedArrays, kw_only=True):
    """A problem, with a key for each of its arrays.

    `shapes` has the shapes of the empty arrays. A member of a batch has the index `position` among
    the `others`. A large problem has its `construction` in place of any array.
    """

    dtype: Dtype
    shapes: dict[str, tuple[Size, ...]] | msgspec.UnsetType = msgspec.UNSET
    layout: Layout = "c"
    container: Container | msgspec.UnsetType = msgspec.UNSET
    quirks: tuple[CallVariant, ...] | msgspec.UnsetType = msgspec.UNSET
    others: list[NamedArrays] | msgspec.UnsetType = msgspec.UNSET
    position: Size | msgspec.UnsetType = msgspec.UNSET
    construction: Construction | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def from_problem(cls, problem: Problem, **fields: Any) -> Self:
        """Encode `problem`; `fields` are those that a subclass adds."""
        arrays, input_format = problem.arrays, problem.input_format
        fields |= _encode_arrays(arrays)
        if shapes := {name: array.shape for name, array in arrays.items() if not array.size}:
            fields["shapes"] = shapes
        if input_format.container != "dense":
            fields["container"] = input_format.container
        if input_format.call_variants:
            fields["quirks"] = input_format.call_variants
        if batch := problem.batch:
            fields["others"] = [
                NamedArrays(**_encode_arrays(other)) for other in batch.other_members
            ]
            fields["position"] = batch.position
        return cls(dtype=problem.dtype, layout=input_format.layout, **fields)

    def to_problem(self) -> Problem:
        """Decode the problem; raise ValueError if the arrays do not make one."""
        if self.construction:
            raise ValueError("a large problem is stored as its construction, and has no arrays")
        input_format = InputFormat(self.layout, self.container or "dense", self.quirks or ())
        problem = replace(self._decode_member(self), input_format=input_format)
        if self.others is msgspec.UNSET:
            return problem
        others = tuple(self._decode_member(other).arrays for other in self.others)
        position = self.position or 0
        if position > len(others):
            raise ValueError(
                f"position {position} is out of range for a batch of {len(others) + 1}"
            )
        structure = _get_shapes_and_scalars(problem.arrays)
        if any(_get_shapes_and_scalars(other) != structure for other in others):
            raise ValueError("the problems of a batch must have the same shapes and scalars")
        return replace(problem, batch=Batch(others, position))

    def _decode_member(self, member: NamedArrays) -> Problem:
        """Decode the arrays of this problem, or of another member of its batch."""
        dtypes: dict[str, Dtype] = {"entry": self.dtype, "label": "int64"}
        arrays = {}
        for name, spec in ARRAY_SPECS.items():
            value = getattr(member, name)
            if value is msgspec.UNSET or value is False:
                continue
            if spec.kind not in ("count", "switch"):
                dtype = dtypes.get(spec.kind, PRECISIONS[self.dtype].real_dtype)
                value = decode_array(name, value, dtype, (self.shapes or {}).get(name))
            arrays[name] = value
        problem = build_problem(arrays, self.dtype)
        for name, spec in problem.array_specs.items():
            # A form that drops rows marks them by NaN.
            if spec.kind == "real" and problem.row_indices is None and not is_finite(arrays[name]):
                raise ValueError(f"{name} holds NaN or infinity")
        return problem


class SolverSpec(Record, kw_only=True):
    """The arguments that load a solver again.

    `target` is a SOLVER of the command line, or None for a function that cannot be imported.
    `directory` is the directory to which `target` is relative.
    """

    name: str
    target: str | None
    python: str | None = None
    options: dict[str, Any] = {}
    directory: str | None = None


class Case(StoredProblem, StoredFile, kw_only=True):
    """A problem to judge again, after the problem `before`, in up to `repeats` calls."""

    format: int = FORMAT
    before: StoredProblem | None = None
    repeats: int = 1
    symptom: Symptom | None = None
    solver: SolverSpec | None = None
    contract: Contract | None = None

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Return the `fields` of a case file of format `version`, in the current format."""
        return migrate_case(fields, version)


def _encode_arrays(arrays: Arrays) -> dict[str, Any]:
    return {name: encode_array(array) for name, array in arrays.items()}


def _get_shapes_and_scalars(arrays: Arrays) -> Mapping[str, object]:
    """Return the shape of each array, or its value if it is a scalar."""
    return {name: array.shape or array.item() for name, array in arrays.items()}
