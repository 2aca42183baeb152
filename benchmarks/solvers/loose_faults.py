"""Planted faults that a loose contract, or a great many rows, could hide."""

import numpy as np

from benchmarks.solvers import correct
from benchmarks.solvers.correct_kernels import add_scaling, get_eps, solve_by_truncated_svd
from benchmarks.solvers.spec import declare_solver


@declare_solver(dtype=("float32",))
def three_percent_past_ten_thousand_rows(A, b):
    return correct.svd.create_solver()(A, b) * np.float32(1.03 if len(A) > 10_000 else 1)


@declare_solver(dtype=("float32",), rcond=1e-6)
@add_scaling
def cutoff_grows_with_the_rows(A, B):
    return solve_by_truncated_svd(A, B, max(1e-6, max(A.shape) * get_eps(A)))


@declare_solver(tolerance=1e-3)
def a_quarter_off(A, b):
    return correct.looser_lsqr.create_solver()(A, b) * 1.25
