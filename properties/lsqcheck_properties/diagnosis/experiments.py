"""What a cause consists of, and the budgeted solver calls with which it is tested."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import CHECKS, Verdict
from lsqcheck_properties.diagnosis.failures import Failure
from lsqcheck_properties.diagnosis.relaxations import Relaxation
from lsqcheck_properties.generation.admission import filter_admissible
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import CallSequence, Problem
from lsqcheck_properties.shrinking import BudgetExhaustedError

# Costs are in calls on a small problem, so that a budget gives repeatable results.
CALL_ERROR_COSTS = {"crashes": 30, "hangs": 1000}
_OPERATIONS_PER_SMALL_CALL = 20_000
_OPERATIONS_PER_ENTRY = 10
# The cap leaves enough calls to halve a user's huge problem down to size.
_MAX_CALL_COST = 60
# An experiment clears a failure only if at most this fraction of its error remains.
_MAX_REMAINING_ERROR = 0.25


def estimate_cost(problem: Problem) -> float:
    """Return the cost of solving and judging `problem`, in calls on a small problem."""
    rhs_count = math.prod(problem.b.shape[1:])
    operation_count = problem.size * (_OPERATIONS_PER_ENTRY + min(problem.shape))
    return (1 + rhs_count) / 2 + operation_count / _OPERATIONS_PER_SMALL_CALL


@dataclass
class Experiments:
    """Solver calls that raise BudgetExhaustedError once `budget` or `deadline` is exceeded.

    `subject` is the failure that the calls are to explain, if there is one.
    """

    solve: Callable[[Problem], SolverResult]
    contract: Contract
    budget: float = math.inf
    deadline: float = math.inf
    subject: Failure | None = None

    @property
    def judges_only_x(self) -> bool:
        """Whether other outputs are ignored, so that their faults spoil no experiment on x."""
        return self.subject is not None and self.subject.symptom != "wrong-extra"

    @property
    def is_expired(self) -> bool:
        return time.time() >= self.deadline

    def charge_for(self, problem: Problem) -> None:
        """Deduct the cost of one call on `problem` from the budget."""
        if self.budget < 0 or self.is_expired:
            raise BudgetExhaustedError
        self.budget -= min(estimate_cost(problem), _MAX_CALL_COST)

    def call_solver(self, problem: Problem) -> SolverResult:
        self.charge_for(problem)
        result = self.solve(problem)
        self.budget -= CALL_ERROR_COSTS.get(result.call_error or "", 0)
        return result

    def measure_answer(self, problem: Problem) -> Measurement | None:
        """Solve and measure `problem`; return None if the contract excludes it in any dtype."""
        contract = self.contract.replace(dtype=(problem.dtype,))
        reference = next(filter_admissible([problem], contract), None)
        if reference is None:
            return None
        result = self.call_solver(problem)
        if self.judges_only_x:
            result = replace(result, auxiliary_outputs={})
        return Measurement(reference, result)

    def judge_result(self, failure: Failure, result: SolverResult) -> Verdict:
        """Return the verdict on another `result` for the problem of `failure`."""
        return Measurement(failure.measurement.reference, result).get_verdict(self.contract)

    def list_failures(self, measurement: Measurement) -> list[Failure]:
        """Return a failure for each symptom of `measurement`."""
        sequence = CallSequence(measurement.reference.problem)
        return [
            Failure.from_measurement(sequence, measurement, self.contract, symptom)
            for symptom in measurement.get_verdict(self.contract).symptoms
        ]

    def reproduce_failure(self, failure: Failure, problem: Problem) -> Failure | None:
        """Return the failure on `problem` with the symptom and error of `failure`, if any."""
        measurement = self.measure_answer(problem)
        for other in self.list_failures(measurement) if measurement else ():
            if (other.symptom, other.error) == (failure.symptom, failure.error):
                return other
        return None

    def get_status(self, problem: Problem) -> str:
        """Return the status of the solver's verdict on `problem`, or "excluded".

        A wider bound is no evidence, so a pass needs a smaller error than the subject's. A problem
        counts as excluded if an output that is wrong in the subject is not judged on it.
        """
        if not (measurement := self.measure_answer(problem)):
            return "excluded"
        verdict = measurement.get_verdict(self.contract)
        if verdict.failed or self.subject is None:
            return verdict.status
        status = verdict.status
        for name, defect in self.subject.defects.items():
            check = verdict.checks.get(name)
            if CHECKS[name].output and not (check and (check.status == "pass" or check.limit)):
                return "excluded"
            if check and (check.status != "pass" or check.defect > _MAX_REMAINING_ERROR * defect):
                status = "undecided"
        return status

    def is_cleared(self, problem: Problem) -> bool:
        """Return True if the solver answers `problem` and no check fails."""
        return self.get_status(problem) in ("pass", "undecided")


class Evidence(NamedTuple):
    """A confirmed cause: its `statement`, the `experiment` that showed it, and its threshold.

    `relaxation` is the change to the contract that would allow this cause.
    """

    statement: str
    experiment: str
    number: float | None = None
    relaxation: Relaxation | None = None


class Cause(NamedTuple):
    """A reason for failing, with the tests that establish it.

    `confirm` runs the full experiment, with its controls, on one example. Another failure has the
    cause if `matches(failure, number, experiments)` is true. Without `matches`, the solver must
    pass one of `remove_trigger(failure, number)`: the problem without what triggers the cause.
    `suggested_flag` names the form that the solver solves instead.
    """

    name: str
    title: str
    confirm: Callable[[Failure, Experiments], Evidence | None]
    matches: Callable[[Failure, float | None, Experiments], bool] | None = None
    remove_trigger: Callable[[Failure, float | None], Iterable[Problem]] = lambda *_: ()
    variant: str = ""
    suggested_flag: str = ""

    @property
    def key(self) -> str:
        """The identifier that a baseline stores."""
        return f"{self.name}-{self.variant}" if self.variant else self.name


def bisect_first_failing(passing: int, failing: int, fails: Callable[[int], bool]) -> int:
    """Return a step between `passing` and `failing` that fails, next to one that passes."""
    while abs(failing - passing) > 1:
        middle = (passing + failing) // 2
        passing, failing = (passing, middle) if fails(middle) else (middle, failing)
    return failing
