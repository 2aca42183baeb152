"""From a user's arrays, and the keywords of `solve`, to a problem and its reference solution."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqcheck_oracle import solve
from lsqcheck_properties.forms import ARRAY_SPECS, FORMS, build_problem
from lsqcheck_properties.model.dtypes import (
    PRECISIONS,
    Array,
    Dtype,
    cast_array,
    compute_magnitudes,
)
from lsqcheck_properties.model.reference import ReferenceSolution

_NON_SOLVE_KEYWORDS = {
    name for form in FORMS.values() if not form.is_solve_keyword for name in form.arrays
}


def build_reference(
    A: ArrayLike, b: ArrayLike, keywords: Mapping[str, Any], dtype: Dtype
) -> ReferenceSolution:
    """Return the reference for `solve(A, b, **keywords)`, for a solver that computes in `dtype`.

    The oracle validates the arguments, and reads long integers and decimals exactly. The problem
    holds their nearest floats, which serve for the spectrum. Raises ValueError or TypeError.
    """
    exact = solve(A, b, **{key: keywords[key] for key in keywords.keys() - _NON_SOLVE_KEYWORDS})
    arrays = _collect_arrays(A, b, keywords)
    is_complex = any(array.dtype.kind == "c" for array in arrays.values())
    if dtype != "rational":
        _validate_range(arrays)
        problem = build_problem(arrays, "complex128" if is_complex else "float64")
    elif is_complex:
        raise ValueError("dtype='rational' is for real problems, but an argument is complex")
    else:
        problem = build_problem(arrays, "rational")
    if problem.forms and not problem.schedule:
        is_rounded = not is_complex and any(
            array.ndim and array.dtype.kind in "Oi" and ARRAY_SPECS[name].kind != "label"
            for name, array in arrays.items()
        )
        exact_problem = build_problem(arrays, "rational") if is_rounded else problem
        exact = exact_problem.to_standard_form().solve()
    return ReferenceSolution(problem, PRECISIONS[dtype].eps, exact)


def _collect_arrays(A: ArrayLike, b: ArrayLike, keywords: Mapping[str, Any]) -> dict[str, Array]:
    """Return the problem's arrays, with both bounds as vectors that include any x >= 0."""
    arguments = {"t" if "degree" in keywords else "A": A, "b": b, **keywords}
    arrays = {
        name: _encode_labels(values, len(ARRAY_SPECS[name].axes))
        if ARRAY_SPECS[name].kind == "label" and ARRAY_SPECS[name].axes
        else convert_to_array(values)
        for name, values in arguments.items()
        if name in ARRAY_SPECS
    }
    if arrays.keys() & {"lower", "upper"}:
        n = keywords["degree"] + 1 if "degree" in keywords else arrays["A"].shape[1]
        min_value = 0 if arrays.pop("nonnegative", False) else -np.inf
        lower = np.broadcast_to(arrays.get("lower", -np.inf), n)
        arrays["lower"] = np.maximum(lower, min_value)
        arrays["upper"] = np.broadcast_to(arrays.get("upper", np.inf), n)
    return arrays


def convert_to_array(values: ArrayLike) -> Array:
    """Return a numeric array, with Fractions for real decimals and strings, and NaN for None."""
    array = np.asarray(values)
    if array.dtype.kind not in "OU":
        return array
    array = array.astype(object)
    array[np.equal(array, np.array(None))] = np.nan
    try:
        return cast_array(array, "rational")
    except TypeError:
        complex_array = array.astype(complex)
        return complex_array if complex_array.imag.any() else complex_array.real


def _encode_labels(labels: ArrayLike, ndim: int) -> Array:
    """Return an integer for each label, in an array with `ndim` axes."""
    array = np.asarray(labels)
    codes: dict[Any, int] = {}
    encoded = np.array([codes.setdefault(label, len(codes)) for label in array.ravel().tolist()])
    return encoded.reshape(len(array), -1) if ndim == 2 else encoded


def _validate_range(arrays: Mapping[str, Array]) -> None:
    """Raise ValueError if an array of Fractions or long doubles does not fit in float64."""
    for name, array in arrays.items():
        if np.can_cast(array.dtype, complex):
            continue
        magnitudes = compute_magnitudes(array)
        with np.errstate(invalid="ignore"):  # NaN is a missing entry, and infinity an open bound.
            largest = magnitudes[magnitudes < np.inf].max(initial=0)
        if largest and not sys.float_info.min <= largest <= sys.float_info.max:
            raise ValueError(
                f"{name} is outside float64's range; only dtype='rational' can judge such a problem"
            )
