"""`judge` and `assert_least_squares`: the verdict on one result that the caller has computed."""

import warnings
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqcheck.errors import UndecidedWarning
from lsqcheck.solvers.conversion import MalformedResultError, ResultKeyError, parse_result
from lsqcheck.worker.results import unpack_result
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import CHECKS, Verdict
from lsqcheck_properties.forms import ARRAY_SPECS, FORMS, validate_combination
from lsqcheck_properties.forms.user_input import build_reference
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, Dtype, as_columns
from lsqcheck_properties.model.problem import BASE_ARRAY_SPECS
from lsqcheck_reports.formatting import format_vector
from lsqcheck_reports.model.problem import encode_array

_FORM_KEYWORDS = {*ARRAY_SPECS, *FORMS} - {*BASE_ARRAY_SPECS, "t"}
# NumPy's character codes of the types that have error bounds, and of those that are exact.
_SINGLE_CODES, _DOUBLE_CODES, _HALF_CODE = "fF", "dDgG", "e"
_EXACT_KINDS = "biuOU"


def judge(A: ArrayLike, b: ArrayLike, x: Any, **keywords: Any) -> Verdict:
    """Return whether x is a least-squares solution of Ax = b, to within rounding error.

    x may be whatever a solver may return. The precision is that of A and b, unless `dtype` names
    another. A form's data is given as to `solve` (`weights=w`, `ridge=0.5`, `lower=0`), except that
    `intercept=c` is the fitted intercept. Other keywords are the contract's, such as `min_norm`.
    Raises ValueError for a problem that is invalid or cannot be judged.
    """
    if (verdict := _judge_if_large_sparse(A, b, x, keywords)) is not None:
        return verdict
    measurement, contract = _measure_result(A, b, x, keywords)
    return measurement.get_verdict(contract)


def assert_least_squares(A: ArrayLike, b: ArrayLike, x: Any, **keywords: Any) -> None:
    """Raise AssertionError, with the exact values, if `judge` fails x.

    Warn with `UndecidedWarning` if x can be neither confirmed nor refuted.
    """
    __tracebackhide__ = True
    if (verdict := _judge_if_large_sparse(A, b, x, keywords)) is not None:
        if verdict.failed:
            raise AssertionError(str(verdict))
        warnings.warn(verdict.message, UndecidedWarning, stacklevel=2)
        return
    measurement, contract = _measure_result(A, b, x, keywords)
    verdict = measurement.get_verdict(contract)
    if verdict.failed:
        raise AssertionError("\n".join([str(verdict), *_format_values(measurement, contract)]))
    if not verdict.is_conclusive:
        warnings.warn(_explain_undecided(measurement, verdict), UndecidedWarning, stacklevel=2)


def _format_values(measurement: Measurement, contract: Contract) -> list[str]:
    """Return lines with the given and exact values of each wrong output, or else of x."""
    reference, verdict = measurement.reference, measurement.get_verdict(contract)
    if measurement.result.x is None or measurement.stream:
        return []
    failures = verdict.get_failed_checks(verdict.symptoms[0])
    values: dict[str, tuple[Array, Array]] = {}
    for failure in failures:
        if name := CHECKS[failure.name].output:
            comparison = measurement.compare_output(name, contract, failure.rhs_index)
            values[name] = comparison.returned, comparison.exact
    if not values:
        rhs_index = max(failures, key=lambda failure: failure.ratio).rhs_index
        start = reference.standard_form.indicator_column_count
        z = measurement.result.x if measurement.unknowns is None else measurement.unknowns[start:]
        z_exact = reference.exact.to_numpy()[start:]
        name = "intercept and x" if reference.standard_form.has_intercept else "x"
        values[name] = as_columns(z)[:, rhs_index], as_columns(z_exact)[:, rhs_index]
    return [
        f"  {label} {name} = {format_vector(encode_array(array))}"
        for name, pair in values.items()
        for label, array in zip(("given", "exact"), pair, strict=True)
    ]


def _explain_undecided(measurement: Measurement, verdict: Verdict) -> str:
    """Return the text of the warning for a verdict that is not conclusive."""
    if any(verdict.get_check_status(name) == "pass" for name in ("projection", "coefficients")):
        reason = "its rounding errors, which grow with b, are not small beside its constraints."
    else:
        reason = (
            f"the condition number is about {measurement.reference.kappa:.0e}. If the columns' "
            "scales differ, scale_invariant=True may decide it."
        )
    return f"x is neither refuted nor confirmed: {reason}"


def _judge_if_large_sparse(A: Any, b: Any, x: Any, keywords: dict[str, Any]) -> Verdict | None:
    """Return the verdict if A is sparse and too large to convert to a dense array; else None."""
    if not hasattr(A, "toarray"):
        return None
    from lsqcheck_properties.large import sparse_judge  # It imports SciPy, which is slow.

    if not sparse_judge.is_large_sparse(A):
        return None
    contract = _extract_contract(keywords)
    x, form_keywords = _extract_form_keywords(x, keywords)
    x = unpack_result(x).get("x")
    dtype = (
        contract.dtype[0]
        if "dtype" in keywords
        else _infer_dtype({"A": np.empty(0, A.dtype), "b": b}, x)
    )
    return sparse_judge.judge_large_sparse(A, b, x, contract, dtype, list(form_keywords))


def _extract_contract(keywords: dict[str, Any]) -> Contract:
    """Return the contract that the keywords other than the forms' describe."""
    return Contract.from_keywords(
        {key: value for key, value in keywords.items() if key not in _FORM_KEYWORDS}
    )


def _measure_result(
    A: ArrayLike, b: ArrayLike, x: Any, keywords: dict[str, Any]
) -> tuple[Measurement, Contract]:
    """Return the measurement of x, and the contract that `keywords` describe."""
    contract = _extract_contract(keywords)
    x, form_keywords = _extract_form_keywords(x, keywords)
    if contract.covariance_type != "classical":
        form_keywords["covariance_type"] = contract.covariance_type
    A = A.toarray() if hasattr(A, "toarray") else A
    dtype = contract.dtype[0] if "dtype" in keywords else _infer_dtype({"A": A, "b": b}, x)
    reference = build_reference(A, b, form_keywords, dtype)
    contract = contract.replace(**{form.name: True for form in reference.problem.forms})
    validate_combination(contract)
    try:
        result = parse_result(x, reference.problem)
    except ResultKeyError as error:
        raise ValueError(str(error)) from None
    except MalformedResultError as error:
        result = SolverResult(call_error="bad-shape", message=str(error))
    return Measurement(reference, result), contract


def _extract_form_keywords(x: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the result with any `intercept=c` moved into it, and the keywords for `solve`."""
    form_keywords = {
        key: value
        for key, value in keywords.items()
        if key in _FORM_KEYWORDS and value is not None and value is not False
    }
    if form_keywords.get("intercept", True) is not True:
        x = {**(x if isinstance(x, Mapping) else {"x": x}), "intercept": form_keywords["intercept"]}
    if "intercept" in form_keywords or (isinstance(x, Mapping) and np.any(x.get("intercept"))):
        form_keywords["intercept"] = True
    for name in form_keywords.keys() & FORMS.keys():
        spec = ARRAY_SPECS.get(name)
        if spec and spec.kind == "switch":
            if form_keywords.pop(name):
                form_keywords[name] = True
        elif spec is None or form_keywords[name] is True:
            required = " and ".join(f"{key}=" for key in FORMS[name].arrays if key != "t")
            raise ValueError(f"one answer is judged on the form's data: give {required}")
    return x, form_keywords


def _infer_dtype(arguments: Mapping[str, Any], x: Any) -> Dtype:
    """Return the precision of the arguments, or raise ValueError if it has no error bounds.

    Exact arithmetic is required only if the arguments are exact and x holds Fractions.
    """
    codes = set()
    for name, values in arguments.items():
        try:
            dtype = np.asarray(values).dtype
        except ValueError:  # A ragged list, which the oracle refuses by name.
            continue
        except TypeError:  # A tensor of a type that NumPy lacks.
            raise _build_dtype_error(name, values.dtype) from None
        if dtype.kind not in _EXACT_KINDS:
            if dtype.isbuiltin == 2 or dtype.char not in _SINGLE_CODES + _DOUBLE_CODES + _HALF_CODE:
                raise _build_dtype_error(name, dtype)
            codes.add(dtype.char)
    if codes & set(_DOUBLE_CODES):
        return "float64"
    if codes & set(_SINGLE_CODES):
        return "float32"
    if codes:
        raise _build_dtype_error("A or b", "float16")
    entries = x.ravel().tolist() if isinstance(x, np.ndarray) else x
    is_sequence = isinstance(entries, list | tuple)
    is_exact = is_sequence and all(isinstance(entry, Fraction) for entry in entries)
    return "rational" if is_exact else "float64"


def _build_dtype_error(name: str, dtype: object) -> ValueError:
    return ValueError(f"{name} has dtype {dtype}, for which no error bound is calibrated")
