"""What comes of a call: the solver's outputs as NumPy arrays, or an error."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

_MAX_REPR_LENGTH = 120


class CallError(NamedTuple):
    """Why a call returned nothing. `kind` is a `CallErrorKind`, such as "raises" or "crashes".

    `type_name` tells errors of one kind apart: an exception's class, a signal or an exit status.
    """

    kind: str
    message: str
    type_name: str = ""
    traceback: Sequence[str] = ()
    timeout_seconds: float = 0.0


class Reply(NamedTuple):
    """What came of one call: `outputs` as `normalize_result` returns them, or an `error`.

    `mutated` names the arguments that the call changed, and `seconds` is the call's duration.
    """

    outputs: Mapping[str, Any] = {}
    error: CallError | None = None
    warning: str = ""
    mutated: str = ""
    seconds: float = 0.0


def unpack_result(result: Any) -> dict[str, Any]:
    """Return the outputs by name from a mapping, a tuple that starts with x, or x alone."""
    if type(result).__name__ == "OptimizeResult":  # SciPy's is a mapping, with keys of its own.
        return {"x": result.get("x")}
    if isinstance(result, Mapping):
        return {str(key): value for key, value in result.items()}
    if isinstance(result, tuple) and result and not isinstance(result[0], (numbers.Number, tuple)):
        starts_with_array = getattr(result[0], "ndim", result[0] is not None)
        return {"x": result[0] if starts_with_array else result}
    return {"x": result}


def normalize_result(result: Any, dtype: Any) -> dict[str, Any]:
    """Return the outputs in `result` by name, for a problem of that `dtype`.

    Each is an array of float64, complex128 or, for a rational problem, Fractions. None stays None,
    and any other value that is not numeric is replaced by its repr, for an error message.
    """
    return {
        name: None if value is None else _convert_output(value, is_exact=dtype.kind == "O")
        for name, value in unpack_result(result).items()
    }


def _convert_output(value: Any, is_exact: bool) -> Any:
    """Return `value` as a numeric array, or else its shortened repr."""
    # A lazy result is computed here, outside `try`: what that raises is the solver's own error.
    if np.ma.isMaskedArray(value):
        value = np.where(value.mask, np.nan, value.data)
    elif hasattr(value, "tolist") and not isinstance(value, (np.ndarray, np.generic)):
        # Tensors on a GPU or with gradients refuse `np.asarray`. An empty list loses the shape.
        shape = tuple(getattr(value, "shape", ()))
        value = np.zeros(shape) if 0 in shape else value.tolist()
    elif hasattr(value, "__array__"):
        value = np.asarray(value)
    try:
        return _convert_to_numbers(np.asarray(value, object if is_exact else None), is_exact)
    except (TypeError, ValueError, OverflowError):
        return " ".join(repr(value).split())[:_MAX_REPR_LENGTH]


def _convert_to_numbers(array: Any, is_exact: bool) -> Any:
    if array.dtype.kind not in "biufcO":
        raise TypeError(f"dtype {array.dtype} is not numeric")
    if array.dtype.kind == "O":  # SQL and data frames mark a missing value with None.
        array = np.where(np.equal(array, np.array(None)), np.nan, array)
    if is_exact and all(map(_is_finite, array.flat)):
        fractions = [_convert_to_fraction(entry) for entry in array.flat]
        return np.array(fractions, object).reshape(array.shape)
    return array.astype(complex if array.dtype.kind in "cO" else float)


def _is_finite(entry: Any) -> bool:
    return isinstance(entry, numbers.Rational) or bool(np.isfinite(float(entry)))


def _convert_to_fraction(entry: Any) -> Fraction:
    if hasattr(entry, "denominator"):
        return Fraction(int(entry.numerator), int(entry.denominator))
    return Fraction(float(entry))
