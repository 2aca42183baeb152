"""Measure the false alarms and the power of the accuracy test, at the default ratio.

    python -m benchmarks.accuracy [--cases 8500]

Three LAPACK drivers each run under three OpenBLAS configurations and three row orders. Any two runs
of one driver form a null pair. For power, the error of a driver's x is multiplied by a factor.
"""

import argparse
import os
from collections import defaultdict
from functools import partial
from itertools import combinations

import loky
import numpy as np
import scipy.linalg

from lsqcheck.engine.campaign import DEFAULT_MAX_ERROR_RATIO
from lsqcheck.engine.plan import generate_run
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.triage.accuracy import AccuracyStatistics, ErrorPair, measure_error_level

CONTRACT = Contract()
DRIVERS = ["gelsd", "gelsy", "gelss"]
KERNELS_AND_THREADS = [("Haswell", 1), ("Sandybridge", 2), ("Nehalem", 1)]
ROW_ORDERS = {
    "given": np.arange,
    "reversed": lambda m: np.arange(m)[::-1],
    "shuffled": lambda m: np.random.default_rng(m).permutation(m),
}
LOSSES = {"2x": lambda m: 2, "4x from 100 rows": lambda m: 4 if m >= 100 else 1}


def measure_level(reference, x):
    measurement = Measurement(reference, SolverResult(x=x))
    return measure_error_level(measurement, measurement.get_verdict(CONTRACT))


def collect_levels(case_count, with_losses):
    """Return the problems of a default run, and their error levels by (driver, variant)."""
    np.seterr(all="ignore")
    problems, levels = [], defaultdict(list)
    for reference in generate_run(CONTRACT, 0, case_count):
        A, b = reference.problem
        problems.append(reference.problem)
        solve = partial(scipy.linalg.lstsq, cond=4 * max(A.shape) * reference.eps)
        for driver in DRIVERS:
            solutions = {}
            for name, order_rows in ROW_ORDERS.items():
                rows = order_rows(len(A))
                solutions[name] = solve(A[rows], b[rows], lapack_driver=driver)[0]
            for name, get_factor in LOSSES.items() if with_losses else ():
                x, x_exact = solutions["given"], reference.exact.to_numpy()
                solutions[name] = x + (get_factor(len(A)) - 1) * (x - x_exact)
            for name, x in solutions.items():
                levels[driver, name].append(measure_level(reference, x))
    return problems, levels


def estimate_ratios(problems, levels, reference_levels):
    statistics = AccuracyStatistics()
    for problem, level, reference_level in zip(problems, levels, reference_levels, strict=True):
        if level is not None and reference_level is not None:
            statistics.add_pair(ErrorPair(problem, SolverResult(), level, reference_level))
    return statistics.estimate_ratios()


def has_alarm(estimates):
    return any(estimate.exceeds(DEFAULT_MAX_ERROR_RATIO) for estimate in estimates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=8500)
    case_count = parser.parse_args().cases
    runs = []
    for kernel, thread_count in KERNELS_AND_THREADS:
        variables = {"OPENBLAS_CORETYPE": kernel, "OPENBLAS_NUM_THREADS": str(thread_count)}
        with loky.ProcessPoolExecutor(1, env=os.environ | variables) as pool:
            problems, levels = pool.submit(collect_levels, case_count, not runs).result()
        runs.append(levels)

    null_estimates = []
    for driver in DRIVERS:
        variants = [levels[driver, name] for levels in runs for name in ROW_ORDERS]
        for first, second in combinations(variants, 2):
            null_estimates.append(estimate_ratios(problems, first, second))
            null_estimates.append(estimate_ratios(problems, second, first))
        for name in LOSSES:
            estimates = estimate_ratios(problems, runs[0][driver, name], runs[0][driver, "given"])
            ratios = ", ".join(f"{item.size_class}: {item.ratio:.2f}" for item in estimates)
            print(f"{driver}, {name}: {'alarm' if has_alarm(estimates) else 'MISSED'} ({ratios})")
    overall = max(estimates[0].ratio for estimates in null_estimates)
    by_size = max(item.lower for estimates in null_estimates for item in estimates[1:])
    print(
        f"{sum(map(has_alarm, null_estimates))} alarms in {len(null_estimates)} ordered pairs; "
        f"largest overall ratio {overall:.2f}; largest lower bound in a size class {by_size:.2f}"
    )


if __name__ == "__main__":
    main()
