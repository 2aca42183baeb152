"""Judging a solver on the user's own files, with the correct digits of each coefficient."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lsqcheck.datasets import Dataset, FileOptions, load_dataset
from lsqcheck.datasets.errors import prefix_errors, translate_problem_errors
from lsqcheck.datasets.limits import check_solution_cost
from lsqcheck.datasets.problems import build_problems, describe_ones_column
from lsqcheck.datasets.tables.rows import ProgressCallback
from lsqcheck.errors import UsageError
from lsqcheck_properties.checks.digits import count_correct_digits, find_nearest_solution
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import SYMPTOM_TITLES, Verdict
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import as_columns
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_reports.formatting import FLOAT_DIGITS, format_decimal
from lsqcheck_reports.model import Coefficient, DataResult

# However ill-conditioned the problem, this many correct digits in every coefficient confirm x.
CONCLUSIVE_DIGITS = 2
# A smaller loss of digits needs no explanation.
_NOTABLE_DIGIT_LOSS = 3
# Column scaling is suggested if it would gain this many digits.
_NOTABLE_DIGIT_GAIN = 2


class UserProblem(NamedTuple):
    """A problem from the user's file, with the names of its coefficients."""

    name: str
    columns: Sequence[str]
    reference: ReferenceSolution
    notes: Sequence[str] = ()

    @property
    def problem(self) -> Problem:
        return self.reference.problem


def widen_contract(user_problems: Sequence[UserProblem], contract: Contract) -> Contract:
    """Return `contract`, extended to the dtypes and right-hand sides of `user_problems`.

    Raises UsageError if it excludes one of them in any other way.
    """
    if contract.min_digits and not user_problems:
        raise UsageError("--min-digits needs --data: generated problems can be arbitrarily hard")
    problems = [user_problem.problem for user_problem in user_problems]
    contract = contract.replace(
        dtype=tuple(dict.fromkeys([*contract.dtype, *(problem.dtype for problem in problems)])),
        multi_rhs=contract.multi_rhs or any(problem.b.ndim == 2 for problem in problems),
    )
    for name, _, reference, _ in user_problems:
        if not reference.is_covered_by(contract):
            raise UsageError(
                f"{name} ({reference.m}x{reference.n}, rank {reference.rank}, condition number "
                f"{reference.exact.condition_number:.2g}) is outside the contract: "
                f"{contract.describe()}. Widen it, as with --no-full-rank or --no-tall"
            )
    return contract


def build_data_result(
    user_problem: UserProblem, result: SolverResult, contract: Contract
) -> DataResult:
    """Return the report's entry for a solver's `result` on `user_problem`."""
    reference = user_problem.reference
    measurement = Measurement(reference, result)
    verdict = measurement.get_verdict(contract)
    coefficients = _compare_coefficients(measurement, user_problem.columns, contract)
    digits = [coefficient.digits for coefficient in coefficients]
    kappa, scaled_kappa = reference.exact.condition_number, reference.exact.scaled_condition_number
    return DataResult(
        name=user_problem.name,
        shape=(len(user_problem.problem.b), len(user_problem.columns)),
        rank=reference.rank,
        kappa=kappa if math.isfinite(kappa) else None,
        scaled_kappa=scaled_kappa if math.isfinite(scaled_kappa) else None,
        status=verdict.status,
        settled=verdict.status in ("pass", "fail") or min(digits, default=0) >= CONCLUSIVE_DIGITS,
        coefficients=coefficients,
        notes=list(user_problem.notes),
        explanation=" ".join(_explain_result(measurement, verdict, digits, contract)),
    )


def _compare_coefficients(
    measurement: Measurement, names: Sequence[str], contract: Contract
) -> list[Coefficient]:
    """Return each coefficient with its exact value and correct digits; none without an answer."""
    if measurement.unknowns is None:
        return []
    nearest = find_nearest_solution(measurement.reference, measurement.unknowns, contract.min_norm)
    first = measurement.reference.standard_form.indicator_column_count  # Skip any fixed effects.
    x, x_exact = as_columns(measurement.unknowns)[first:], as_columns(nearest)[first:]
    digits = count_correct_digits(x, x_exact)
    return [
        Coefficient(
            f"{names[j]}, b{k + 1}" if x.shape[1] > 1 else names[j],
            format_decimal(x_exact[j, k], FLOAT_DIGITS),
            format_decimal(x[j, k], FLOAT_DIGITS),
            math.floor(digits[j, k] * 10) / 10,
        )
        for k, j in np.ndindex(x.T.shape)
    ]


def _explain_result(
    measurement: Measurement, verdict: Verdict, digits: list[float], contract: Contract
) -> Iterator[str]:
    """Yield sentences on how many of each coefficient's `digits` are correct, and why no more."""
    if measurement.stream and measurement.result.x is not None:
        yield "Each step is judged against the exact solution of its own rows."
        return
    if not digits:
        symptoms = ", ".join(SYMPTOM_TITLES[symptom] for symptom in verdict.symptoms)
        yield f"No answer ({symptoms or 'refused'})."
        yield verdict.message
        return
    if max(digits) < 1:
        yield "No digit of any coefficient is correct."
    elif wrong_count := sum(count < 1 for count in digits):
        yield f"No digit is correct in {wrong_count} of the {len(digits)} coefficients."
    else:
        yield f"Every coefficient has at least {min(digits):.1f} correct digits."
    reference = measurement.reference
    if not reference.eps:
        return
    yield from _explain_digit_loss(measurement, verdict, min(digits), contract)
    if verdict.status == "undecided" and min(digits) < CONCLUSIVE_DIGITS:
        yield "To fail such an answer, use --min-digits."
    if reference.rank < reference.n:
        if reference.standard_form.bounds:
            yield "There may be many solutions; the digits are those of one of them."
        elif not (contract.min_norm or reference.standard_form.equality):
            yield "There are many solutions; the digits are those of the nearest."


def _explain_digit_loss(
    measurement: Measurement, verdict: Verdict, min_digits: float, contract: Contract
) -> Iterator[str]:
    """Yield sentences on whether the conditioning explains an answer with `min_digits` digits."""
    reference = measurement.reference
    kappa, scaled_kappa = reference.exact.condition_number, reference.exact.scaled_condition_number
    precision_digits = -math.log10(reference.eps)
    conditioning = f"the condition number is {kappa:.2g}"
    failed_checks = verdict.get_failed_checks("wrong")
    if any(check.name != "digits" for check in failed_checks):
        yield f"Rounding cannot explain this answer ({conditioning})."
    elif min_digits < precision_digits - _NOTABLE_DIGIT_LOSS:
        if reference.is_well_posed(contract):
            cause = "The tolerance" if contract.tolerance else "Rounding"
            yield f"{cause} explains the loss: {conditioning}."
        else:
            yield (
                f"At this precision A is numerically rank-deficient ({conditioning}), so the "
                "contract allows very different answers."
            )
    rank = measurement.result.auxiliary_outputs.get("rank")
    if rank is not None and rank != reference.rank:
        yield f"The solver took the rank to be {rank.item():g}; it is {reference.rank}."
    attainable_digits = precision_digits - math.log10(scaled_kappa)
    if (
        kappa > 10**_NOTABLE_DIGIT_GAIN * scaled_kappa
        and attainable_digits > min_digits + _NOTABLE_DIGIT_GAIN
    ):
        yield (
            f"With its columns scaled to equal norm, the condition number is only "
            f"{scaled_kappa:.2g}: a solver that scales them can get about "
            f"{attainable_digits:.0f} digits."
        )


def load_user_problems(
    paths: Sequence[Path],
    rhs_paths: Sequence[Path],
    options: FileOptions,
    contract: Contract,
    progress: ProgressCallback,
    *,
    in_each_dtype: bool,
) -> list[UserProblem]:
    """Return the problems of the --data files `paths`, as a solver with `contract` takes them.

    Without `in_each_dtype`, only the first of the contract's dtypes that holds a file is used.
    """
    if contract.rolling and not options.window:
        raise UsageError("--rolling with --data needs --window W")
    if contract.large:
        raise UsageError("--large and --data each choose the problems: give only one")
    if rhs_paths and len(rhs_paths) != len(paths):
        raise UsageError(f"{len(rhs_paths)} --rhs for {len(paths)} --data: give one for each")
    options = replace(
        options,
        intercept=contract.intercept or options.intercept,
        missing=contract.missing,
        covariance_type="cluster" if contract.clusters else None,
    )
    problems = []
    for path, rhs_path in zip_longest(paths, rhs_paths):
        dataset = load_dataset(path, rhs_path, options, progress)
        with prefix_errors(path):
            problems += build_user_problems(dataset, options, contract, in_each_dtype=in_each_dtype)
    return problems


def build_user_problems(
    dataset: Dataset, options: FileOptions, contract: Contract, *, in_each_dtype: bool = False
) -> list[UserProblem]:
    """Return `dataset` with its exact solution, in the contract's first dtype or in each."""
    if not options.allow_slow:
        check_solution_cost(dataset.A, dataset)
    with translate_problem_errors():
        typed_problems = build_problems(dataset, contract)
        references = list(map(ReferenceSolution, typed_problems[: None if in_each_dtype else 1]))
    notes = [*dataset.notes, *describe_ones_column(dataset, contract)]
    problems = []
    for reference in references:
        suffix = (
            f" as {reference.problem.dtype}" if in_each_dtype and len(contract.dtype) > 1 else ""
        )
        problems.append(UserProblem(dataset.name + suffix, dataset.columns, reference, notes))
    return problems
