"""Running Hypothesis repeatably, whatever settings profile is active.

Hypothesis also tries the constants in the source of local modules. With `@seed`, those are all the
imported ones, which differ between the processes of a run. With `derandomize`, they are only those
of the test's own module, and the seed is a hash of the test's source and signature. So the searches
here are derandomized, and have their `seed` in the signature.
"""

import warnings
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Annotated

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.errors import Flaky, Unsatisfiable
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

# The shrinker repeats the search of a failure's seed, so this limits the work to reach it again.
EXAMPLES_PER_SEED = 250


class StopSearch(BaseException):
    """Raised by a condition to end a search. Hypothesis would treat an Exception as a failure."""


class _ConditionMetError(Exception):
    """Fails an example, so that Hypothesis shrinks it."""


def find_minimal_example[T](
    strategy: st.SearchStrategy[T],
    condition: Callable[[T], bool],
    seed: str,
    max_examples: int = EXAMPLES_PER_SEED,
    use_local_constants: bool = False,
) -> T | None:
    """Return the simplest value found that meets `condition`, or None if there is none.

    With `use_local_constants`, the examples also depend on which modules have been imported.
    """
    matches: list[T] = []

    @_create_settings(max_examples)
    @hypothesis.given(strategy)
    def check_value(value: Annotated[T, seed]) -> None:
        if condition(value):
            matches[:] = [value]
            raise _ConditionMetError

    with _catch_end_of_search():
        (hypothesis.seed(seed)(check_value) if use_local_constants else check_value)()
    return matches[0] if matches else None


def search_state_machine[T](
    create_class: Callable[[Callable[[T], None]], type[RuleBasedStateMachine]],
    condition: Callable[[T], bool],
    seed: str,
    max_steps: int,
) -> None:
    """Call `condition` on the value that each run of a machine reports; shrink one that meets it.

    `create_class` takes the function to which the machine is to report.
    """

    def check_value(value: T) -> None:
        if condition(value):
            raise _ConditionMetError

    machine_class = create_class(check_value)

    def create_machine(seed: str = seed) -> RuleBasedStateMachine:
        return machine_class()

    settings = hypothesis.settings(
        _create_settings(EXAMPLES_PER_SEED), stateful_step_count=max_steps
    )
    with _catch_end_of_search():
        run_state_machine_as_test(create_machine, settings=settings)  # type: ignore[arg-type]


def _create_settings(max_examples: int) -> hypothesis.settings:
    """Return settings for a quiet search that only generates and shrinks."""
    return hypothesis.settings(
        max_examples=max_examples,
        phases=(Phase.generate, Phase.shrink),
        database=None,
        deadline=None,
        derandomize=True,
        backend="hypothesis",
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )


@contextmanager
def _catch_end_of_search() -> Generator[None]:
    """Suppress the exceptions with which a search ends, and warnings that do not apply to it."""
    with warnings.catch_warnings(), suppress(_ConditionMetError, Flaky, StopSearch, Unsatisfiable):
        warnings.filterwarnings("ignore", "The --hypothesis-seed")
        # Another thread of the process, such as one of Dask's, may use the `random` module.
        warnings.filterwarnings("ignore", "Do not use the `random` module")
        yield
