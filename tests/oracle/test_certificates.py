"""Each certificate refuses what is false, and each bound holds where it is nearly attained."""

import math
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq, fmpz

from lsqcheck_oracle import certificates, solve
from lsqcheck_oracle.arithmetic.input_matrix import InputMatrix
from lsqcheck_oracle.arithmetic.rational import DiagonalMatrix, RationalMatrix, log2
from lsqcheck_oracle.candidates import elimination, refinement
from lsqcheck_oracle.certificates import (
    PRIME,
    EchelonForm,
    EigenvalueLowerBound,
    Enclosure,
    bound_eigenvalues,
)
from lsqcheck_oracle.gram.limbs import LimbMatrix, ScaledLimbMatrix
from lsqcheck_oracle.gram.matrix import ExplicitGram, GramMatrix, ImplicitGram
from lsqcheck_oracle.gram.products import BlockedMatrix
from tests.oracle.matrices import build_matrix, make_rng
from tests.oracle.naive import compute_pseudoinverse, to_fractions, unscale_matrix


def build_rational(rows, scale=1):
    return RationalMatrix(np.array(rows, dtype=object), fmpq(scale))


def build_equilibrated_grams(T, weight=1):
    """Return the implicit and the explicit form of the Gram matrix weight × TᵀT."""
    T, W = (
        InputMatrix(np.array(T, float)),
        DiagonalMatrix.from_factors([3] * len(T), fmpq(weight) / 3),
    )
    G = (T.to_rational().T @ T.to_rational()).scale_by(fmpq(weight))
    return ImplicitGram(BlockedMatrix(T), W), ExplicitGram.from_matrix(G)


def compute_preconditioner(gram):
    size = len(gram.scaling.factors)
    H = unscale_matrix(gram @ build_rational(np.eye(size, dtype=int).tolist())).astype(float)
    return np.linalg.inv(np.linalg.cholesky(H)).T


@pytest.mark.parametrize("entry", [1.0, 3e-9, 7e40])
@pytest.mark.parametrize("weight", [1, fmpq(1, 1000), 10**9])
@pytest.mark.parametrize(
    ("square", "passes"), [(0.48, False), (0.52, True), (1.48, True), (1.52, False)]
)
def test_the_eigenvalue_bound_of_one_column_is_true_and_near(entry, weight, square, passes):
    for gram in build_equilibrated_grams([[entry], [entry]], weight):
        bound = bound_eigenvalues(gram, compute_preconditioner(gram) * math.sqrt(square))
        assert bool(bound) == passes
        if bound:
            expected = (
                math.log2(2 * entry**2) + log2(fmpq(weight)) - 2 * bound.scaling.get_log2_range()[0]
            )
            assert bound.log2_min_eigenvalue == pytest.approx(expected - math.log2(2 * square))


def test_an_eigenvalue_bound_counts_the_basis_changes():
    gram = build_equilibrated_grams([[5.0]])[1]
    expected = bound_eigenvalues(gram, compute_preconditioner(gram)).log2_min_eigenvalue
    for factor in (3.0, 2.0**30):
        gram = gram.change_basis(LimbMatrix.from_rounded_floats(np.array([[factor]])))
        assert bound_eigenvalues(
            gram, compute_preconditioner(gram)
        ).log2_min_eigenvalue == pytest.approx(expected)


@pytest.mark.parametrize("X", [[[np.nan]], [[np.inf]], [[0.0]]], ids=str)
def test_no_eigenvalue_bound_from_a_non_finite_or_zero_preconditioner(X):
    assert not any(bound_eigenvalues(gram, np.array(X)) for gram in build_equilibrated_grams([[1]]))


def test_rounding_errors_that_look_like_rank_give_no_eigenvalue_bound():
    """T is singular, and X magnifies what rounding leaves of Tv until it has unit length."""
    rng, attempt_counts = make_rng(), [0, 0, 0]
    for _ in range(20):
        T = rng.integers(1, 2**40, (3, 2)) @ [[1, 0, 3], [0, 1, 5]]
        for index, gram in enumerate(build_equilibrated_grams(T)):
            v = (
                np.array([[3], [5], [-1]])
                * unscale_matrix(gram.scaling @ build_rational([[1]] * 3))
                / 7
            ).astype(float)
            v *= rng.random() / np.abs(v).max()
            if (magnitude := (v.T @ (gram.floats @ v)).item()) > 0:
                attempt_counts[index] += 1
                assert bound_eigenvalues(gram, v / math.sqrt(magnitude)) is None
            if index == 0 and (magnitude := np.linalg.norm(next(gram.iterate_weighted_rows()) @ v)):
                attempt_counts[2] += 1
                assert bound_eigenvalues(gram, v / magnitude) is None
    assert min(attempt_counts) > 2


@pytest.mark.parametrize("rows", [2, 3000])
def test_the_floats_of_a_gram_matrix_are_within_their_stated_error(rows):
    """Each small square is lost beside the first, or all are rounded alike."""
    T = np.full((rows, 2), 0.1)
    T[0, 0] = 0.1 * 2**27
    for gram in build_equilibrated_grams(T, fmpq(1, 7)):
        H = unscale_matrix(gram @ build_rational([[1, 0], [0, 1]]))
        error = np.linalg.norm((H - to_fractions(gram.floats)).astype(float))
        assert 0 < error < 2.0**-51 * gram.float_error < 1e-11 * float(H.trace())


@pytest.mark.parametrize(
    ("M", "pivots", "rows", "is_true"),
    [
        ([[1, 2, 0], [2, 4, 1]], [0, 2], [[1, 2, 0], [0, 0, 1]], True),
        ([[PRIME, 0], [0, 1]], [0, 1], [[1, 0], [0, 1]], True),
        ([[1, 2, 0], [2, 4, 1]], [0], [[1, 2, 0]], False),
        ([[1, 1], [2, 2]], [0, 1], [[1, 0], [0, 1]], False),
        ([[1, 1], [2, 2]], [1], [[1, 1]], False),
        ([[1, 1], [2, 2]], [-1], [[1, 1]], False),
        ([[1, 0, 0], [0, 0, 1]], [-1, 0], [[0, 0, 1], [1, 0, 0]], False),
        ([[1, 0], [0, 1]], [1, 0], [[0, 1], [1, 0]], False),
    ],
)
def test_echelon_forms(M, pivots, rows, is_true):
    assert (
        certificates.is_echelon_form(build_rational(M), EchelonForm(pivots, build_rational(rows)))
        == is_true
    )


@pytest.mark.parametrize(
    ("B", "is_true"),
    [
        ([[-1, 0], [0, -1], [1, 0], [0, 1]], True),
        ([[-1, -1], [0, 0], [1, 1], [0, 0]], False),
        ([[-1, 0], [0, 0], [1, 0], [0, 0]], False),
        ([[-1, 0], [0, 1], [1, 0], [0, 1]], False),
        ([[1, 0], [0, -1], [1, 0], [0, 1]], False),
        ([[-1], [0], [1], [0]], False),
    ],
)
def test_null_vectors(B, is_true, monkeypatch):
    monkeypatch.setattr(certificates, "_NULL_VECTOR_BATCH_SIZE", 1)
    monkeypatch.setattr("lsqcheck_oracle.gram.products._BLOCK_ENTRIES", 0)
    monkeypatch.setattr("lsqcheck_oracle.gram.products._MIN_BLOCK_ROWS", 1)
    for gram in build_equilibrated_grams([[1, 0, 1, 0], [0, 1, 0, 1]]):
        assert bool(certificates.certify_null_vectors(gram, [0, 1], np.array(B, float))) == is_true


@pytest.mark.parametrize(("last", "is_spanned"), [(9, True), (10, False), (9 + PRIME, False)])
def test_the_randomized_span_certificate(last, is_spanned):
    H = ExplicitGram.from_matrix(build_rational([[1, 3], [3, last]]))
    assert (
        certificates.verify_span_randomized(H, [0], elimination.build_modular_solver(H, [0]))
        == is_spanned
    )


def test_the_random_primes_are_two_long_and_fresh():
    primes = [*certificates._draw_random_primes(), *certificates._draw_random_primes()]
    assert len(set(primes)) == 4
    assert all(p.bit_length() == 62 and fmpz(p).is_prime() for p in primes)
    assert fmpz(PRIME).is_prime()
    assert PRIME < 2**22


def compute_log2_norm(vector, weights=1):
    square = (weights * vector[:, 0] ** 2).sum()
    return log2(fmpq(square.numerator, square.denominator)) / 2


@pytest.mark.parametrize(
    "name",
    [
        "normal",
        "repeated_column",
        "low_rank",
        "huge",
        "minute",
        "scaled_columns",
        "ill_conditioned",
    ],
)
@pytest.mark.parametrize("shape", [(6, 4), (4, 5)], ids=str)
@pytest.mark.parametrize("weight", [None, 2.0**90, 2.0**-90])
def test_the_bounds_hold_for_inaccurate_candidates(
    name, shape, weight, large_code_paths, monkeypatch
):
    original = refinement.refine_solution

    def refine_inaccurately(*arguments):
        y = original(*arguments)
        return RationalMatrix(
            y.array * (2**30 + np.arange(len(y.array), dtype=object)[:, None] ** 2 + 1),
            y.scale / 2**30,
        )

    monkeypatch.setattr(refinement, "refine_solution", refine_inaccurately)
    A, b = build_matrix(name, *shape), np.arange(shape[0])[:, None] ** 2
    problem = solve(A, b, weights=weight and np.full(shape[0], weight))._equations
    A, x = to_fractions(A), build_rational([[k * k - 2] for k in range(shape[1])])
    inverse = compute_pseudoinverse(A)
    for actual, expected in [
        (problem.enclose_solution(0, 64), inverse @ b),
        (problem.project_onto_row_space(x, 64), inverse @ (A @ x.array)),
    ]:
        error = unscale_matrix(actual.center) - expected
        assert compute_log2_norm(error) <= actual.log2_radius
        assert compute_log2_norm(A @ error, Fraction(weight or 1)) <= actual.log2_image_radius


@pytest.mark.parametrize(("rounding_error", "passes"), [(0.485, True), (0.495, False)])
def test_the_eigenvalue_bound_leaves_room_for_the_worst_rounding(rounding_error, passes):
    """XᵀHX is I, so only the allowance for rounding decides."""
    a = round(math.sqrt(rounding_error * 2**48))
    explicit = ExplicitGram(
        LimbMatrix.from_integers(np.array([[a * a, 0], [0, 1]], object)),
        DiagonalMatrix.from_factors([1, 1]),
        fmpq(1),
    )
    assert bool(bound_eigenvalues(explicit, np.diag(explicit.floats.diagonal() ** -0.5))) == passes
    tiny = 36 * 2.0**-51 / rounding_error
    implicit = ImplicitGram(BlockedMatrix(InputMatrix(np.array([[1, 1], [0, tiny]]))), None)
    assert (
        bool(bound_eigenvalues(implicit, np.array([[1, -1 / tiny], [0, 1 / tiny]]) / 2**20))
        == passes
    )


@pytest.mark.parametrize("exponent", [-40, 40])
def test_each_bound_is_what_its_derivation_gives(exponent):
    unit, V, x = fmpq(2) ** exponent, build_rational([[3], [0]]), build_rational([[1], [0]])
    uneven = DiagonalMatrix.from_factors([1, 2**7], unit)
    G, bound = (
        GramMatrix.from_matrix(build_rational([[2, 0], [0, 0]])),
        EigenvalueLowerBound(1, uneven, -10, 0),
    )
    log2_norm = x.bound_log2_norm()
    assert 0 <= log2_norm <= 1.5
    actual = certificates.enclose_solution(G, bound, V, x)
    log2_scaled_norm = (uneven.invert() @ x).bound_log2_norm()
    assert actual[1:] == pytest.approx((log2_scaled_norm + 10 - exponent, log2_scaled_norm + 5))
    log2_error = certificates.bound_least_squares_error(G, bound, V, uneven, x)
    assert log2_error == pytest.approx(log2_norm + 1 + 15 - 3 * exponent)
    unweighted = certificates.bound_least_squares_error(G, bound, V, None, x)
    assert unweighted == pytest.approx(log2_norm + 1 + 15 - 3 * exponent)
    N = ScaledLimbMatrix(LimbMatrix.from_integers(np.eye(2, dtype=object)), uneven, uneven)
    assert certificates.enclose_row_space_component(N, x).log2_radius == pytest.approx(log2_norm)
    assert Enclosure(V, 3, 9).compose_projection(Enclosure(x, 5, 7)) == (x, 6, 10)


def test_null_vectors_of_several_limbs_are_checked_whole():
    for gram in build_equilibrated_grams([[1, 0, 1, 0], [0, 1, 0, 1]]):
        multiplier = 2**30 + 1
        candidate = np.array(
            [[-multiplier, -1], [-1, -multiplier], [multiplier, 1], [1, multiplier]], float
        )
        assert certificates.certify_null_vectors(gram, [0, 1], candidate) is None
        assert not gram.annihilates(
            LimbMatrix.from_rounded_floats(np.array([[1.0], [0], [0], [0]]))
        )


def test_a_product_is_cached_for_its_own_matrix_only():
    V, grams = (
        build_rational([[1]]),
        [GramMatrix.from_matrix(build_rational([[k]])) for k in (2, 3)],
    )
    assert [unscale_matrix(G @ V).item() for G in grams * 2] == [2, 3, 2, 3]


def test_residues_keep_a_dependence_among_long_entries():
    T = make_rng().integers(2**48, 2**49, (3000, 2)) @ [[1, 0, 3], [0, 1, 5]]
    assert [gram.reduce_modulo(PRIME).rank() for gram in build_equilibrated_grams(T)] == [2, 2]
    digits = LimbMatrix.from_integers(T.astype(object) << 500).reduce_modulo(PRIME).digits
    assert np.abs(digits).max() <= 2**21
