"""The kinds of problem that a run generates."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from lsqcheck.engine.plan import generate_run
from lsqcheck_properties.generation.families.registry import FAMILIES
from lsqcheck_properties.generation.follow_ups import draw_follow_up
from lsqcheck_properties.generation.problems import generate_problems
from lsqcheck_properties.generation.shards import Shard, generate_shard
from lsqcheck_properties.generation.transformations import limit_condition_number
from lsqcheck_properties.model.call import MEMORY_VIEWS
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS
from lsqcheck_properties.model.features import compute_features
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.random_source import RandomSource

# The few largest problems would take a third of the time.
REACH_CONTRACT = Contract(max_rows=5003, max_cols=80)
ALL_DTYPES = Contract(dtype=tuple(PRECISIONS), multi_rhs=True)


@cache
def list_references(contract, case_count):
    return list(generate_run(contract, 0, case_count))


def is_almost_equal(X, Y):
    return X.shape == Y.shape and 0 < np.abs(X - Y).max() < 1e-6 * np.abs(Y).max()


def get_relative_residual(reference):
    """Return ‖r*‖ / ‖b‖, or NaN if b is 0 or the exact solution would be costly."""
    if reference.n >= 20 or not reference.b.any():
        return np.nan
    return float(reference.norms[0].residual / reference.norms[0].b)


def has_two_factors(A):
    return any((A[:, start:].cumsum(axis=1)[:, 3:-1] == 2).all(axis=0).any() for start in (0, 1))


KINDS = {
    "deficient, b outside the range": lambda reference, A: (
        reference.rank < min(A.shape) and get_relative_residual(reference) > 0
    ),
    "deficient with hundreds of rows": lambda reference, A: (
        reference.rank < reference.n and len(A) >= 200
    ),
    "wide and deficient": lambda reference, A: reference.rank < len(A) < reference.n,
    "thousands of rows": lambda _, A: len(A) >= 2000,
    "more than 64 columns": lambda _, A: A.shape[1] > 64,
    "one row": lambda _, A: len(A) == 1,
    "one column": lambda _, A: A.shape[1] == 1,
    "a zero matrix": lambda _, A: not A.any(),
    "a leading zero column": lambda _, A: A.any() and not A[:, 0].any(),
    "a zero pivot at full rank": lambda reference, A: (
        reference.rank == reference.n > 1 and not A[0, 0]
    ),
    "kappa near 1e9": lambda reference, _: 1e8 < reference.kappa < 1e10,
    "only the scaling is bad": lambda reference, _: (
        reference.kappa > 1e14 and reference.n < 9 and reference.column_scaled.kappa < 1e4
    ),
    "squares overflow": lambda _, A: np.abs(A).max() > 1e160,
    "squares underflow": lambda _, A: 0 < np.abs(A).max() < 1e-160,
    "squares are subnormal": lambda _, A: 1e-162 < np.abs(A).max() < 1e-155,
    "b = 0": lambda reference, _: not reference.b.any(),
    "b exactly in the range": lambda reference, A: (
        len(A) > reference.rank and get_relative_residual(reference) == 0
    ),
    "b near the range": lambda reference, _: 1e-12 < get_relative_residual(reference) < 1e-6,
    "b exactly orthogonal": lambda reference, A: (
        A.any() and get_relative_residual(reference) > 0 and not any(reference.exact.x)
    ),
    "symmetric": lambda _, A: len(A) > 3 and np.array_equal(A, A.T),
    "almost symmetric": lambda _, A: len(A) > 3 and is_almost_equal(A, A.T),
    "almost triangular": lambda _, A: A.shape[1] > 3 and is_almost_equal(np.triu(A), A),
    "rows that sum to 1": lambda _, A: A.shape[1] > 2 and (A.sum(axis=1) == 1).all(),
    "tall and ill-conditioned after scaling": lambda reference, A: (
        len(A) >= 1000 and 1e4 < reference.column_scaled.kappa < 1e9
    ),
    "a Laplacian": lambda reference, A: (
        reference.rank == reference.n - 1 > 1 and np.array_equal(A, A.T) and not A.sum(axis=1).any()
    ),
    "two factors and covariates": lambda _, A: len(A) > A.shape[1] and has_two_factors(A),
    "large, square and ill-conditioned": lambda reference, A: (
        len(A) == reference.n > 16 and 1e5 < reference.column_scaled.kappa < 1e11
    ),
    "almost orthonormal": lambda reference, _: (
        reference.rank > 2 and 1 + 1e-13 < reference.kappa < 1 + 1e-6
    ),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.xdist_group("one run")
def test_a_third_of_a_run_reaches(kind):
    references = list_references(REACH_CONTRACT, 2800)
    assert sum(bool(KINDS[kind](reference, reference.A)) for reference in references) >= 2


@pytest.mark.xdist_group("one run")
def test_problems_are_seldom_duplicates():
    references = list_references(REACH_CONTRACT, 2800)
    distinct = {(reference.A.tobytes(), reference.b.tobytes()) for reference in references}
    assert len(distinct) > 0.96 * len(references)


def test_every_layout_and_dtype_occurs_and_stays_in_range():
    references = list_references(ALL_DTYPES.replace(max_rows=24, max_cols=10), 500)
    problems = [reference.problem for reference in references]
    layouts = {view for problem in problems for view in problem.input_format.layout.split("+")}
    assert layouts == {"c", "shared", "reused", *MEMORY_VIEWS}
    assert {problem.dtype for problem in problems} == set(PRECISIONS)
    assert all(reference.is_in_range(Contract()) for reference in references)


@pytest.mark.parametrize(
    ("fields", "case_count", "expected"),
    [
        (
            {"empty": True, "non_finite": True, "sparse": True, "multi_rhs": True},
            700,
            {"no-rows", "no-columns", "non-finite-input", "other-format", "quirks", "multi-rhs"},
        ),
        (
            {"weights": True, "ridge": True, "bounds": True, "batched": True},
            300,
            {"weighted", "zero-weight", "penalised", "fixed", "in-batch"},
        ),
    ],
)
def test_the_features_that_a_contract_adds_occur(fields, case_count, expected):
    references = list_references(Contract(max_rows=9, max_cols=4, **fields), case_count)
    assert set().union(*map(compute_features, references)) >= expected


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_builds_at_every_shape_and_dtype(family):
    for shape in ((1, 1), (1, 2), (2, 1), (2, 2), (3, 7), (7, 3), (14, 13)):
        for seed in range(8):
            source = RandomSource(f"{shape}{seed}")
            for A, b in generate_problems(source, family, shape, ALL_DTYPES, 3):
                assert A.dtype == b.dtype
                assert 1 <= len(A) == len(b)
                assert A.flags.c_contiguous
                assert A.dtype != object or set(map(type, (*A.flat, *b.flat))) == {Fraction}


@pytest.mark.parametrize(
    ("fields", "holds"),
    [
        ({"tall": True, "full_rank": True}, lambda reference: reference.rank == reference.n),
        ({"max_rows": 5, "max_cols": 3}, lambda reference: reference.m <= 5 and reference.n <= 3),
        ({"max_rows": 1, "full_rank": True}, lambda reference: reference.m == reference.rank == 1),
        ({"ones_column": True, "max_cols": 2}, lambda reference: (reference.A[:, 0] == 1).all()),
        (
            {"may_overwrite": True},
            lambda reference: "read-only" not in reference.problem.input_format.layout,
        ),
        (
            {"skip": ("layouts", "sequels")},
            lambda reference: reference.problem.input_format.layout == "c",
        ),
        ({"skip": ("random",)}, lambda reference: reference.problem.family != "random"),
        ({"only": ("kahan",)}, lambda reference: reference.problem.family == "kahan"),
        ({"full_rank": True, "rcond": 1e-4}, lambda reference: reference.kappa <= 100),
        ({"full_rank": True, "accuracy": "squared"}, lambda reference: reference.kappa < 2.2e6),
        ({"max_condition": 1.5}, lambda reference: reference.kappa <= 1.5),
        ({"overdetermined": True, "intercept": True}, lambda reference: reference.m > reference.n),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_run_stays_inside_the_contract_and_fills_its_count(fields, holds):
    references = list_references(Contract(**{"max_rows": 30, "max_cols": 12, **fields}), 80)
    assert len(references) == 80
    assert all(map(holds, references))


def test_full_rank_is_decided_after_scaling_for_a_scale_invariant_solver():
    contract = Contract(full_rank=True, scale_invariant=True, max_rows=20, max_cols=8)
    assert any(reference.kappa > 1e15 for reference in list_references(contract, 300))


@pytest.mark.parametrize("max_condition", [1, 1.01, 7, 10, 1e3, 1e9])
def test_any_matrix_can_be_given_a_condition_number_up_to_a_limit(max_condition):
    kappas = []
    for family in FAMILIES.values():
        for shape in ((5, 3), (3, 6), (4, 4)):
            source = RandomSource(f"{family.name}{shape}")
            A = family.build(source, *shape).astype(float)
            kappas.append(np.linalg.cond(limit_condition_number(source, A, max_condition)))
    assert max_condition / 3 < max(kappas) <= max_condition * (1 + 1e-12)


def test_an_overdetermined_contract_keeps_the_families_that_prefer_squares():
    shard = Shard(0, "symmetric", "small", 0, 30)
    references = generate_shard(shard, Contract(overdetermined=True))
    assert [reference.problem.family for reference in references] == ["symmetric"] * 30


def test_tall_float32_problems_have_b_along_a_singular_value_just_under_m_eps():
    contract, hit_count = Contract(dtype=("float32",), rcond=1e-6), 0
    for reference in generate_shard(Shard(0, "near-cutoff", "tall", 0, 60), contract):
        U, values, _ = np.linalg.svd(reference.A.astype(float), full_matrices=False)
        b = reference.b.astype(float)
        is_in_gap = 16 * reference.m**0.5 < values[-1] / values[0] / reference.eps < reference.m
        hit_count += is_in_gap and abs(U[:, -1] @ b) > np.linalg.norm(b) / 2
    assert hit_count >= 3


def test_many_right_hand_sides_occur_with_many_rows_and_columns():
    contract = Contract(multi_rhs=True, max_rows=70, max_cols=70)
    references = generate_shard(Shard(0, "random", "broad", 0, 80), contract)
    assert any(
        min(reference.problem.shape) > 32 and reference.rhs_count > 16 for reference in references
    )


def test_thousands_of_evenly_spaced_points_can_be_requested():
    contract = Contract(polynomial=True, only=("even-grid",), min_rows=2000, max_rows=3000)
    steps = [np.diff(reference.problem.t) for reference in generate_run(contract, 0, 10)]
    assert sum(np.allclose(step, step[0], atol=0) and step[0] > 0 for step in steps) >= 9


def test_a_solver_that_compiles_for_each_shape_can_ask_for_few():
    contract = Contract(skip=("many-shapes",), max_rows=300, max_cols=40, multi_rhs=True)
    problems = [reference.problem for reference in generate_run(contract, 0, 300)]
    shapes = {problem.shape for problem in problems}
    assert len(shapes) < 70
    assert {np.sign(m - n) for m, n in shapes if m + n > 20} == {-1, 0, 1}
    assert len({problem.b.shape[1:] for problem in problems}) == 2


def test_a_follow_up_never_mixes_dtypes():
    dtypes = ("float32", "float64")
    previous, fresh = (
        Problem.from_system(np.ones((2, 2), name), np.ones(2, name)) for name in dtypes
    )
    follow_ups = [
        draw_follow_up(RandomSource(str(seed)), previous, fresh, dtypes, Contract())
        for seed in range(99)
    ]
    assert {(A.dtype.char, b.dtype.char) for A, b in follow_ups} == {("f", "f"), ("d", "d")}


def test_a_ridge_run_often_has_a_matrix_whose_gram_matrix_overflows():
    references = list_references(Contract(ridge=True, max_rows=9, max_cols=4), 1500)
    problems = [reference.problem for reference in references]
    assert sum(problem.ridge > 0 and abs(problem.A).max() > 2.0**512 for problem in problems) >= 8
