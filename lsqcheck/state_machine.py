"""The state machine of `--incremental`, for users' own Hypothesis tests."""

from typing import Any

from hypothesis.stateful import RuleBasedStateMachine

from lsqcheck.errors import UsageError
from lsqcheck.solvers.conversion import build_request, convert_reply
from lsqcheck.worker.calling import SolverCaller
from lsqcheck.worker.loading import LoadError, adapt_solver
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.forms import validate_combination
from lsqcheck_properties.generation.admission import filter_admissible
from lsqcheck_properties.generation.stream_machine import create_machine_class
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem


def create_state_machine(solver_class: type, **keywords: Any) -> type[RuleBasedStateMachine]:
    """Return a Hypothesis state machine that tests an incremental solver against the oracle.

    `solver_class(column_count)` has `add_row(a, y)`, `solve()` and optionally `remove_row(a, y)`.
    `keywords` are those of the contract, as in `history_dependent=True`.
    """
    try:
        contract = Contract.from_keywords({**keywords, "incremental": True})
        validate_combination(contract)
        caller = SolverCaller(adapt_solver(solver_class, ["incremental"]).function)
    except (ValueError, LoadError) as error:
        raise UsageError(str(error)) from None

    def assert_correct_steps(problem: Problem) -> None:
        __tracebackhide__ = True
        for reference in filter_admissible([problem], contract):
            result = convert_reply(caller.call(build_request(problem), {}), problem)
            verdict = Measurement(reference, result).get_verdict(contract)
            if verdict.failed:
                raise AssertionError("\n".join([str(verdict), *result.traceback]))

    return create_machine_class(contract, assert_correct_steps)
