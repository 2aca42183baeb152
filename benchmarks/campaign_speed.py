"""Measure answers judged per second, beside a do-it-yourself test, and time the other interfaces.

Run it on an idle machine with two cores or more:  python -m benchmarks.campaign_speed
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import timeit
from fractions import Fraction
from functools import partial
from pathlib import Path

import flint
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import lsqcheck

SMALL_RUN = "run numpy.linalg:lstsq --max-rows 20 --max-cols 8 --cases 15000"
FORMS = ("weights", "intercept", "ridge", "nonnegative", "bounds", "equality", "polynomial")
ASSERTION_SHAPES = ((20, 8), (1000, 50), (100_000, 20))
ROUND_COUNT = 3
CORES = sorted(os.sched_getaffinity(0))


@st.composite
def float_problems(draw):
    entries = st.floats(-100, 100).map(lambda value: value if abs(value) > 1e-6 else 0.0)
    m, n = draw(st.integers(1, 20)), draw(st.integers(1, 8))
    values = draw(st.lists(entries, min_size=m * (n + 1), max_size=m * (n + 1)))
    table = np.reshape(values, (m, n + 1))
    return table[:, :n], table[:, n:]


def convert_to_rational_matrix(array):
    entries = [flint.fmpq(*value.as_integer_ratio()) for value in array.flat]
    return flint.fmpq_mat(*array.shape, entries)


def measure_do_it_yourself_rate(example_count=2000):
    """Return the answers per second of a test with Hypothesis, FLINT and `allclose`."""
    judged_count = 0

    @settings(
        max_examples=example_count,
        database=None,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(HealthCheck),
    )
    @given(float_problems())
    def test_lstsq(problem):
        nonlocal judged_count
        A, b = map(convert_to_rational_matrix, problem)
        judged_count += 1  # Singular problems count too, which favours this test.
        try:
            x = (A.transpose() * A).solve(A.transpose() * b)
        except ZeroDivisionError:
            return
        x_exact = [float(Fraction(int(value.p), int(value.q))) for value in x.entries()]
        np.allclose(np.linalg.lstsq(*problem)[0].ravel(), x_exact)

    seconds = time_function(test_lstsq)
    return judged_count / seconds


def time_function(function, repeat_count=1):
    """Return the least wall-clock seconds of `repeat_count` calls."""
    return min(timeit.repeat(function, "gc.enable()", number=1, repeat=repeat_count))


def time_command(arguments, core_count, repeat_count=1, module="lsqcheck"):
    """Return the wall-clock seconds of a command whose processes share `core_count` cores."""
    run_command = partial(
        subprocess.run,
        [sys.executable, "-m", module, *arguments.split()],
        preexec_fn=lambda: os.sched_setaffinity(0, CORES[:core_count]),
        capture_output=True,
    )

    def run_and_check():
        process = run_command()
        assert process.returncode in (0, 1), process.stderr  # A finding is a result too.

    return time_function(run_and_check, repeat_count)


def read_answer_count():
    return lsqcheck.load_report("lsqcheck-out/report.json").cases


def measure_campaign_rate(core_count):
    """Return the answers per second of a run of small problems, start-up and reports included."""
    seconds = time_command(f"{SMALL_RUN} --jobs {core_count}", core_count)
    return read_answer_count() / seconds


def format_ratios(ratios):
    return f"{np.median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f})"


def print_rates():
    # A shared machine's speed drifts, so the measurements take turns.
    rounds = [
        (measure_do_it_yourself_rate(), measure_campaign_rate(1), measure_campaign_rate(2))
        for _ in range(ROUND_COUNT)
    ]
    peer, one_core, two_cores = np.array(rounds).T
    print(f"do it yourself: {np.median(peer):.0f} answers/s")
    print(f"one core: {np.median(one_core):.0f} answers/s, {format_ratios(one_core / peer)}")
    speedup = format_ratios(two_cores / one_core)
    print(f"two cores: {np.median(two_cores):.0f} answers/s, {speedup} one core")


def print_default_run_times():
    seconds = time_command("run numpy.linalg:lstsq --min-norm", 2)
    print(f"default run, two cores: {read_answer_count()} answers in {seconds:.1f} s")
    seconds = time_function(lambda: lsqcheck.check(np.linalg.lstsq, min_norm=True))
    print(f"lsqcheck.check, in process: {seconds:.1f} s")
    for form in FORMS:
        seconds = time_command(f"run benchmarks.solvers.correct_forms:{form} --{form}", 2)
        print(f"default run of --{form}, two cores, the solver included: {seconds:.1f} s")


def print_assertion_times():
    rng = np.random.default_rng(0)
    for m, n in ASSERTION_SHAPES:
        A, b = rng.standard_normal((m, n)), rng.standard_normal(m)
        x = np.linalg.lstsq(A, b)[0]
        seconds = time_function(partial(lsqcheck.assert_least_squares, A, b, x), 5)
        ratio = seconds / time_function(partial(np.linalg.lstsq, A, b), 5)
        print(f"assert_least_squares, {m}x{n}: {seconds * 1e3:.2f} ms, {ratio:.1f}x NumPy")


def print_startup_times():
    print(f"lsqcheck --help: {time_command('--help', 2, 5):.2f} s")
    Path("test_nothing.py").write_text("def test_nothing(): pass\n")
    without_plugin = time_command("-q -p no:lsqcheck", 2, 9, "pytest")
    overhead = time_command("-q", 2, 9, "pytest") - without_plugin
    print(f"the plugin, in a pytest run that does not use it: {overhead * 1e3:+.0f} ms")


def main():
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # For the benchmark's solvers.
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        print_rates()
        print_default_run_times()
        print_assertion_times()
        print_startup_times()


if __name__ == "__main__":
    main()
