"""The statements of the paper, as exact properties of the oracle.

The paper is C. Stępniak's "A simple algebraic derivation of normal equations". A, b, x and P mean
what they mean there. The oracle supplies x, P, the rank and the null space; everything else is
plain arithmetic on Fractions. `lsqcheck theorem` prints the docstring of each statement.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from lsqcheck_oracle import Solution, solve
from lsqcheck_properties.generation.search import find_minimal_example
from lsqcheck_properties.model.dtypes import Array, cast_array
from lsqcheck_properties.strategies import Rank, problems

Oracle = Callable[..., Solution]


@dataclass(frozen=True)
class Instance:
    """A problem in Fractions, and an arbitrary vector c with an entry for each column."""

    A: Array
    b: Array
    c: Array


@st.composite
def instances(draw: st.DrawFn) -> Instance:
    """Draw small rational instances, about half of them rank-deficient."""
    rank: Rank = "deficient" if draw(st.booleans()) else "any"
    A, b = draw(problems(max_rows=7, max_cols=5, rank=rank, dtype="rational"))
    n = A.shape[1]
    c = draw(st.lists(st.integers(-9, 9), min_size=n, max_size=n))
    # A tiny c makes a non-solution that no floating-point test could tell from a solution.
    return Instance(A, b, _convert_to_fractions(c) / draw(st.sampled_from((1, 7, 10**30))))


Statement = Callable[[Instance, Oracle], bool]
STATEMENTS: list[Statement] = []


def _register_statement(holds: Statement) -> Statement:
    STATEMENTS.append(holds)
    return holds


def find_counterexample(
    holds: Statement, oracle: Oracle = solve, seed: int = 0, examples: int = 100
) -> Instance | None:
    """Return the simplest instance found on which the statement `holds` fails, or None."""
    return find_minimal_example(
        instances(), lambda instance: not holds(instance, oracle), str(seed), examples
    )


def _convert_to_fractions(entries: object) -> Array:
    return cast_array(np.array(entries), "rational")


def _is_equal(left: Array, right: Array | int) -> bool:
    return bool(np.all(left == right))


def _is_zero(array: Array) -> bool:
    return not np.count_nonzero(array)


def _compute_sum_of_squares(A: Array, b: Array, x: Array) -> Fraction:
    return Fraction((b - A @ x) @ (b - A @ x))


def _list_candidates(instance: Instance, exact: Solution) -> list[tuple[Array, bool]]:
    """Return vectors, each with whether it is a solution: x + c is one exactly when Ac = 0."""
    N = exact.null_space
    in_null_space = N @ instance.c[: N.shape[1]] if N.size else 0 * instance.c
    return [
        (exact.x, True),
        (exact.x + in_null_space, True),
        (exact.x + instance.c, _is_equal(instance.A @ instance.c, 0)),
    ]


@_register_statement
def check_theorem_1a(instance: Instance, oracle: Oracle) -> bool:
    """Theorem 1 (a): a least-squares solution exists."""
    A, b, exact = instance.A, instance.b, oracle(instance.A, instance.b)
    # If x is no solution, a short enough gradient step improves on it.
    descent_step = A.T @ (b - A @ exact.x) / (1 + (A * A).sum())
    candidates = (instance.c, exact.x + instance.c, exact.x + descent_step)
    min_rss = _compute_sum_of_squares(A, b, exact.x)
    return min_rss == exact.rss and all(
        min_rss <= _compute_sum_of_squares(A, b, x) for x in candidates
    )


@_register_statement
def check_theorem_1b(instance: Instance, oracle: Oracle) -> bool:
    """Theorem 1 (b): x is a least-squares solution if and only if AᵀAx = Aᵀb."""
    A, b, exact = instance.A, instance.b, oracle(instance.A, instance.b)
    return all(
        (_compute_sum_of_squares(A, b, x) == exact.rss)
        == _is_equal(A.T @ A @ x, A.T @ b)
        == is_solution
        for x, is_solution in _list_candidates(instance, exact)
    )


@_register_statement
def check_theorem_1c(instance: Instance, oracle: Oracle) -> bool:
    """Theorem 1 (c): AᵀAx = Aᵀb if and only if Ax = Pb."""
    A, b, exact = instance.A, instance.b, oracle(instance.A, instance.b)
    return all(
        _is_equal(A.T @ A @ x, A.T @ b) == _is_equal(A @ x, exact.projection) == is_solution
        for x, is_solution in _list_candidates(instance, exact)
    )


@_register_statement
def check_proof_identity(instance: Instance, oracle: Oracle) -> bool:
    """The proof's identity: ‖b - Ax‖² = ‖Pb - Ax‖² + bᵀ(I - P)b, for every x."""
    A, b, P = instance.A, instance.b, oracle(instance.A, instance.b).projector
    return bool(
        _compute_sum_of_squares(A, b, instance.c)
        == _compute_sum_of_squares(A, P @ b, instance.c) + b @ (b - P @ b)
    )


@_register_statement
def check_lemma_1(instance: Instance, oracle: Oracle) -> bool:
    """Lemma 1: for b in R(A), Ax = b if and only if AᵀAx = Aᵀb."""
    A, b = instance.A, instance.A @ instance.c[::-1]
    return all(
        _is_equal(A @ x, b) == _is_equal(A.T @ A @ x, A.T @ b) == is_solution
        for x, is_solution in _list_candidates(instance, oracle(A, b))
    )


@_register_statement
def check_remark_1(instance: Instance, oracle: Oracle) -> bool:
    """Remark 1: for b outside R(A), AᵀAx = Aᵀb has a solution although Ax = b has none."""
    A, b = (
        _convert_to_fractions([[1, 0], [0, 1], [1, 0]]),
        _convert_to_fractions([1, 0, -1]) * (instance.c[0] or 1),
    )
    exact = oracle(A, b)
    return (
        _is_equal(exact.x, 0) and _is_equal(A.T @ A @ exact.x, A.T @ b) and bool(exact.rss == b @ b)
    )


@_register_statement
def check_projector(instance: Instance, oracle: Oracle) -> bool:
    """P² = P = Pᵀ, and P projects onto R(A)."""
    exact = oracle(instance.A, instance.b)
    P = exact.projector
    onto_range = _is_equal(P @ instance.A, instance.A) and P.trace() == exact.rank
    return _is_equal(P @ P, P) and _is_equal(P, P.T) and bool(onto_range)


@_register_statement
def check_orthogonal_split(instance: Instance, oracle: Oracle) -> bool:
    """b splits into orthogonal parts, Pb in R(A) and b - Pb in N(Aᵀ)."""
    exact = oracle(instance.A, instance.b)
    fitted, residual = exact.projection, exact.residual
    in_range = _is_equal(fitted, instance.A @ exact.x) and _is_equal(
        fitted, exact.projector @ instance.b
    )
    return (
        in_range
        and _is_equal(fitted + residual, instance.b)
        and _is_equal(instance.A.T @ residual, 0)
    )


@_register_statement
def check_null_spaces(instance: Instance, oracle: Oracle) -> bool:
    """N(AᵀA) = N(A)."""
    A, gram = instance.A, instance.A.T @ instance.A
    matrix_solution, gram_solution = oracle(A, instance.b), oracle(gram, instance.c)
    dimension = A.shape[1] - matrix_solution.rank
    if not matrix_solution.null_space.shape[1] == gram_solution.null_space.shape[1] == dimension:
        return False
    return dimension == 0 or (
        _is_equal(gram @ matrix_solution.null_space, 0)
        and _is_equal(A @ gram_solution.null_space, 0)
        and oracle(matrix_solution.null_space, instance.c).rank == dimension
    )


@_register_statement
def check_minimum_norm(instance: Instance, oracle: Oracle) -> bool:
    """The oracle's x is the minimum-norm solution: it is orthogonal to N(A)."""
    exact = oracle(instance.A, instance.b)
    return _is_equal(exact.x @ exact.null_space, 0)


@_register_statement
def check_straight_line(instance: Instance, oracle: Oracle) -> bool:
    """Section 4: the closed form for the intercept and slope of a straight line."""
    z, y, n = instance.A[:, 0], instance.b, len(instance.b)
    exact = oracle(np.column_stack([z * 0 + 1, z]), y)
    determinant = n * (z @ z) - z.sum() ** 2
    if not determinant:
        return exact.rank == 1
    alpha = (n * (z @ y) - z.sum() * y.sum()) / determinant
    mu = y.sum() / n - alpha * z.sum() / n
    return exact.rank == 2 and list(exact.x) == [mu, alpha]


@_register_statement
def check_residual_orthogonality(instance: Instance, oracle: Oracle) -> bool:
    """Regression: the residual is orthogonal to Xc, for every c."""
    X, y = instance.A, instance.b
    return bool((X @ instance.c) @ (y - X @ oracle(X, y).x) == 0)


@_register_statement
def check_vanishing_gradient(instance: Instance, oracle: Oracle) -> bool:
    """Regression: the gradient of the sum of squares vanishes exactly at the solutions."""
    A, b = instance.A, instance.b
    steps = _convert_to_fractions(np.eye(A.shape[1], dtype=int))
    return all(  # A central difference is exact for a quadratic.
        all(
            _compute_sum_of_squares(A, b, x + h) == _compute_sum_of_squares(A, b, x - h)
            for h in steps
        )
        == is_solution
        for x, is_solution in _list_candidates(instance, oracle(A, b))
    )


# Theorem 1 for each form.


def _derive_weights(instance: Instance) -> Array:
    """Return non-negative weights from c, of which some may be zero but never all."""
    return np.asarray(
        np.resize(abs(instance.c), len(instance.b)) + (np.arange(len(instance.b)) == 0)
    )


def check_weights(instance: Instance, oracle: Oracle) -> bool:
    """Weights: x minimises Σ wᵢ rᵢ² if and only if AᵀWAx = AᵀWb, if and only if WAx = WAx*."""
    A, b, w = instance.A, instance.b, _derive_weights(instance)
    x_exact = oracle(A, b, weights=w).x
    min_rss = w @ (b - A @ x_exact) ** 2
    return all(
        w @ r**2 >= min_rss
        and (w @ r**2 == min_rss) == _is_zero(A.T @ (w * r)) == _is_zero(w * (A @ (x - x_exact)))
        for x in (x_exact, x_exact + instance.c)
        for r in [b - A @ x]
    )


def check_ridge(instance: Instance, oracle: Oracle) -> bool:
    """Ridge: x minimises ‖r‖² + λ‖x‖² if and only if (AᵀA + λI)x = Aᵀb."""
    A, b, ridge = instance.A, instance.b, abs(instance.c[0]) or 1
    x_exact = oracle(A, b, ridge=ridge).x
    costs = [(b - A @ x) @ (b - A @ x) + ridge * (x @ x) for x in (x_exact, x_exact + instance.c)]
    return (
        _is_zero(A.T @ (b - A @ x_exact) - ridge * x_exact)
        and (costs[0] < costs[1]) == instance.c.any()
    )


def check_intercept(instance: Instance, oracle: Oracle) -> bool:
    """Intercept: the residuals add up to 0, and x is the minimum-norm solution for centred data."""
    A, b, m = instance.A, instance.b, len(instance.b)
    exact, centred = oracle(A, b, intercept=True), oracle(A - A.sum(axis=0) / m, b - b.sum() / m)
    return bool((b - A @ exact.x - exact.intercept).sum() == 0) and _is_zero(exact.x - centred.x)


def check_bounds(instance: Instance, oracle: Oracle) -> bool:
    """Bounds: a feasible x is a minimiser if and only if Aᵀr pushes only against its bounds."""
    A, b = instance.A, instance.b
    lower, upper = np.sort([instance.c, instance.c[::-1] * 2], axis=0)
    x_exact = oracle(A, b, lower=lower, upper=upper).x
    min_rss = (b - A @ x_exact) @ (b - A @ x_exact)
    return _is_zero(x_exact - np.clip(x_exact, lower, upper)) and all(
        r @ r >= min_rss and (r @ r == min_rss) == _is_zero(np.clip(x + A.T @ r, lower, upper) - x)
        for x in (x_exact, lower, np.clip(x_exact + instance.c, lower, upper))
        for r in [b - A @ x]
    )


def check_nonnegative(instance: Instance, oracle: Oracle) -> bool:
    """Non-negativity: x >= 0, Aᵀr <= 0, and xᵀAᵀr = 0."""
    x = oracle(instance.A, instance.b, nonnegative=True).x
    gradient = instance.A.T @ (instance.b - instance.A @ x)
    return bool((x >= 0).all() and (gradient <= 0).all() and x @ gradient == 0)


def check_equality(instance: Instance, oracle: Oracle) -> bool:
    """Equality: Cx = d, and Aᵀr is a combination of the rows of C."""
    n = instance.A.shape[1]
    row = instance.c if instance.c.any() else instance.c + 1
    # Rows of the identity make x unique.
    A, b = (
        np.vstack([instance.A, np.eye(n, dtype=int)]),
        np.concatenate([instance.b, np.zeros(n, dtype=int)]),
    )
    x = oracle(A, b, C=row[None, :], d=[1]).x
    gradient = A.T @ (b - A @ x)
    return bool(row @ x == 1) and _is_zero(gradient * (row @ row) - row * (row @ gradient))


def check_polynomial(instance: Instance, oracle: Oracle) -> bool:
    """Polynomials (section 4, at any degree): Σ tᵢᵏ rᵢ = 0 for each power k."""
    t, degree = instance.A[:, 0], instance.A.shape[1] - 1
    x = oracle(t, instance.b, degree=degree).x
    r = instance.b - sum(x[k] * t**k for k in range(degree + 1))
    return all(t**k @ r == 0 for k in range(degree + 1))


FORM_STATEMENTS: list[Statement] = [
    check_weights,
    check_ridge,
    check_intercept,
    check_nonnegative,
    check_bounds,
    check_equality,
    check_polynomial,
]
