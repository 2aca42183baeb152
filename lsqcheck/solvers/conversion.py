"""From a problem to the request that a solver receives, and from its reply to a `SolverResult`."""

import difflib
import math
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from lsqcheck.worker.arguments import Request
from lsqcheck.worker.results import CallError, Reply, normalize_result
from lsqcheck_properties.model.call import CallErrorKind, SolverResult
from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.outputs import OUTPUTS


class MalformedResultError(ValueError):
    """An output has the wrong shape or type."""

    error_type = "Malformed"  # As reports and baselines store it.

    def to_call_error(self) -> CallError:
        """Return this error as a `CallError` of kind "bad-shape"."""
        return CallError("bad-shape", str(self), self.error_type)


class ResultKeyError(MalformedResultError):
    """A result has an unknown key, or lacks one. That is a mistake in the solver's wrapper."""

    error_type = "WrongKeys"


def build_request(problem: Problem) -> Request:
    """Return the request for `problem`, which holds its whole batch if it has one."""
    input_format = problem.input_format
    return Request(
        {**problem.arrays, **problem.get_arguments()},
        (*problem.batch_shape, *problem.x_shape),
        input_format.layout,
        input_format.container,
        input_format.call_variants,
    )


def parse_result(result: Any, problem: Problem) -> SolverResult:
    """Convert a solver's return value. Raises MalformedResultError or ResultKeyError."""
    return SolverResult(**_extract_outputs(normalize_result(result, problem.b.dtype), problem))


def convert_reply(reply: Reply, problem: Problem) -> SolverResult:
    """Return the result for `problem` in `reply`. Malformed outputs become a call error."""
    error = reply.error
    if error is None:
        try:
            return SolverResult(
                **_extract_outputs(reply.outputs, problem),
                mutated_arrays=reply.mutated,
                warning=reply.warning,
                seconds=reply.seconds,
            )
        except MalformedResultError as exception:
            error = exception.to_call_error()
    return SolverResult(
        warning=reply.warning,
        call_error=cast("CallErrorKind", error.kind),
        message=error.message,
        error_type=error.type_name,
        traceback=tuple(error.traceback),
        timeout_seconds=error.timeout_seconds,
    )


def validate_keys(keys: Iterable[str]) -> None:
    """Raise ResultKeyError for the first of `keys` that names no output."""
    known_keys = ["x", "intercept", *OUTPUTS]
    for key in keys:
        if key not in known_keys:
            matches = difflib.get_close_matches(key.lower(), known_keys, n=1)
            hint = f"the keys are {', '.join(known_keys)}"
            if matches:
                hint = f"did you mean {matches[0]!r}?"
            raise ResultKeyError(f"its result has the unknown key {key!r} ({hint})")


def get_output_dtype(key: str, problem_dtype: Any) -> Any:
    """Return the dtype in which the output `key` is judged: float64, complex128 or object."""
    if key in OUTPUTS:
        return OUTPUTS[key].get_dtype(problem_dtype)
    return np.dtype({"O": object, "c": complex}.get(problem_dtype.kind, float))


def _extract_outputs(outputs: Mapping[str, Any], problem: Problem) -> dict[str, Any]:
    """Validate `outputs`, and return the fields of the `SolverResult` for `problem`."""
    validate_keys(outputs)
    if outputs.get("x") is None:
        raise MalformedResultError("returned no x")
    arrays = {
        key: _cast_output(key, value, problem.b.dtype)
        for key, value in outputs.items()
        if value is not None
    }
    x = arrays.pop("x")
    _validate_x_shape(x.shape, (*problem.batch_shape, *problem.x_shape))
    intercept = arrays.pop("intercept", np.zeros(0))
    if "intercept" in problem.arrays and "intercept" not in outputs:
        raise ResultKeyError("its result has no 'intercept' beside x, which --intercept asks for")
    if "intercept" not in problem.arrays and intercept.any():
        raise ResultKeyError(
            "its result has an 'intercept': if it fits one, say so with --intercept"
        )
    return {
        "x": _select_batch_member("x", x, problem).reshape(problem.x_shape),
        "intercept": _reshape_intercept(intercept, problem),
        "auxiliary_outputs": {
            key: _reshape_output(key, values, problem)
            for key, values in arrays.items()
            if values.size
        },
    }


def _cast_output(key: str, values: Array | str, problem_dtype: Any) -> Array:
    """Return `values` in the dtype of the output `key`, or raise MalformedResultError.

    A string is the repr of an output that is not numeric.
    """
    if isinstance(values, str):
        raise MalformedResultError(f"{key} is not an array of numbers: {values}")
    dtype = get_output_dtype(key, problem_dtype)
    if values.dtype.kind == "c" and dtype.kind != "c":
        if values.imag.any() and np.isfinite(values).all():
            raise MalformedResultError(f"{key} is complex where it should be real")
        return np.where(np.isfinite(values), values.real, np.nan)
    if dtype.kind == "O":  # A result with NaN or infinity stays in floats.
        return values
    try:
        return values.astype(dtype, copy=False)
    except OverflowError:
        raise MalformedResultError(f"{key} is outside the range of float64") from None


def _validate_x_shape(shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Accept the `expected` shape, where a vector and a single column are interchangeable."""
    if not shape or (expected not in (shape, (*shape, 1)) and shape != (*expected, 1)):
        raise MalformedResultError(f"x has shape {shape}, not {expected}")


def _reshape_intercept(values: Array, problem: Problem) -> Array | None:
    """Return the intercept of each solution, as NaN if the solver returned None for it."""
    if "intercept" not in problem.arrays:
        return None
    expected_size = len(problem.b) if problem.schedule else math.prod(problem.b.shape[1:])
    if not values.size:
        return np.full(expected_size, np.nan)
    values = _select_batch_member("intercept", values, problem).ravel()
    if values.size != expected_size:
        raise MalformedResultError(f"intercept has {values.size} entries, not {expected_size}")
    return values


def _reshape_output(key: str, values: Array, problem: Problem) -> Array:
    """Return `problem`'s part of the output `key`, reshaped, or raise MalformedResultError."""
    values = _select_batch_member(key, values, problem)
    try:
        return OUTPUTS[key].reshape(values, problem)
    except ValueError as error:
        raise MalformedResultError(str(error)) from None


def _select_batch_member(key: str, values: Array, problem: Problem) -> Array:
    """Return the entries of the output `key` that belong to `problem` within its batch."""
    if problem.batch is None:
        return values
    (member_count,) = problem.batch_shape
    if values.size % member_count:
        raise MalformedResultError(f"{key} has {values.size} entries for a batch of {member_count}")
    rows = values.reshape(member_count, values.size // member_count)
    return cast("Array", rows[problem.batch.position])
