"""Remembered failures, and --fail-fast."""

import hypothesis
import msgspec
import pytest
from hypothesis.database import InMemoryExampleDatabase

import lsqcheck
from tests.helpers import SMALL_OPTIONS, solve_correctly

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_triage")]

TINY_OPTIONS = SMALL_OPTIONS | {"cases": 3}


@pytest.fixture
def database():
    """An empty database, in the current Hypothesis profile."""
    previous, database = hypothesis.settings.get_current_profile_name(), InMemoryExampleDatabase()
    hypothesis.settings.register_profile(
        "remembering", hypothesis.settings(), database=database, derandomize=False
    )
    hypothesis.settings.load_profile("remembering")
    yield database
    hypothesis.settings.load_profile(previous)


class RareFault:
    """A solver that doubles x when A has 12 rows, until it is fixed."""

    def __init__(self):
        self.is_fixed, self.shapes = False, []

    def __call__(self, A, b):
        self.shapes.append(A.shape)
        return solve_correctly(A, b) * (2 if len(A) == 12 and not self.is_fixed else 1)


def test_failure_is_remembered_until_it_passes(database):
    solver = RareFault()
    assert lsqcheck.check(solver, **TINY_OPTIONS).ok
    assert not lsqcheck.check(solver, **SMALL_OPTIONS).ok
    for _ in range(2):
        report = lsqcheck.check(solver, **TINY_OPTIONS)
        assert (report.exit_status, report.remembered) == (1, 1)
    assert lsqcheck.check(solver, **TINY_OPTIONS, database=False).ok
    assert lsqcheck.check(solver, **TINY_OPTIONS | {"max_rows": 11}).ok
    assert any(database.data.values())
    solver.is_fixed = True
    assert lsqcheck.check(solver, **TINY_OPTIONS).ok
    assert not any(database.data.values())


def test_failure_that_the_run_finds_again_does_not_change_the_report(database):
    first, second = (lsqcheck.check(RareFault(), **SMALL_OPTIONS) for _ in range(2))
    assert msgspec.structs.replace(second, seconds=first.seconds) == first


def test_fail_fast_stops_at_the_first_failure_and_retries_it_first(database):
    first = lsqcheck.check(RareFault(), fail_fast=True, **SMALL_OPTIONS)
    assert (first.exit_status, first.stopped, first.counts.failed) == (1, "fail-fast", 1)
    solver = RareFault()
    second = lsqcheck.check(solver, fail_fast=True, **SMALL_OPTIONS)
    assert (second.exit_status, second.stopped, second.cases) == (1, "fail-fast", 1)
    assert solver.shapes[1] == first.findings[0].shape  # The first call only warms it up.


def test_unreadable_value_is_dropped(database):
    lsqcheck.check(RareFault(), fail_fast=True, **SMALL_OPTIONS)
    (key,) = database.data
    database.data[key] = {b"not a case"}
    assert lsqcheck.check(RareFault(), **TINY_OPTIONS).ok
    assert not database.data[key]
