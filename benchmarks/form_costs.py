"""Measure what a run of each form costs beyond the solver's own time, beside a plain run.

    python -m benchmarks.form_costs [--cases N] [NAME ...]

The time is CPU time in one process. By default each run has its default length.
"""

import argparse
import time

import lsqcheck
from benchmarks.solvers.correct_forms import build_solver, solve_by_active_set
from benchmarks.solvers.regression import QRRegression
from benchmarks.solvers.spec import solve_by_svd

RUNS = {
    "plain": (solve_by_svd, {}),
    "outputs": (QRRegression(), {}),
    "bounds": (build_solver(solve_by_active_set), {"bounds": True}),
}


def time_run(solver, keywords):
    """Return the report of a run, and its seconds outside `solver`."""
    solver_seconds = 0.0

    def timed_solver(*arguments, **solver_keywords):
        nonlocal solver_seconds
        start_time = time.process_time()
        try:
            return solver(*arguments, **solver_keywords)
        finally:
            solver_seconds += time.process_time() - start_time

    start_time = time.process_time()
    report = lsqcheck.check(timed_solver, database=False, **keywords)
    return report, time.process_time() - start_time - solver_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=RUNS)
    parser.add_argument("--cases", type=int)
    arguments = parser.parse_args()
    seconds = {}
    for name in dict.fromkeys(["plain", *(arguments.names or RUNS)]):
        solver, keywords = RUNS[name]
        report, seconds[name] = time_run(solver, keywords | {"cases": arguments.cases})
        ratio = seconds[name] / seconds["plain"]
        print(
            f"{name}: {seconds[name]:.1f} s, {ratio:.2f}x plain; {report.cases:,} answers up to "
            f"{report.largest}, {report.counts.failed} failed",
            flush=True,
        )


if __name__ == "__main__":
    main()
