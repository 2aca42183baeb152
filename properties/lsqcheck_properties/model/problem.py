"""A problem is a set of named arrays with declared axes. A form adds arrays and their meaning."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import (
    DTYPE_NAMES,
    PRECISIONS,
    Array,
    Dtype,
    cast_array,
    is_finite,
    scale_by_power_of_two,
)
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.standard_form import StandardForm
from lsqcheck_properties.model.streams import Schedule

Arrays = Mapping[str, Array]
Axis = Literal["rows", "columns", "rhs", "constraints", "factors"]


class Units(NamedTuple):
    """The powers of the units of A, b and the weights that make up the unit of an array."""

    A: int = 0
    b: int = 0
    weights: int = 0


class ArraySpec(NamedTuple):
    """The declaration of one of a problem's arrays. A vector b lacks its last axis.

    An "entry" has the problem's dtype. A "real" or a "bound" has the real counterpart of that
    dtype, and only a bound may be infinite. A "label" is an integer that identifies a group, and
    a "count" is one integer. A "switch" is True, and is not passed to the solver.
    """

    axes: tuple[Axis, ...]
    kind: Literal["entry", "real", "bound", "label", "count", "switch"] = "entry"
    units: Units = Units()

    def cast(self, values: Any, dtype: Dtype) -> Array:
        """Return `values` as this array is stored in a problem of `dtype`."""
        if self.kind == "switch":
            return np.array(values, dtype=bool)
        if self.kind in ("label", "count"):
            return np.array(values, dtype=np.int64)
        entry_dtype = dtype if self.kind == "entry" else PRECISIONS[dtype].real_dtype
        return cast_array(np.asarray(values), entry_dtype)


BASE_ARRAY_SPECS = {
    "A": ArraySpec(("rows", "columns"), units=Units(A=1)),
    "b": ArraySpec(("rows", "rhs"), units=Units(b=1)),
}


class Objective(NamedTuple):
    """A form's parts of the text "minimise ‖b - Ax‖²". An empty part keeps the default."""

    model: str = ""  # Replaces "Ax".
    offset: str = ""  # Subtracted from b - Ax.
    loss: str = ""  # Replaces "‖{residual}‖²".
    penalty: str = ""  # Added to the loss.
    condition: str = ""  # Follows the formula.


class ReproducerStep(NamedTuple):
    """Jinja templates of the statements by which a reproducer reduces a form to the standard form.

    `on_inputs` runs on the arrays as the solver received them, and `on_fractions` after A, b and x
    have become real arrays of Fractions. A constraint also sets `x_feasible`, its feasible point of
    minimum norm, and `violation`, the distance of x from the feasible set.
    """

    on_inputs: str = ""
    on_fractions: str = ""


@dataclass(frozen=True, eq=False)
class Form:
    """A variant of least squares. `name` is that of its module, and of its field in `Contract`.

    For a problem that has the earlier forms, `generate` returns the form's arrays and any others
    that it changes, and `get_neutral_arrays` returns the form's simplest arrays. `reduce` applies
    the form to the standard form, after `select_rows` of any form has chosen the rows to fit.
    """

    name: str
    arrays: Mapping[str, ArraySpec]
    generate: Callable[[RandomSource, Problem], Mapping[str, Any]]
    get_neutral_arrays: Callable[[Problem], Mapping[str, Any]]
    reduce: Callable[[StandardForm, Arrays], StandardForm]
    objective: Objective = field(default_factory=Objective)
    reproducer_step: ReproducerStep = field(default_factory=ReproducerStep)
    select_rows: Callable[[Arrays], Array] | None = None
    build_schedule: Callable[[Arrays], Schedule] | None = None  # For a fit at each of many steps.
    list_simplifications: Callable[[Problem], Iterator[Problem]] | None = None  # For the shrinker.
    is_solve_keyword: bool = True  # Whether the oracle's `solve` takes its arrays.
    replaces_A: bool = False  # Its first array is passed instead of A.
    # What it cannot be combined with, besides the oracle's conflicts: dtypes and contract fields.
    requires_real_dtype: bool = False
    excluded_fields: tuple[str, ...] = ()
    # Limits on generated problems, for a form whose exact solution is expensive.
    max_row_count: int | None = None
    max_column_count: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the form by name, as a function is."""
        return resolve_name, (f"{self.generate.__module__}:FORM",)


class Batch(NamedTuple):
    """The other problems of a batched call, and the index of this problem among them."""

    other_members: tuple[Arrays, ...] = ()
    position: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ‖b - Ax‖, as the forms modify it. A is m x n; b has m entries, or is m x k.

    It unpacks as `A, b = problem`, and `lsqcheck.solve(*problem, **problem.keywords)` solves it.
    Each array is also an attribute. `family` and `seed` record how it was generated.
    """

    arrays: Arrays
    forms: tuple[Form, ...] = ()
    input_format: InputFormat = field(default_factory=InputFormat)
    batch: Batch | None = None
    family: str = "given"
    seed: str = ""

    @classmethod
    def from_system(cls, A: Array, b: Array, **fields: Any) -> Self:
        """Return the problem that has A, b and no forms."""
        return cls({"A": A, "b": b}, **fields)

    def __iter__(self) -> Iterator[Array]:
        """Iterate over the first two arrays, so that `A, b = problem` works."""
        return iter(list(self.arrays.values())[:2])

    def __getattr__(self, name: str) -> Array:
        """Return the array called `name`, or raise AttributeError."""
        if name not in self.__dict__.get("arrays", ()):
            raise AttributeError(f"this problem has no {name!r}")
        return self.arrays[name]

    def __repr__(self) -> str:
        arrays = ", ".join(f"{name}={array!r}" for name, array in self.arrays.items())
        return f"Problem({arrays})"

    @property
    def array_specs(self) -> dict[str, ArraySpec]:
        """The `ArraySpec` of each of this problem's arrays, by name."""
        specs = dict(BASE_ARRAY_SPECS)
        for form in self.forms:
            specs |= form.arrays
        return {name: specs[name] for name in self.arrays}

    @property
    def dtype(self) -> Dtype:
        """The name of the dtype of b."""
        return DTYPE_NAMES[self.arrays["b"].dtype]

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of coefficients. Without an A, a count is x's last index."""
        if "A" in self.arrays:
            m, n = self.arrays["A"].shape
            return m, n
        count_name = next(name for name, spec in self.array_specs.items() if spec.kind == "count")
        return len(self.b), int(self.arrays[count_name]) + 1

    @property
    def x_shape(self) -> tuple[int, ...]:
        """The shape of the solution: (n,), or (n, k) if b is m x k; (m, n) for a stream."""
        return self.shape if self.schedule else (self.shape[1], *self.b.shape[1:])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axis of a batched call's arrays: (member_count,), or () without a batch."""
        return (len(self.batch.other_members) + 1,) if self.batch else ()

    @cached_property
    def schedule(self) -> Schedule | None:
        """The rows that are fitted at each step, if the problem is a stream."""
        builders = (form.build_schedule for form in self.forms if form.build_schedule)
        return next((build_schedule(self.arrays) for build_schedule in builders), None)

    def select_step(self, step: int) -> Self:
        """Return the rows that a stream fits at `step`, as a problem of their own."""
        assert self.schedule
        stream_form, *forms = self.forms
        arrays = self.take_rows(self.schedule.get_rows(step))
        arrays = {name: arrays[name] for name in arrays if name not in stream_form.arrays}
        return replace(self, arrays=arrays, forms=tuple(forms))

    @property
    def size(self) -> int:
        """The number of entries of A."""
        m, n = self.shape
        return m * n

    @property
    def signature(self) -> tuple[object, ...]:
        """The dtype and shapes, which problems must share to form a batch or to swap arrays."""
        return self.dtype, self.shape, *(array.shape for array in self.arrays.values())

    @property
    def fingerprint(self) -> int:
        """A hash, valid within one process, that is equal for problems with identical calls."""
        arrays = (*self.arrays.values(), *(self.get_arguments().values() if self.batch else ()))
        entries = (
            tuple(array.flat) if array.dtype == object else array.tobytes() for array in arrays
        )
        return hash((self.signature, self.input_format, *entries))

    @property
    def keywords(self) -> dict[str, Any]:
        """The forms' data, as keyword arguments of `solve`."""
        form_arrays = list(self.arrays.items())[2:]
        return {name: array if array.ndim else array.item() for name, array in form_arrays}

    @property
    def row_indices(self) -> Array | None:
        """The indices of the rows to fit, or None if no form drops rows."""
        return next(
            (form.select_rows(self.arrays) for form in self.forms if form.select_rows), None
        )

    @property
    def has_valid_entries(self) -> bool:
        """Whether the rows to fit hold no NaN or infinity, apart from infinite bounds."""
        arrays = self.take_rows(self.row_indices)
        return all(
            spec.kind == "bound" or is_finite(arrays[name])
            for name, spec in self.array_specs.items()
        )

    def has_form(self, name: str) -> bool:
        """Return True if one of this problem's forms, such as "ridge", is called `name`."""
        return any(form.name == name for form in self.forms)

    def matches_structure(self, contract: Contract) -> bool:
        """Return True if `contract` covers the forms, shape, dtype and layout of the problem."""
        return (
            [form.name for form in self.forms] == contract.forms
            and contract.allows_shape(*self.shape)
            and self.dtype in contract.dtype
            and (self.b.ndim == 1 or contract.multi_rhs)
            and (self.input_format.layout == "c" or "layouts" not in contract.skip)
        )

    def replace_arrays(self, **arrays: Any) -> Self:
        """Return a copy with the named arrays replaced, and cast to the problem's dtype."""
        specs, dtype = self.array_specs, self.dtype
        cast_arrays = {name: specs[name].cast(values, dtype) for name, values in arrays.items()}
        return replace(self, arrays={**self.arrays, **cast_arrays})

    def add_form(self, form: Form, arrays: Mapping[str, Any]) -> Self:
        """Return a copy with `form` added. `arrays` holds the form's own, and any that change."""
        names = list(dict.fromkeys([*self.arrays, *form.arrays]))
        if form.replaces_A:
            names = list(dict.fromkeys([next(iter(form.arrays)), *names[1:]]))
        placeholders = {name: self.arrays.get(name, self.b) for name in names}
        extended = replace(self, arrays=placeholders, forms=(*self.forms, form))
        return extended.replace_arrays(**arrays)

    def delete_slices(self, cut: Mapping[Axis, slice]) -> Self:
        """Return a copy with each slice deleted from every array that has its axis."""
        arrays = {}
        for name, spec in self.array_specs.items():
            array = self.arrays[name]
            for axis_index, axis in enumerate(spec.axes[: array.ndim]):
                array = np.delete(array, cut.get(axis, slice(0)), axis=axis_index)
            if spec.kind == "count":  # It determines the number of columns.
                array = array - len(range(self.shape[1])[cut.get("columns", slice(0))])
            arrays[name] = array
        return self.replace_arrays(**arrays)

    def rescale(
        self, column_exponents: Array | int, rhs_exponent: int, weight_exponent: int = 0
    ) -> Self:
        """Return the equivalent problem with A's columns, b and the weights times powers of two.

        Every other array is scaled by its `units`. Exponents that differ between the columns are
        valid only without a ridge penalty or equality constraints.
        """
        arrays = {}
        for name, spec in self.array_specs.items():
            if any(spec.units):
                exponents = spec.units.b * rhs_exponent + spec.units.weights * weight_exponent
                arrays[name] = scale_by_power_of_two(
                    self.arrays[name],
                    exponents + spec.units.A * column_exponents if spec.units.A else exponents,
                )
        return self.replace_arrays(**arrays)

    def to_standard_form(self) -> StandardForm:
        """Return the equivalent standard form, or raise ValueError if the data have no meaning."""
        row_indices = self.row_indices
        arrays = self.take_rows(row_indices)
        standard_form = StandardForm(
            next(iter(arrays.values())), arrays["b"], row_indices=row_indices
        )
        for form in self.forms:
            standard_form = form.reduce(standard_form, arrays)
        return standard_form

    def take_rows(self, row_indices: Array | None) -> Arrays:
        """Return the arrays with only these rows, or with all rows if `row_indices` is None."""
        if row_indices is None:
            return self.arrays
        arrays = dict(self.arrays)
        for name, spec in self.array_specs.items():
            for axis_index, axis in enumerate(spec.axes):
                if axis == "rows":
                    arrays[name] = arrays[name].take(row_indices, axis=axis_index)
        return arrays

    def get_arguments(self) -> dict[str, Array]:
        """Return the solver's arguments: the first two are positional, and the rest keywords.

        In a batch, every array but a scalar has the batch as its first axis.
        """
        arguments = {
            name: self.arrays[name]
            for name, spec in self.array_specs.items()
            if spec.kind != "switch"
        }
        if self.batch is None:
            return arguments
        members = list(self.batch.other_members)
        members.insert(self.batch.position, self.arrays)
        return {
            name: np.stack([member[name] for member in members]) if array.ndim else array
            for name, array in arguments.items()
        }


@dataclass(frozen=True, eq=False)
class CallSequence:
    """A problem, and the one that the solver must be given just before it, if any."""

    problem: Problem
    previous_problem: Problem | None = None
