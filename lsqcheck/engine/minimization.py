"""Reducing one failure to a small example that recurs in a fresh process."""

import math
from contextlib import suppress
from dataclasses import replace

from lsqcheck.solvers.sessions import Session
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.diagnosis.causes import contain_errors
from lsqcheck_properties.diagnosis.experiments import Experiments, estimate_cost
from lsqcheck_properties.diagnosis.failures import CONCLUSIVE_SEVERITY, Failure
from lsqcheck_properties.diagnosis.variants import get_design_name
from lsqcheck_properties.generation.admission import is_admissible
from lsqcheck_properties.generation.smoke_problems import create_smoke_problems
from lsqcheck_properties.generation.user_strategy import UserStrategy
from lsqcheck_properties.model.features import compute_features
from lsqcheck_properties.model.problem import CallSequence, Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.shrinking import BudgetExhaustedError, shrink_failure
from lsqcheck_properties.triage.grouping import ShrinkPredicate

# In calls on a small problem.
SHRINKING_BUDGET = 2000
_EXPENSIVE_COST = 50
_REPEAT_COUNT = 20
_EXPENSIVE_REPEAT_COUNT = 3
# A flaky failure gets this many times the calls that it takes on average, up to a maximum.
_FLAKY_ATTEMPT_FACTOR = 3
_MAX_ATTEMPT_COUNT = 12


def minimize_failure(
    failure: Failure,
    predicate: ShrinkPredicate | None,
    session: Session,
    experiments: Experiments,
    strategy: UserStrategy | None,
) -> Failure:
    """Return the smallest failure like `failure` that satisfies `predicate`, if any.

    If the time runs out or the shrinking itself fails, return the best one so far.
    """
    minimizer = _Minimizer(failure, predicate, session, experiments)
    with suppress(BudgetExhaustedError), contain_errors("shrinking"):
        minimizer.minimize(strategy)
    return minimizer.best


def _has_zero_design(problem: Problem) -> bool:
    return not problem.arrays[get_design_name(problem)].any()


class _Minimizer:
    def __init__(
        self,
        failure: Failure,
        predicate: ShrinkPredicate | None,
        session: Session,
        experiments: Experiments,
    ) -> None:
        self._original, self._predicate = failure, predicate
        self._session, self._experiments = session, experiments
        self._unrelated_problem = create_smoke_problems(experiments.contract)[0]
        self._attempt_count = 1
        self._accepted: dict[CallSequence, Failure] = {}
        self.best = replace(failure, sequence=CallSequence(failure.problem))

    def minimize(self, strategy: UserStrategy | None) -> None:
        # The session has confirmed a hang already, and each repeat would cost a timeout.
        is_hang = self._original.symptom == "hangs"
        if not (start := self.best if is_hang else self._find_recurrence()):
            repeat_count = self._get_repeat_count(self._original.sequence)
            self.best = replace(self._original, repeats=(0, repeat_count))
            return
        self.best = self._accepted[start.sequence] = start
        if self._predicate is None:
            return
        failure_count, call_count = start.repeats
        if failure_count < call_count:
            attempt_count = _FLAKY_ATTEMPT_FACTOR * call_count // failure_count
            self._attempt_count = min(attempt_count, _MAX_ATTEMPT_COUNT)
        self._experiments.budget = SHRINKING_BUDGET
        contract = self._experiments.contract
        shrunk = shrink_failure(start.sequence, self._is_valid_shrink, contract, strategy)
        self.best = self._accepted.get(shrunk, self.best)
        if self.best is not start and not is_hang:
            self.best = self._repeat_in_fresh_process(self.best.sequence) or start
        failure_count, call_count = self.best.repeats
        previous = self._original.sequence.previous_problem
        if failure_count < call_count and previous and not self.best.sequence.previous_problem:
            # What a flaky solver was last given may matter, so it is kept where it does no harm.
            previous = replace(previous, input_format=previous.input_format.get_default())
            sequence = CallSequence(self.best.problem, previous)
            self.best = self._repeat_in_fresh_process(sequence) or self.best

    def _find_recurrence(self) -> Failure | None:
        """Reproduce the failure alone, after its predecessor, or after a problem of its shape."""
        problem, name = self._original.problem, get_design_name(self._original.problem)
        same_shape = replace(
            problem.replace_arrays(**{name: -problem.arrays[name][::-1]}),
            input_format=problem.input_format.get_default(),
        )
        for previous in dict.fromkeys((None, self._original.sequence.previous_problem, same_shape)):
            if previous and not is_admissible(previous, self._experiments.contract):
                continue
            if failure := self._repeat_in_fresh_process(CallSequence(problem, previous)):
                return failure
        return None

    def _get_repeat_count(self, sequence: CallSequence) -> int:
        is_crash = self._original.symptom == "crashes"
        is_expensive = is_crash or estimate_cost(sequence.problem) > _EXPENSIVE_COST
        return _EXPENSIVE_REPEAT_COUNT if is_expensive else _REPEAT_COUNT

    def _repeat_in_fresh_process(self, sequence: CallSequence) -> Failure | None:
        """Return the worst failure among repeats of `sequence`, with how often it failed."""
        self._session.close()
        self._experiments.budget = math.inf
        # A solver that now crashes on anything would be restarted for each repeat.
        if (
            self._original.symptom != "crashes"
            and self._experiments.call_solver(self._unrelated_problem).call_error == "crashes"
        ):
            return None
        reference, call_count = (
            ReferenceSolution(sequence.problem),
            self._get_repeat_count(sequence),
        )
        failures = [
            *filter(None, (self._run_sequence(sequence, reference) for _ in range(call_count)))
        ]
        if not failures:
            return None
        worst = max(failures, key=lambda failure: failure.severity)
        return replace(worst, repeats=(len(failures), call_count))

    def _is_valid_shrink(self, sequence: CallSequence, reference: ReferenceSolution) -> bool:
        """Return True if `sequence` adds no feature, fails as gravely, and meets the predicate."""
        original = self._original
        becomes_zero = _has_zero_design(sequence.problem) and not _has_zero_design(original.problem)
        if becomes_zero or not compute_features(reference) <= original.features:
            self._experiments.charge_for(sequence.problem)
            return False
        min_severity = min(original.severity / 2, CONCLUSIVE_SEVERITY)
        for _ in range(self._attempt_count):
            failure = self._run_sequence(sequence, reference)
            if failure and failure.severity >= min_severity:
                if self._predicate and not self._predicate(failure, self._experiments):
                    return False
                self.best = self._accepted[sequence] = failure
                return True
        return False

    def _run_sequence(self, sequence: CallSequence, reference: ReferenceSolution) -> Failure | None:
        """Call the solver; return its failure if that includes the original's signature."""
        experiments = self._experiments
        if sequence.previous_problem:
            # An unrelated call displaces what the last attempt left behind.
            experiments.call_solver(self._unrelated_problem)
            experiments.call_solver(sequence.previous_problem)
        measurement = Measurement(reference, experiments.call_solver(sequence.problem))
        for failure in experiments.list_failures(measurement):
            if failure.signature.includes(self._original.signature):
                return replace(failure, sequence=sequence)
        return None
