"""A slow solver is not a wrong one, and a hang is confirmed before it is reported."""

import time

import numpy as np
import pytest

from lsqcheck.solvers import timeouts
from lsqcheck.solvers.timeouts import CallTimer, DeadlineExceededError, TimeoutPolicy
from lsqcheck.worker.arguments import Request
from tests.helpers import write_solver_file
from tests.solvers.helpers import TALL, WIDE, open_solver

pytestmark = pytest.mark.usefixtures("working_directory")


def measure_ten_seconds(cpu_fraction, clock_resolution=1e-9, free_cpu_seconds=0.0):
    """Return the timer's reading after 10 s in which a solver had `cpu_fraction` of a core."""
    timer = CallTimer(0, free_cpu_seconds)
    for now in np.linspace(0, 10, 101):
        timer.add_sample(now, cpu_fraction * now // clock_resolution * clock_resolution)
    return timer.seconds


def build_request(m, n):
    return Request({"A": np.ones((m, n)), "b": np.ones(m)}, (n,))


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(timeouts, "SHORT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(timeouts, "LONG_TIMEOUT_SECONDS", 3)
    monkeypatch.setattr(TimeoutPolicy, "get_first_call_timeout", lambda self: 60)


@pytest.mark.parametrize(
    "clock_resolution", [1e-9, 0.01, 1 / 64], ids=["macOS", "Linux", "Windows"]
)
def test_the_timer_counts_computing_and_blocking_but_not_waiting_for_a_core(clock_resolution):
    for cpu_fraction in (0, 1, 4):
        assert measure_ten_seconds(cpu_fraction, clock_resolution) == pytest.approx(10, rel=0.1)
    assert measure_ten_seconds(0.3, clock_resolution) == pytest.approx(3, rel=0.1)


def test_wall_clock_time_is_bounded_for_a_solver_that_polls():
    assert measure_ten_seconds(1e-4) == pytest.approx(1)


def test_free_cpu_time_does_not_excuse_blocking():
    assert measure_ten_seconds(1, free_cpu_seconds=7) == pytest.approx(3.7)
    assert measure_ten_seconds(0, free_cpu_seconds=7) == pytest.approx(10)


def test_the_timer_does_not_count_a_suspension_of_the_machine():
    timer = CallTimer(0)
    timer.add_sample(3600, 0)
    assert timer.seconds == 1


def test_a_timeout_grows_with_the_size_and_with_the_slowest_call():
    policy = TimeoutPolicy(None)
    assert policy.get_timeout(build_request(2, 2), is_long=False) == pytest.approx(1, rel=0.01)
    assert policy.get_timeout(build_request(2, 5003), is_long=True) > 180
    assert policy.get_timeout(build_request(1000, 1000), is_long=True) < 4000
    policy.record_duration(build_request(2, 2), 7)
    assert policy.get_timeout(build_request(2, 2), is_long=False) > 14


def test_a_compilation_of_half_a_minute_is_within_the_confirming_timeout():
    assert TimeoutPolicy(None).get_timeout(build_request(40, 32), is_long=True) > 30


@pytest.mark.slow
@pytest.mark.usefixtures("short_timeouts")
@pytest.mark.parametrize(
    ("condition", "seconds", "has_hung"),
    [
        ("len(calls) == 4 and not os.path.exists('paused')", 600, False),
        ("len(calls) == 2", 1, False),
        ("len(calls) == 4", 600, True),
    ],
    ids=["one pause", "compiles once in each process", "stalls repeatedly"],
)
def test_a_hang_is_confirmed_before_it_is_reported(condition, seconds, has_hung):
    body = f"""
        calls.append(1)
        if {condition}:
            open('paused', 'w').close()
            time.sleep({seconds})
    """
    with open_solver(write_solver_file(body, top="calls = []")) as session:
        errors = {session.call(TALL).call_error for _ in range(6)}
    assert errors == ({None, "hangs"} if has_hung else {None})
    assert session.has_hung == has_hung


@pytest.mark.slow
@pytest.mark.usefixtures("short_timeouts")
def test_the_deadline_is_extended_to_confirm_a_hang():
    with open_solver(write_solver_file("if is_wide(A): time.sleep(600)")) as session:
        session.start()
        result = session.call(WIDE, time.time() + 2)
    assert (result.call_error, result.timeout_seconds) == ("hangs", 3)


def test_the_deadline_ends_a_call_before_its_timeout():
    solver = write_solver_file("if is_wide(A): time.sleep(600)")
    with open_solver(solver, call_timeout=600) as session, pytest.raises(DeadlineExceededError):
        session.call(WIDE, time.time() + 0.1)


def test_a_new_shape_may_compile_as_long_as_the_first_call_did():
    body = "if A.shape not in compiled: time.sleep(0.8); compiled.add(A.shape)"
    with open_solver(write_solver_file(body, top="compiled = set()"), call_timeout=0.3) as session:
        assert session.call(WIDE).call_error is None
