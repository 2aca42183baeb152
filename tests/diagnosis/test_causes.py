"""Each cause's experiment succeeds on its own fault, and fails on the faults that resemble it."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.linalg import lsqr

import lsqcheck
from benchmarks.solvers import regression_faults
from lsqcheck_properties.diagnosis.causes import (
    KnownCause,
    diagnose_failure,
    find_verified_cause,
    verify_cause,
)
from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.problem import Batch, CallSequence
from tests.diagnosis.fixtures import (
    A,
    b,
    create_experiments,
    create_ill_conditioned_matrix,
    create_problem,
    get_failure,
    solve_normal_equations,
)
from tests.helpers import solve_correctly

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SINGULAR_A = np.column_stack([A[:, :2], A[:, 1]])
WEIGHTS = np.array([1.0, 4, 0.5, 9, 2, 3])


def diagnose(solver, problem=None, **contract_keywords):
    experiments = create_experiments(solver, **contract_keywords)
    return diagnose_failure(get_failure(experiments, problem or create_problem()), experiments)


def get_cause_name(*arguments, **contract_keywords):
    diagnosis = diagnose(*arguments, **contract_keywords)
    return diagnosis.cause.name if diagnosis else "unknown"


def solve_with_cutoff(cutoff):
    return lambda A, b: np.linalg.lstsq(A, b, rcond=cutoff)[0]


def solve_by_lsqr(A, b):
    return lsqr(A, b, atol=1e-6, btol=1e-6)[0]


def solve_in_float32(A, b):
    return solve_correctly(A.astype(np.float32), b.astype(np.float32))


def solve_weighted(A, b, weights):
    return solve_correctly(A * np.sqrt(weights)[:, None], b * np.sqrt(weights))


def solve_ridge(A, b, ridge):
    n = A.shape[1]
    return solve_correctly(np.vstack([A, np.sqrt(ridge) * np.eye(n)]), np.append(b, np.zeros(n)))


def create_small_component_problem():
    """Return an exact fit in which one singular direction holds 1e-7 of b."""
    matrix = create_ill_conditioned_matrix(1e3)
    return create_problem(matrix, np.linalg.svd(matrix, full_matrices=False)[0] @ [1, 1, 1e-7])


@pytest.mark.parametrize("cutoff", [3e-9, 2.5e-5])
def test_a_cutoff_is_measured_by_bisection(cutoff):
    problem = create_problem(create_ill_conditioned_matrix(10 / cutoff))
    cause, evidence = diagnose(solve_with_cutoff(cutoff), problem)
    assert (cause.name, evidence.number) == ("cutoff", cutoff)
    assert evidence.relaxation.flag == f"--rcond {cutoff:g}"


def test_an_absolute_cutoff_is_a_fault_of_scale():
    def solve(A, b):
        return np.linalg.lstsq(A, b, rcond=max(1e-5 / np.linalg.norm(A, 2), 1e-15))[0]

    cause, evidence = diagnose(solve, create_problem(create_ill_conditioned_matrix(2e5)))
    assert cause.name == "scale"
    assert "absolute threshold" in evidence.statement


def test_the_scale_experiment_is_printed_with_its_threshold():
    cause, evidence = diagnose(solve_normal_equations, create_problem(A * 2.0**537))
    assert (cause.name, evidence.experiment) == (
        "scale",
        "The example passes when A is multiplied by 2^-540.",
    )
    assert 2.0**509 <= evidence.number <= 2.0**513


def test_a_fault_that_needs_an_exact_value_is_not_one_of_scale():
    experiments = create_experiments(lambda A, b: solve_correctly(A, b) * (1 + (A[0, 0] == 3)))
    failure = get_failure(experiments, create_problem())
    assert diagnose_failure(failure, experiments) is None
    assert not verify_cause(failure, KnownCause("scale", 2.0**-10), experiments)


def test_wider_bounds_beside_an_intercept_are_no_evidence_of_scale():
    def solve(A, b):
        x = solve_correctly(A - A.mean(axis=0), b - b.mean()) * (1 + 1e-11)
        return {"x": x, "intercept": b.mean() - A.mean(axis=0) @ x}

    assert get_cause_name(solve, create_problem(intercept=True), intercept=True) == "unknown"


def test_an_unchanged_error_in_an_output_under_a_wider_bound_is_no_evidence_of_scale():
    def solve(A, b, weights):
        exact = lsqcheck.solve(A, b, weights=weights, intercept=True)
        x, intercept = exact.to_numpy(), float(exact.intercept)
        fitted = A @ x + intercept
        variation = b - np.average(b, weights=weights)
        r_squared = 1 - weights @ (b - fitted) ** 2 / (weights @ variation**2)
        return {"x": x, "intercept": intercept, "r_squared": r_squared + 5e-6}

    arrays = {"weights": [13, 17.25, 21], "intercept": True}
    problem = create_problem([[0], [1], [0]], [-0.0625, 2, 0], **arrays)
    contract = {"weights": True, "intercept": True, "accuracy": "squared"}
    assert get_cause_name(solve, problem, **contract) == "unknown"


def test_uninitialised_memory_for_no_rows_is_state():
    addresses = itertools.count(10**14, 64)
    problem = create_problem(A[:0], b[:0])
    name = get_cause_name(
        lambda A, b: np.full(A.shape[1], float(next(addresses))), problem, empty=True
    )
    assert name == "state"


def test_an_overflow_threshold_explains_neither_an_underflow_nor_a_milder_scale():
    experiments = create_experiments(
        lambda A, b: solve_correctly(A, b) * (2.0**-30 < np.abs(A).max() < 2.0**30)
    )
    overflow = KnownCause("scale", 2.0**512)
    verified = [
        verify_cause(
            get_failure(experiments, create_problem(A * 2.0**shift)), overflow, experiments
        )
        for shift in (-600, 40, 600)
    ]
    assert verified == [False, False, True]


def test_the_normal_equations_lose_to_conditioning():
    matrix = create_ill_conditioned_matrix(1e7)
    cause, evidence = diagnose(solve_normal_equations, create_problem(matrix))
    assert (cause.name, evidence.relaxation.flag) == ("conditioning", "--accuracy squared")


def test_a_jump_at_one_condition_number_is_not_conditioning():
    matrix = create_ill_conditioned_matrix(1e6)

    def solve(A, b):
        return solve_correctly(A, b) * (1 + 1e-7 * (np.linalg.cond(A) > 1e4))

    assert get_cause_name(solve, create_problem(matrix, matrix @ [1, 2, 3])) == "unknown"


def test_a_stopping_tolerance_is_named_with_its_size():
    cause, evidence = diagnose(solve_by_lsqr, create_small_component_problem())
    assert cause.name == "tolerance"
    assert 1e-8 < evidence.number < 1e-5


def test_single_precision_is_named_with_its_digits():
    cause, evidence = diagnose(solve_in_float32)
    assert cause.name == "precision"
    assert "float32" in evidence.statement
    assert 1e-9 < evidence.number < 1e-6


def test_a_small_bias_is_neither_rounding_nor_a_tolerance():
    assert get_cause_name(lambda A, b: solve_correctly(A, b) * (1 + 1e-7)) == "unknown"


def test_a_missed_rank_is_shown_by_a_huge_null_component():
    cause, evidence = diagnose(solve_with_cutoff(1e-30), create_problem(SINGULAR_A))
    assert cause.name == "missed-rank"
    assert "exact rank 2" in evidence.experiment


def test_an_error_on_singular_matrices_is_a_rank_deficiency():
    assert get_cause_name(solve_normal_equations, create_problem(SINGULAR_A)) == "rank-deficiency"


def test_a_division_by_the_degrees_of_freedom_is_no_fault_of_rank():
    def solve(A, b):
        return solve_correctly(A, b) + 0 / (len(A) - int(np.linalg.matrix_rank(A)))

    assert get_cause_name(solve, create_problem(A[:2], b[:2])) == "unknown"


def test_a_basis_of_small_and_nearly_parallel_columns_is_no_missed_rank():
    def solve(A, b):
        if len(A) >= len(A.T):
            return solve_correctly(A, b)
        return np.append(np.linalg.solve(A[:, :-1], b), 0)

    wide = A[:3, [0, 0, 1, 2]] + 1e-6 * np.eye(3, 4, 1)
    wide[:, 1] *= 2.0**-28
    problem = create_problem(wide, b[:3])
    assert get_cause_name(solve, problem) == "unknown"


def test_a_longer_solution_is_not_the_minimum_norm_one():
    def solve(A, b):
        return np.append(solve_correctly(A[:, :-1], b), 0)

    assert get_cause_name(solve, create_problem(SINGULAR_A), min_norm=True) == "not-shortest"


def test_a_size_threshold_is_measured():
    rng = np.random.default_rng(0)
    problem = create_problem(rng.normal(size=(60, 2)), rng.normal(size=60))
    cause, evidence = diagnose(lambda A, b: solve_correctly(A[:37], b[:37]), problem)
    assert (cause.key, evidence.number) == ("size-rows", 38)
    assert evidence.relaxation.flag == "--max-rows 37"


def test_a_fault_of_square_matrices_is_no_size_threshold():
    rng = np.random.default_rng(0)
    problem = create_problem(rng.normal(size=(12, 12)), rng.normal(size=12))
    assert not diagnose(lambda A, b: solve_correctly(A, b) * (1 + (len(A) == len(A.T))), problem)


def test_a_fault_of_one_bound_is_no_size_threshold():
    def solve(A, b, lower, upper):
        x = lsqcheck.solve(A, b, lower=lower, upper=upper).to_numpy()
        return x / 2 if (lower == -999).any() else x

    rng = np.random.default_rng(0)
    lower = np.where(np.arange(9) == 6, -999.0, -100.0)
    problem = create_problem(
        rng.normal(size=(30, 9)), rng.normal(size=30), lower=lower, upper=np.full(9, 100.0)
    )
    assert get_cause_name(solve, problem, bounds=True) == "unknown"


def test_a_layout_is_named():
    problem = create_problem(input_format=InputFormat(layout="fortran"))
    cause, evidence = diagnose(
        lambda A, b: solve_correctly(A.ravel("A").reshape(A.shape), b), problem
    )
    assert cause.name == "layout"
    assert "fortran layout" in evidence.experiment


def test_truncated_coefficients_are_a_fault_of_integer_input():
    problem = create_problem(10 * A, 10 * b, "int64")
    name = get_cause_name(
        lambda A, b: solve_correctly(A, b).astype(A.dtype), problem, dtype="int64"
    )
    assert name == "integer-input"


def test_a_stale_cache_depends_on_the_previous_call():
    cache = {}

    def solve(A, b):
        if cache.get("shape") != A.shape:
            cache.update(shape=A.shape, A=A.copy())
        return solve_correctly(cache["A"], b)

    experiments, previous = create_experiments(solve), create_problem(A[::-1])
    experiments.call_solver(previous)
    failure = get_failure(experiments, create_problem())
    failure.sequence = CallSequence(failure.problem, previous)
    cause, evidence = diagnose_failure(failure, experiments)
    assert (cause.name, "after the previous call" in evidence.experiment) == ("state", True)


def test_a_flaky_solver_depends_on_more_than_its_input():
    calls = itertools.count()
    cause, evidence = diagnose(lambda A, b: solve_correctly(A, b) * (1 + (next(calls) % 3 != 2)))
    assert (cause.name, "more than the input" in evidence.statement) == ("state", True)


def test_a_batch_is_blamed_only_if_each_member_passes_alone():
    def solve_with_first_matrix(A, b):
        return np.stack([solve_correctly(A[0], rhs) for rhs in b])

    def reject_tiny_members(A, b):
        if np.abs(A).max(axis=(1, 2)).min() < 1e-160:
            raise ValueError("rank-deficient")
        return np.stack(list(map(solve_correctly, A, b, strict=True)))

    tiny = create_problem(A[::-1] * 2.0**-600)
    problem = replace(create_problem(), batch=Batch((tiny.arrays,), 1))
    regular = replace(problem, batch=Batch((create_problem(A[::-1]).arrays,), 1))
    assert get_cause_name(solve_with_first_matrix, regular, batched=True) == "batch"
    experiments = create_experiments(reject_tiny_members, batched=True)
    failure, underflow = get_failure(experiments, problem), KnownCause("scale", 1e-160)
    assert diagnose_failure(failure, experiments) is None
    assert find_verified_cause(failure, [underflow], experiments) == underflow


def penalize_intercept(A, b, ridge):
    z = solve_ridge(np.column_stack([np.ones(len(A)), A]), b, ridge)
    return {"x": z[1:], "intercept": z[0]}


def centre_without_weights(A, b, weights):
    x = solve_weighted(A - A.mean(axis=0), b - b.mean(), weights)
    return {"x": x, "intercept": b.mean() - A.mean(axis=0) @ x}


@pytest.mark.parametrize(
    ("name", "solver", "arrays"),
    [
        ("weights-squared", lambda A, b, weights: solve_weighted(A, b, weights**2), ["weights"]),
        ("weights-rooted", lambda A, b, weights: solve_weighted(A, b, weights**0.5), ["weights"]),
        ("weights-inverted", lambda A, b, weights: solve_weighted(A, b, 1 / weights), ["weights"]),
        ("weights-ignored", lambda A, b, weights: solve_correctly(A, b), ["weights"]),
        ("means-unweighted", centre_without_weights, ["intercept", "weights"]),
        ("ridge-squared", lambda A, b, ridge: solve_ridge(A, b, ridge**2), ["ridge"]),
        ("ridge-ignored", lambda A, b, ridge: solve_correctly(A, b), ["ridge"]),
        ("ridge-scaled", lambda A, b, ridge: solve_ridge(A, b, ridge * len(A)), ["ridge"]),
        ("intercept-penalised", penalize_intercept, ["intercept", "ridge"]),
        ("constraints-ignored", solve_correctly, ["nonnegative"]),
        ("clipped", lambda A, b: np.maximum(solve_correctly(A, b), 0), ["nonnegative"]),
        ("rows-left-out", lambda A, b: solve_correctly(A[:-1], b[:-1]), []),
        ("adds-ridge", lambda A, b: solve_ridge(A, b, 1.0), []),
        ("fits-intercept", lambda A, b: solve_correctly(A - A.mean(axis=0), b - b.mean()), []),
        ("nonnegative", lambda A, b: lsqcheck.solve(A, b, nonnegative=True).to_numpy(), []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_mistaken_problem_is_named(name, solver, arrays):
    values = {"weights": WEIGHTS, "ridge": 6.0, "intercept": True, "nonnegative": True}
    problem = create_problem(**{array: values[array] for array in arrays})
    assert get_cause_name(solver, problem, **dict.fromkeys(arrays, True)) == name


@pytest.mark.parametrize(
    ("name", "solver"),
    [
        ("conjugate-of-a", lambda A, b: solve_correctly(A.conj(), b)),
        ("conjugate-of-x", lambda A, b: solve_correctly(A, b).conj()),
        ("conjugate-in-both", solve_normal_equations),
    ],
)
def test_a_missing_conjugate_is_named(name, solver):
    problem = create_problem(A + 1j * A[::-1] ** 2, b + 1j, "complex128")
    assert get_cause_name(solver, problem, dtype="complex128") == name


@pytest.mark.parametrize(
    ("spec", "arrays", "expected"),
    [
        (regression_faults.return_hc0_for_hc1, {}, "the HC0 standard errors"),
        (regression_faults.omit_intercept_from_freedom, {}, "the intercept not counted"),
        (regression_faults.centre_tss_by_unweighted_mean, {"weights": WEIGHTS}, "unweighted"),
        (regression_faults.count_rows_as_observations, {"weights": 2 * WEIGHTS}, "number of rows"),
    ],
    ids=["HC0", "degrees of freedom", "R squared", "frequency weights"],
)
def test_an_output_that_is_another_statistic_is_named(spec, arrays, expected):
    switches = {
        name: True for name in ("intercept", "frequency_weights") if spec.contract.get(name)
    }
    problem = create_problem(**arrays, **switches)
    cause, evidence = diagnose(spec.create_solver(), problem, **spec.contract)
    assert cause.name == "other-statistic"
    assert expected in evidence.statement


@pytest.mark.parametrize(
    ("output", "rows", "rhs", "variant"),
    [("r_squared", 6, np.ones(6), "constant-b"), ("standard_errors", 4, b, "no-freedom")],
)
def test_a_finite_value_for_an_undefined_statistic_is_named(output, rows, rhs, variant):
    def solve(A, b):
        z = solve_correctly(np.column_stack([np.ones(len(A)), A]), b)
        values = {"r_squared": 1.0, "standard_errors": np.zeros(A.shape[1])}
        return {"x": z[1:], "intercept": z[0], output: values[output]}

    cause, _ = diagnose(solve, create_problem(A[:rows], rhs[:rows], intercept=True), intercept=True)
    assert cause.key == f"undefined-statistic-{variant}"


def fit_with_standard_errors(compute_rss):
    def fit(A, b):
        x = solve_correctly(A, b)
        variance = compute_rss(A, b, x) / (len(b) - len(x))
        return {"x": x, "standard_errors": np.sqrt(variance * np.linalg.inv(A.T @ A).diagonal())}

    return fit


NEARLY_EXACT_FIT = create_problem(b=A @ [1, 2, 3] + 1e-7 * b)


def test_a_residual_sum_of_squares_by_subtraction_is_cancellation():
    solver = fit_with_standard_errors(lambda A, b, x: abs(b @ b - b @ A @ x))
    assert get_cause_name(solver, NEARLY_EXACT_FIT) == "cancellation"


def test_standard_errors_that_are_always_wrong_are_not_cancellation():
    solver = fit_with_standard_errors(lambda A, b, x: 7 * np.sum((b - A @ x) ** 2))
    experiments = create_experiments(solver)
    failure = get_failure(experiments, NEARLY_EXACT_FIT)
    assert not verify_cause(failure, KnownCause("cancellation", None), experiments)


def test_rows_that_leave_x_undetermined_are_not_called_left_out():
    problem = create_problem([[1.0, 1.0]], [1.0])
    assert get_cause_name(lambda A, b: 2 * solve_correctly(A, b), problem) == "unknown"


@pytest.mark.parametrize("factor", [0, -1, 2])
@pytest.mark.parametrize(
    "known",
    [
        KnownCause("precision", 1e-7),
        KnownCause("tolerance", 1e-6),
        KnownCause("cutoff", 1e-6),
        KnownCause("conditioning", 1e3),
        KnownCause("missed-rank", None),
        KnownCause("rank-deficiency", None),
        KnownCause("scale", None),
        KnownCause("state", None),
        KnownCause("adds-ridge", None),
    ],
    ids=lambda known: known.key,
)
def test_no_known_cause_explains_a_grossly_wrong_x(known, factor):
    experiments = create_experiments(lambda A, b: factor * solve_correctly(A, b))
    matrix = create_ill_conditioned_matrix(1e7)
    for problem in map(create_problem, (A, SINGULAR_A)):
        assert not verify_cause(get_failure(experiments, problem), known, experiments)
    failure = get_failure(experiments, create_problem(matrix, matrix @ [1, 2, 3]))
    assert not verify_cause(failure, known, experiments)


def test_an_overflow_in_a_rejected_layout_needs_both_causes():
    def solve(A, b):
        if np.abs(A).max() > 1e150 or not A.flags.c_contiguous:
            raise ValueError("cannot solve")
        return solve_correctly(A, b)

    experiments = create_experiments(solve)
    problem = create_problem(A * 2.0**600, input_format=InputFormat(layout="fortran"))
    failure = get_failure(experiments, problem)
    overflow, layout = KnownCause("scale", 1e150), KnownCause("layout", None)
    assert find_verified_cause(failure, [overflow], experiments) is None
    assert find_verified_cause(failure, [layout], experiments) is None
    assert find_verified_cause(failure, [overflow, layout], experiments) == overflow


def test_a_wrong_auxiliary_output_does_not_hide_the_cause_of_a_wrong_x():
    def solve(A, b):
        return {"x": solve_normal_equations(A, b), "rank": 1}

    assert get_cause_name(solve, create_problem(A * 2.0**537)) == "scale"
