"""Converting a dataset to the floating-point problem that a solver receives."""

from typing import Any

import numpy as np

from lsqcheck.datasets.answers import SavedAnswer, count_coefficient_axes
from lsqcheck.datasets.dataset import Dataset, FileOptions
from lsqcheck.datasets.errors import quote_names
from lsqcheck.datasets.exact import to_floats
from lsqcheck.errors import UsageError
from lsqcheck.solvers.conversion import MalformedResultError, parse_result
from lsqcheck_properties.forms import FORMS, add_neutral_forms, build_problem
from lsqcheck_properties.generation.problems import get_containers
from lsqcheck_properties.model.call import InputFormat, SolverResult
from lsqcheck_properties.model.contract import Contract, format_flag
from lsqcheck_properties.model.dtypes import PRECISIONS, Dtype
from lsqcheck_properties.model.problem import Batch, Problem
from lsqcheck_properties.outputs import OUTPUTS

# The entry of each constraint array that leaves a coefficient unconstrained.
_UNCONSTRAINED_ENTRIES = {"lower": -np.inf, "upper": np.inf, "C": 0}
_MAX_EXACT_FLOAT_INTEGER = 2**53


def list_required_forms(dataset: Dataset) -> list[str]:
    """Return the forms that a solver's contract must include to receive `dataset`."""
    names = set(dataset.keywords)
    if dataset.weights is not None:
        names.add("weights")
    return [name for name, form in FORMS.items() if names & form.arrays.keys()]


def get_answer_keywords(
    dataset: Dataset, options: FileOptions, answer: SavedAnswer
) -> dict[str, Any]:
    """Return the contract's keywords under which `answer` has the problem of `lsqcheck solve`."""
    forms = list_required_forms(dataset)
    # Otherwise the intercept is the coefficient of a column of ones, like any other.
    is_intercept_special = dataset.keywords or options.intercept or answer.outputs
    if dataset.intercept and dataset.columns[1:] and is_intercept_special:
        forms.append("intercept")
    elif dataset.intercept and options.degree:
        forms.append("polynomial")
    return dict.fromkeys(forms, True) | {"covariance_type": dataset.covariance_type}


def convert_answer(
    answer: SavedAnswer, problem: Problem, dataset: Dataset
) -> tuple[SolverResult, list[str]]:
    """Return `answer` as a solver's result, and notes on the values that are not judged."""
    columns = dataset.columns
    expected_shape = (len(columns), *problem.b.shape[1:])
    if answer.x.shape != expected_shape:
        raise UsageError(
            f"x has shape {answer.x.shape}, not {expected_shape}: it needs a coefficient for "
            f"each of {quote_names(columns)}"
        )
    result, unjudged = {"x": answer.x, **answer.outputs}, []
    if problem.has_form("intercept"):
        result |= {"x": answer.x[1:], "intercept": answer.x[0]}
        for name, values in answer.outputs.items():
            axis_count = count_coefficient_axes(name)
            if not axis_count or values.shape[:axis_count] != (len(columns),) * axis_count:
                continue
            result[name] = values[(slice(1, None),) * axis_count]
            if name == "standard_errors":
                result["intercept_standard_error"] = values[0]
            else:
                unjudged.append(f"the intercept's {OUTPUTS[name].title}")
    elif dataset.intercept:  # With no other column, the judge would take these about zero.
        for name in sorted(result.keys() & {"r_squared", "adjusted_r_squared"}):
            unjudged.append(OUTPUTS[name].title)
            del result[name]
    notes = [f"did not judge {', '.join(unjudged)}"] if unjudged else []
    try:
        return parse_result(result, problem), notes
    except MalformedResultError as error:
        raise UsageError(str(error)) from None


def describe_ones_column(dataset: Dataset, contract: Contract) -> list[str]:
    """Return a note if the solver's column of ones makes its problem differ from `solve`'s."""
    effects = []
    if dataset.keywords.get("ridge"):
        effects.append("is penalised")
    if contract.nonnegative:
        effects.append("cannot be negative")
    if not (effects and dataset.intercept) or contract.intercept:
        return []
    return [f"the solver gets a column of ones, so the intercept {' and '.join(effects)}"]


def build_problems(dataset: Dataset, contract: Contract) -> list[Problem]:
    """Return `dataset` rounded to each of the contract's dtypes that can hold it."""
    if missing := [name for name in list_required_forms(dataset) if name not in contract.forms]:
        flags = " and ".join(map(format_flag, missing))
        raise UsageError(
            f"this problem needs a solver whose contract has {flags}; add that if the solver "
            "supports it, as `lsqcheck run --help` describes"
        )
    arrays, dtypes = _build_float_arrays(dataset, contract), list(contract.dtype)
    if any(np.iscomplexobj(array) for array in arrays.values()):
        dtypes = [dtype for dtype in dtypes if PRECISIONS[dtype].is_complex] or ["complex128"]
    problems = [_build_typed_problem(arrays, dtype, contract) for dtype in dtypes]
    if not any(problems):
        raise UsageError(f"the data do not fit in {' or '.join(dtypes)}; try another --dtype")
    return [problem for problem in problems if problem]


def _build_float_arrays(dataset: Dataset, contract: Contract) -> dict[str, Any]:
    """Return the arrays of the call, with the intercept or polynomial as `contract` takes it."""
    A, b = dataset.to_floats()
    arrays = {"A": A, "b": b, **dataset.keywords}
    if "ridge" in arrays:
        arrays["ridge"] = float(arrays["ridge"])
    if dataset.weights is not None:
        arrays["weights"] = to_floats(dataset.weights)[:, 0]
        arrays["weights"][dataset.missing_rows.get("weights", [])] = np.nan
    if "error_covariance" in arrays:
        arrays["error_covariance"] = to_floats(arrays["error_covariance"])
    if contract.intercept:
        if not dataset.intercept or A.shape[1] == 1:
            raise UsageError(
                "the solver fits an intercept beside other columns, which this model does not "
                "have; pass --no-intercept"
            )
        return arrays | {"A": A[:, 1:], "intercept": True}
    if dataset.intercept:
        for name in arrays.keys() & _UNCONSTRAINED_ENTRIES:
            arrays[name] = np.insert(arrays[name] * 1.0, 0, _UNCONSTRAINED_ENTRIES[name], axis=-1)
    if contract.polynomial:
        if dataset.abscissae is None:
            raise UsageError(
                "the solver fits a polynomial, which has one predictor and a constant term; "
                "give --columns and --degree, without --no-intercept"
            )
        del arrays["A"]
        arrays |= {"t": to_floats(dataset.abscissae)[:, 0], "degree": A.shape[1] - 1}
        arrays["t"][dataset.missing_rows.get("A", [])] = np.nan
    return arrays


def _build_typed_problem(
    arrays: dict[str, Any], dtype: Dtype, contract: Contract
) -> Problem | None:
    """Return the problem in `dtype`, or None if an entry overflows or is not an exact integer."""
    input_format = InputFormat(container=get_containers(contract)[0])
    batch = Batch() if contract.batched else None
    with np.errstate(all="ignore"):
        problem = build_problem(arrays, dtype, input_format=input_format, batch=batch)
    for name, converted in problem.arrays.items():
        if converted.dtype == object:
            continue
        original = np.asarray(arrays[name])
        if converted.dtype.kind == "i":
            is_lost = (converted != original) | (np.abs(original) > _MAX_EXACT_FLOAT_INTEGER)
        else:
            is_lost = np.isfinite(original) & ~np.isfinite(converted)
        if is_lost.any():
            return None
    return add_neutral_forms(problem, contract)
