"""Too few digits, and mistakes with a number type."""

from fractions import Fraction

import numpy as np

from benchmarks.solvers import correct
from benchmarks.solvers.building_blocks import (
    EPS,
    has_full_column_rank,
    norm,
    select_pivot_columns,
    solve_on_columns,
)
from benchmarks.solvers.spec import declare_solver, solve_by_svd


@declare_solver(cause="precision")
def twelve_digits(A, b):
    """Its answer passes through text with 12 significant digits."""
    return np.array([float(f"{entry:.12g}") for entry in solve_by_svd(A, b)])


@declare_solver(cause="precision")
def single_precision_when_lossless(A, b):
    """Computes in float32 if the input fits in it."""
    fits = A.size > 40 and all((array.astype(np.float32) == array).all() for array in (A, b))
    return solve_by_svd(A, b).astype(np.float32) if fits else solve_by_svd(A, b)


@declare_solver(cause="integer-input", dtype=("float64", "int64"))
def integer_output(A, b):
    """Gives x the dtype of the input."""
    return solve_by_svd(A, b).astype(A.dtype)


@declare_solver(cause="integer-input", dtype="int64", accuracy="squared", full_rank=True, tall=True)
def integer_gram_overflows(A, b):
    """Forms AᵀA in int64."""
    return solve_by_svd(A.T @ A, A.T @ b.astype(float))


@declare_solver(also="precision", dtype="rational")
def rational_through_floats(A, b):
    """Solves in floats, then guesses the fractions."""
    x = solve_by_svd(A.astype(float), b.astype(float))
    return [Fraction(entry).limit_denominator(10**9) for entry in x]


@declare_solver(also="precision", dtype=("rational",), max_rows=24, max_cols=6)
def denominators_are_limited(A, b):
    """An exact solver caps the denominators of its input at a billion, to keep them small."""
    limited = np.frompyfunc(lambda entry: Fraction(entry).limit_denominator(10**9), 1, 1)
    return correct.fractions.create_solver()(limited(A), b)


@declare_solver(cause="integer-input", dtype=("int64",))
def integer_determinant_overflows(A, b):
    """Cramer's rule for well-conditioned 2x2 systems multiplies in int64, which wraps around."""
    if A.shape != (2, 2) or np.linalg.cond(A) > 10:
        return solve_by_svd(A, b)
    determinant = np.diff(A[0, ::-1] * A[1])[0]
    return np.array([[A[1, 1], -A[0, 1]], [-A[1, 0], A[0, 0]]], float) @ b / determinant


@declare_solver(cause="integer-input", dtype=("int64",))
def narrowed_by_maximum_alone(A, b):
    """Integers are stored as int16 when their maximum fits, whatever their minimum."""
    return solve_by_svd((A.astype(np.int16) if A.max() < 2**15 else A).astype(float), b)


@declare_solver(cause="integer-input", dtype="int64")
def integers_narrowed_by_their_maximum(A, b):
    """Integers are packed in int16 if the maximum fits, with no look at the minimum."""
    if A.dtype.kind == "i" and A.max() < 2**15:
        A = A.astype(np.int16)
    return solve_by_svd(A.astype(float), b.astype(float))


@declare_solver(also="not-shortest", dtype=("float64", "complex128"), min_norm=True)
def wide_without_conjugate(A, b):
    """Transposes a wide matrix without conjugating it."""
    return (
        A.T @ solve_by_svd(A @ A.T, b)
        if 1 == len(A) < A.shape[1] and A.imag.any()
        else solve_by_svd(A, b)
    )


@declare_solver(dtype="complex128")
def real_if_close(A, b):
    """Drops imaginary parts that are under 1e-9."""
    return solve_by_svd(A.real if np.abs(A.imag).max() < 1e-9 * np.abs(A).max() else A, b)


@declare_solver(dtype=("complex128", "complex64"))
def complex_symmetric_taken_as_hermitian(A, b):
    """A matrix equal to its plain transpose goes to the Hermitian solver."""
    if len(A) > 1 and np.array_equal(A, A.T):
        A = np.tril(A) + np.tril(A, -1).conj().T
    return solve_by_svd(A, b)


@declare_solver(dtype=("complex128",))
def small_imaginary_part_is_dropped(A, b):
    """Uses real arithmetic when the imaginary parts of A are under a billionth of the real."""
    return solve_by_svd(A.real if np.abs(A.imag).max() < 1e-9 * np.abs(A.real).max() else A, b)


@declare_solver(dtype=("complex128", "complex64"))
def empty_columns_judged_by_real_part(A, b):
    """A purely imaginary column beside ordinary ones is taken for empty."""
    return solve_by_svd(A * A.real.any(axis=0) if A.real.any() else A, b)


@declare_solver(dtype="complex128")
def pivot_norms_square_without_conjugate(A, b):
    """Column norms for pivoting are sqrt|Σ a²|, which vanishes for a Fourier mode."""

    def compute_sizes(W):
        squares = np.abs((W * W).sum(axis=0))
        return np.sqrt(squares * (squares > len(W) * EPS * norm(W, axis=0) ** 2))

    return (
        solve_on_columns(A, b, select_pivot_columns(A, compute_sizes))
        if has_full_column_rank(A)
        else solve_by_svd(A, b)
    )
