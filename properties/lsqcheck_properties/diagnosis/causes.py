"""The registry of causes: confirming one on an example, and verifying it on another failure."""

import logging
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from lsqcheck_properties.diagnosis import (
    accuracy,
    fault_models,
    invocation,
    rank,
    scale,
    size,
    statistics,
    streams,
)
from lsqcheck_properties.diagnosis.experiments import Cause, Evidence, Experiments
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.shrinking import BudgetExhaustedError

# The order of the attempts. A cause comes before any whose experiment it would also pass: a change
# of layout or dtype can clear a missed rank by luck, and any experiment can pass by chance on a
# solver with state.
CAUSES = {
    cause.key: cause
    for cause in (
        *streams.STREAM_CAUSES,
        *fault_models.FAULT_MODELS,
        *statistics.UNDEFINED_STATISTICS,
        statistics.OTHER_STATISTIC,
        rank.MISSED_RANK,
        invocation.STATE,
        invocation.LAYOUT,
        invocation.BATCH,
        invocation.INTEGER_INPUT,
        scale.SCALE,
        scale.COLUMN_SCALE,
        rank.CUTOFF,
        accuracy.TOLERANCE,
        accuracy.PRECISION,
        statistics.CANCELLATION,
        accuracy.CONDITIONING,
        *size.SIZE_CAUSES,
        rank.RANK_DEFICIENCY,
        fault_models.ROWS_LEFT_OUT,
        rank.NOT_SHORTEST,
    )
}

# A stream has no single x, so only these experiments have a meaning for it.
_CAUSES_FOR_STREAMS = (
    *streams.STREAM_CAUSES,
    invocation.STATE,
    invocation.LAYOUT,
    invocation.INTEGER_INPUT,
    scale.SCALE,
)

# For one cause on one example, in calls on a small problem.
_CONFIRMATION_BUDGET = 1200
_logger = logging.getLogger(__name__)


class KnownCause(NamedTuple):
    """A cause that has been confirmed, in this run or an earlier one, with its threshold."""

    key: str
    number: float | None


class Diagnosis(NamedTuple):
    """A cause with the evidence from one example."""

    cause: Cause
    evidence: Evidence

    @property
    def known_cause(self) -> KnownCause:
        return KnownCause(self.cause.key, self.evidence.number)


@contextmanager
def contain_errors(activity: str) -> Generator[None]:
    """End the block at an error in `activity`, which must never cost the run its verdicts."""
    try:
        with np.errstate(all="ignore"):
            yield
    except BudgetExhaustedError:
        raise
    except (ValueError, ArithmeticError) as error:  # A derived problem is invalid or out of range.
        _logger.debug("%s was skipped: %r", activity, error, exc_info=True)
    except Exception as error:
        _logger.warning("lsqcheck: %s was skipped after an internal error: %r", activity, error)


def confirm_cause(cause: Cause, failure: Failure, experiments: Experiments) -> Diagnosis | None:
    """Run the experiment of `cause` on `failure`; return its diagnosis if it succeeds."""
    outer_budget, experiments.budget = experiments.budget, _CONFIRMATION_BUDGET
    experiments.subject = failure
    evidence = None
    with suppress(BudgetExhaustedError), contain_errors(f"the experiment for {cause.key}"):
        evidence = cause.confirm(failure, experiments)
    has_called_solver = experiments.budget < _CONFIRMATION_BUDGET
    experiments.budget = outer_budget
    if evidence is None:
        return None
    if has_called_solver and experiments.judges_only_x and failure.result.auxiliary_outputs:
        evidence = evidence._replace(experiment=f"{evidence.experiment} Only x was judged.")
    return Diagnosis(cause, evidence)


def diagnose_failure(failure: Failure, experiments: Experiments) -> Diagnosis | None:
    """Return the first cause whose experiment succeeds on `failure`."""
    for cause in _CAUSES_FOR_STREAMS if failure.problem.schedule else CAUSES.values():
        if experiments.is_expired:
            break
        if diagnosis := confirm_cause(cause, failure, experiments):
            return diagnosis
    return None


def verify_cause(failure: Failure, known: KnownCause, experiments: Experiments) -> bool:
    """Return True if `known` by itself explains `failure`, with the error that it predicts."""
    cause = CAUSES[known.key]
    experiments.subject = failure
    with contain_errors(f"the test for {known.key}"):
        if cause.matches:
            return cause.matches(failure, known.number, experiments)
        return any(map(experiments.is_cleared, cause.remove_trigger(failure, known.number)))
    return False


def find_verified_cause(
    failure: Failure,
    candidates: Sequence[KnownCause],
    experiments: Experiments,
    known_causes: Sequence[KnownCause] | None = None,
) -> KnownCause | None:
    """Return the first of `candidates` that explains `failure`, alone or else in combination.

    A cause explains it in combination if, with its trigger removed, the problem fails only by
    other `known_causes` (by default, the candidates): an overflow on a singular matrix, say.
    """
    for candidate in candidates:
        if verify_cause(failure, candidate, experiments):
            return candidate
    with contain_errors("the test for a combination of causes"):
        for candidate in candidates:
            others = [known for known in known_causes or candidates if known.key != candidate.key]
            problems = CAUSES[candidate.key].remove_trigger(failure, candidate.number)
            if others and any(_fails_only_by(others, item, experiments) for item in problems):
                return candidate
        # One member of a batch can make the whole call fail.
        if failure.result.x is None:
            for member in invocation.iter_other_members(failure.problem):
                if member_failure := experiments.reproduce_failure(failure, member):
                    return find_verified_cause(
                        member_failure, candidates, experiments, known_causes
                    )
    return None


def _fails_only_by(
    known_causes: Sequence[KnownCause], problem: Problem, experiments: Experiments
) -> bool:
    measurement = experiments.measure_answer(problem)
    failures = experiments.list_failures(measurement) if measurement else []
    return bool(failures) and all(
        any(verify_cause(failure, known, experiments) for known in known_causes)
        for failure in failures
    )
