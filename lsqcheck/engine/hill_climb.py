"""The fast part of the targeted search, which follows the singular values that a solver reports.

A call costs a tenth of a verdict, so only the problems that gain are judged.
"""

from collections.abc import Iterator
from contextlib import suppress

from lsqcheck.solvers.sessions import Session
from lsqcheck.solvers.timeouts import DeadlineExceededError
from lsqcheck_properties.generation.admission import filter_admissible
from lsqcheck_properties.generation.mutations import draw_restart_problem, mutate_problem
from lsqcheck_properties.generation.shards import Shard
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.targeted_search import find_spurious_singular_value

HILL_CLIMB = "climb"
_MIN_GAIN_RATIO = 1.02
_MIN_CLOSENESS_TO_JUDGE = 0.8
# A corpus entry shows which size to search, but is often a local maximum itself.
_RESTART_PROBABILITY = 0.7


def hill_climb(
    shard: Shard, session: Session, contract: Contract, deadline: float
) -> Iterator[Problem]:
    """Mutate the shard's problem so as to raise a reported singular value that should be 0.

    Yield each gain that nears or passes the cutoff, and then the final problem.
    """
    source, (current,), best_closeness = RandomSource(str(shard)), shard.problems, 0.0
    if source.draw_boolean(_RESTART_PROBABILITY):
        current = draw_restart_problem(source, current, contract)
    with suppress(DeadlineExceededError):
        for step in range(shard.size):
            problem = mutate_problem(source, current, contract) if step else current
            if not problem.matches_structure(contract):
                continue
            result = session.call(problem, deadline, long_timeout=False)
            if result.call_error in ("crashes", "hangs"):
                yield problem
                return
            rank, closeness = find_spurious_singular_value(result, problem)
            if closeness > _MIN_GAIN_RATIO * best_closeness:
                # A singular value that is tiny but nonzero would be a false signal.
                reference = next(filter_admissible([problem], contract), None)
                if reference is None or reference.rank != rank:
                    continue
                if closeness > _MIN_CLOSENESS_TO_JUDGE:
                    yield problem
            # An equally close problem is accepted too, so that the climb can cross a plateau.
            if closeness > best_closeness / _MIN_GAIN_RATIO:
                current, best_closeness = problem, max(best_closeness, closeness)
        yield current
