"""Measure `lsqcheck infer` on real solvers and on planted faults.

    python -m benchmarks.infer solvers [--cases N] [--max-rows M --max-cols N] [NAME ...]
    python -m benchmarks.infer faults [--cases N] [--max-rows M --max-cols N] [NAME ...]

For each real solver, the inferred contract must pass on other seeds, and fail with any one of its
restrictions dropped. The solvers are plain functions, so no preset's contract applies. The time is
CPU time in one process, as a multiple of that of a run with the default contract. For each planted
fault, no contract may fit.
"""

import argparse
import sys
import time

import numpy as np
import scipy.linalg

from benchmarks.detection import load_solver_specs
from benchmarks.solvers import faulty
from lsqcheck.cli.infer_command import format_arguments
from lsqcheck.engine.campaign import CampaignSettings, run_campaign
from lsqcheck.engine.infer import infer_contract
from lsqcheck.errors import UsageError
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.model.contract import Contract

FIRST_OTHER_SEED = 101
# Faults of `benchmarks.solvers.faulty` that show on full-rank, well-conditioned problems
# (model-labelled, from their definitions).
EASY_FAULTS = """
    twelve_digits single_precision_when_lossless flushes_small_entries snaps_to_integers
    coefficients_snapped_to_integers gives_up_on_poor_fits stops_when_the_first_rows_fit
    zero_start_accepted_as_converged nearly_orthonormal nearly_constant_column_is_intercept
    nearly_triangular nearly_symmetric triangular_test_sees_top_square toeplitz_by_first_rows
    presolve_fixes_singleton_rows orthogonality_checked_between_neighbours drops_repeated_rows
    drops_rows_where_b_is_zero drops_constant_columns drops_columns_that_sum_to_zero
    scales_by_the_maximum zero_b_divides repeated_observations_counted_once
    padding_row_ends_the_data gross_outlier_treated_as_missing one_hot_test_trusts_row_sums
    any_constant_column_taken_as_ones replicates_weighted_by_count rss_omits_empty_rows
    rss_ignores_rows_without_predictors reflector_sign_of_zero lower_trapezoid_treated_like_upper
    cache_by_edges cache_keyed_by_leading_rows
""".split()  # noqa: SIM905


def solve_by_qr(A, b):
    Q, R = np.linalg.qr(A)
    return scipy.linalg.solve_triangular(R, Q.conj().T @ b)


def solve_by_cholesky(A, b):
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(A.conj().T @ A), A.conj().T @ b)


def solve_by_gels(A, b):
    (gels,) = scipy.linalg.get_lapack_funcs(["gels"], (A, b))
    padding = np.zeros((max(A.shape) - len(b), *b.shape[1:]), b.dtype)
    return gels(A, np.concatenate([b, padding]))[1][: A.shape[1]]


def solve_by_statsmodels(A, b, method):
    from statsmodels.regression.linear_model import OLS

    return OLS(b, A).fit(method=method).params


def solve_by_sklearn(A, b):
    from sklearn.linear_model import LinearRegression

    return LinearRegression(fit_intercept=False).fit(A, b).coef_.T


def solve_by_sklearn_ridge(A, b):
    from sklearn.linear_model import ridge_regression

    return ridge_regression(A, b, alpha=0, solver="cholesky", check_input=False).T


REAL_SOLVERS = {
    "numpy.linalg.lstsq": lambda A, b: np.linalg.lstsq(A, b)[0],
    "numpy.linalg.lstsq-rcond": lambda A, b: np.linalg.lstsq(A, b, rcond=1e-8)[0],
    "numpy.linalg.pinv": lambda A, b: np.linalg.pinv(A) @ b,
    "numpy.linalg.qr": solve_by_qr,
    "numpy.linalg.solve": lambda A, b: np.linalg.solve(A.T @ A, A.T @ b),
    "scipy.linalg.lstsq": lambda A, b: scipy.linalg.lstsq(A, b)[0],
    "scipy.linalg.lstsq-gelsy": lambda A, b: scipy.linalg.lstsq(A, b, lapack_driver="gelsy")[0],
    "scipy.linalg.pinv": lambda A, b: scipy.linalg.pinv(A) @ b,
    "scipy.linalg.cho_solve": solve_by_cholesky,
    "scipy.linalg.lapack.gels": solve_by_gels,
    "statsmodels.OLS": lambda A, b: solve_by_statsmodels(A, b, "pinv"),
    "statsmodels.OLS-qr": lambda A, b: solve_by_statsmodels(A, b, "qr"),
    "sklearn.LinearRegression": solve_by_sklearn,
    "sklearn.ridge_regression": solve_by_sklearn_ridge,
}


def is_passing(function, contract, seed, case_count):
    """Return True if a run of `function` under `contract` passes. It stops at a failure."""
    settings = CampaignSettings(
        seed=seed, cases=case_count, database=False, fail_fast=True, triage_seconds=0
    )
    return run_campaign([SolverUnderTest.from_function(function, contract, {})], settings)[0].ok


def measure_solver(name, size_keywords, case_count, seed_count):
    """Print a table row for one real solver, and return True if it meets every requirement."""
    function = REAL_SOLVERS[name]
    solver = SolverUnderTest.from_function(function, Contract.from_keywords(size_keywords), {})
    settings = CampaignSettings(cases=case_count, database=False)
    run_campaign([solver], CampaignSettings(cases=1, database=False))  # It imports the library.
    start_time = time.process_time()
    run_campaign([solver], settings)
    run_end_time = time.process_time()
    contract, _, restrictions, _ = infer_contract(solver, size_keywords, settings)
    time_ratio = (time.process_time() - run_end_time) / (run_end_time - start_time)
    if contract is None:
        print(f"| {name} | no contract fits | | | {time_ratio:.1f} |", flush=True)
        return False
    seeds = range(FIRST_OTHER_SEED, FIRST_OTHER_SEED + seed_count)
    pass_count = sum(is_passing(function, contract, seed, case_count) for seed in seeds)
    needed_count = sum(
        not is_passing(function, restriction.term.remove_from(contract), seeds[0], case_count)
        for restriction in restrictions
    )
    default = solver.contract
    changes = {
        field: getattr(contract, field)
        for field in Contract.__struct_fields__
        if getattr(contract, field) != getattr(default, field)
    }
    print(
        f"| {name} | `{' '.join(format_arguments(changes))}` | {pass_count} of {seed_count} "
        f"| {needed_count} of {len(restrictions)} | {time_ratio:.1f} |",
        flush=True,
    )
    return pass_count == seed_count and needed_count == len(restrictions)


def measure_fault(spec, size_keywords, case_count):
    """Print what is inferred for one planted fault, and return True if no contract fits."""
    keywords = spec.contract | size_keywords
    solver = SolverUnderTest.from_function(
        spec.create_solver(), Contract.from_keywords(keywords), {}
    )
    settings = CampaignSettings(cases=case_count, triage_seconds=0)
    try:
        contract = infer_contract(solver, keywords, settings).contract
    except UsageError as error:
        print(f"{spec.name}: {error}", flush=True)
        return False
    print(f"{spec.name}: {contract.describe() if contract else 'no contract fits'}", flush=True)
    return contract is None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["solvers", "faults"])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--cases", type=int, help="the size of a default run")
    parser.add_argument("--seeds", type=int, default=5, help="the number of other seeds")
    parser.add_argument("--max-rows", type=int)
    parser.add_argument("--max-cols", type=int)
    arguments = parser.parse_intermixed_args()
    size_keywords = {"max_rows": arguments.max_rows, "max_cols": arguments.max_cols}
    size_keywords = {name: value for name, value in size_keywords.items() if value}
    if arguments.part == "solvers":
        print("| solver | flags | seeds passed | restrictions needed | time |")
        print("| --- | --- | --- | --- | --- |")
        outcomes = [
            measure_solver(name, size_keywords, arguments.cases, arguments.seeds)
            for name in arguments.names or REAL_SOLVERS
        ]
    else:
        specs = {spec.name: spec for spec in load_solver_specs(package=faulty)}
        outcomes = [
            measure_fault(specs[name], size_keywords, arguments.cases)
            for name in arguments.names or EASY_FAULTS
        ]
    print(f"{sum(outcomes)} of {len(outcomes)} meet the requirements")
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
