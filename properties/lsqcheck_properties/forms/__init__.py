"""The registry of forms. Each is one module, with the name of its field in `Contract`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from lsqcheck_oracle import find_conflict
from lsqcheck_properties.model.contract import FORM_NAMES, Contract, format_flag
from lsqcheck_properties.model.dtypes import DTYPE_NAMES, PRECISIONS, Array, Dtype
from lsqcheck_properties.model.problem import BASE_ARRAY_SPECS, ArraySpec, Form, Problem

FORMS: dict[str, Form] = {name: import_module(f"{__name__}.{name}").FORM for name in FORM_NAMES}
ARRAY_SPECS = BASE_ARRAY_SPECS | {
    name: spec for form in FORMS.values() for name, spec in form.arrays.items()
}


def get_array_specs(names: Iterable[str]) -> dict[str, ArraySpec]:
    """Return the specs of these arrays in a problem's order; raise ValueError for a bad set."""
    names = set(names)
    if unknown := names - ARRAY_SPECS.keys():
        raise ValueError(f"unknown array {min(unknown)!r}: the arrays are {', '.join(ARRAY_SPECS)}")
    forms = _find_forms(names)
    first_name = next((next(iter(form.arrays)) for form in forms if form.replaces_A), "A")
    required = dict.fromkeys([first_name, "b", *(name for form in forms for name in form.arrays)])
    if missing := required.keys() - names:
        raise ValueError(f"the problem lacks {min(missing)!r}")
    if surplus := names - required.keys():
        raise ValueError(f"{min(surplus)!r} has no meaning beside {first_name!r}")
    return {name: ARRAY_SPECS[name] for name in required}


def build_problem(arrays: Mapping[str, Any], dtype: Dtype | None = None, **fields: Any) -> Problem:
    """Return the problem with these arrays and the forms that they imply, by default in b's dtype.

    Raises a ValueError that names an array that is unknown, missing or of the wrong shape.
    """
    arrays = {name: np.asarray(values) for name, values in arrays.items()}
    specs = get_array_specs(arrays)
    _validate_axes(arrays, specs)
    dtype = dtype or DTYPE_NAMES.get(arrays["b"].dtype, "float64")
    cast_arrays = {name: spec.cast(arrays[name], dtype) for name, spec in specs.items()}
    problem = Problem(cast_arrays, _find_forms(specs), **fields)
    enabled_forms = {form.name: True for form in problem.forms}
    validate_combination(Contract(dtype=(dtype, "float64")).replace(**enabled_forms))
    return problem


def add_neutral_forms(problem: Problem, contract: Contract) -> Problem:
    """Return the problem with the simplest arrays of each form of `contract` that it lacks."""
    for name in contract.forms:
        if not problem.has_form(name):
            problem = problem.add_form(FORMS[name], FORMS[name].get_neutral_arrays(problem))
    return sort_forms(problem)


def sort_forms(problem: Problem) -> Problem:
    """Return the problem with its forms and arrays in the order of `FORMS`."""
    arrays = {name: problem.arrays[name] for name in get_array_specs(problem.arrays)}
    return replace(problem, arrays=arrays, forms=_find_forms(arrays))


def validate_combination(contract: Contract) -> None:
    """Raise a ValueError that names any two fields of `contract` that cannot be combined."""
    flags = {name: format_flag(name) for name in contract.forms}
    if contract.frequency_weights:
        flags["weights"] = flags["frequency_weights"]
    if contract.covariance_type != "classical":
        flags["robust_covariance"] = f"--covariance-type {contract.covariance_type}"
    complex_dtypes = [dtype for dtype in contract.dtype if PRECISIONS[dtype].is_complex]
    if conflict := find_conflict([*flags, "complex"] if complex_dtypes else flags):
        first, *others = (flag for name, flag in flags.items() if name in conflict[:2])
        if not others:
            raise ValueError(f"{first} has no meaning for --dtype {complex_dtypes[0]}")
        raise ValueError(f"{first} cannot be combined with {others[0]}")
    for name in contract.forms:
        for excluded_field in FORMS[name].excluded_fields:
            if getattr(contract, excluded_field):
                raise ValueError(
                    f"{flags[name]} cannot be combined with {format_flag(excluded_field)}"
                )
        if FORMS[name].requires_real_dtype and complex_dtypes:
            raise ValueError(f"{flags[name]} has no meaning for --dtype {complex_dtypes[0]}")
        if FORMS[name].build_schedule and "rational" in contract.dtype:
            raise ValueError(f"{flags[name]} cannot be combined with --dtype rational")
    if contract.missing and not set(contract.dtype) - {"int64", "rational"}:
        raise ValueError(f"--missing has no meaning for --dtype {contract.dtype[0]}: it has no NaN")
    for name in ("sparse", "operator"):
        if getattr(contract, name) and contract.batched:
            raise ValueError(f"{format_flag(name)} cannot be combined with --batched")
        if getattr(contract, name) and "rational" in contract.dtype:
            raise ValueError(f"{format_flag(name)} has no meaning for --dtype rational")


def _find_forms(array_names: Iterable[str]) -> tuple[Form, ...]:
    """Return the forms that declare any of the named arrays."""
    array_names = set(array_names)
    return tuple(form for form in FORMS.values() if array_names & form.arrays.keys())


def _validate_axes(arrays: Mapping[str, Array], specs: Mapping[str, ArraySpec]) -> None:
    """Raise ValueError if an array has the wrong rank, or two disagree on an axis's length."""
    lengths: dict[str, tuple[int, str]] = {}  # Each axis's length, and the expression that set it.
    for name, spec in specs.items():
        array, axes = arrays[name], spec.axes
        if array.ndim != len(axes) and not (name == "b" and array.ndim == 1):
            expected_kind = ("a number", "a vector", "a matrix")[len(axes)]
            raise ValueError(f"{name} must be {expected_kind}, but its shape is {array.shape}")
        if spec.kind == "count":
            lengths["columns"] = int(array) + 1, f"{name} + 1"
        for index, (axis, length) in enumerate(zip(axes, array.shape, strict=False)):
            expression = f"{name}.shape[{index}]"
            expected, origin = lengths.setdefault(axis, (length, expression))
            if length != expected:
                raise ValueError(
                    f"shape mismatch: {expression} is {length}, but {origin} is {expected}"
                )
