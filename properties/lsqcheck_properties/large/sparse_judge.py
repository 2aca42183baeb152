"""The verdict on a user's large sparse problem, from what products with A can prove.

A large gradient Aᴴ(b - Ax) refutes backward stability, and a small one proves a small backward
error. The error of x also depends on the smallest singular value, which is not known.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from lsqcheck_oracle import with_default_floating_point
from lsqcheck_properties.checks.verdict import CheckResult, Verdict, select_worst_results
from lsqcheck_properties.large.judge import build_verdict, compute_tolerances
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import PRECISIONS, Array, Dtype, as_columns
from lsqcheck_properties.model.reference import get_undecided_threshold
from lsqcheck_properties.model.spectrum import normalize_array

# The exact oracle needs A as a dense array, which is too expensive above this size.
MAX_DENSIFIED_ENTRIES = 20_000_000


def is_large_sparse(A: Any) -> bool:
    """Return True for a SciPy sparse matrix that is too large to convert to a dense array."""
    return bool(scipy.sparse.issparse(A) and math.prod(A.shape) > MAX_DENSIFIED_ENTRIES)


@with_default_floating_point
def judge_large_sparse(
    A: Any, b: Any, x: Any, contract: Contract, dtype: Dtype, form_names: Sequence[str] = ()
) -> Verdict:
    """Return a verdict that fails x, or is undecided with a message that says what was proved.

    Raises ValueError for invalid data, and for any form or keyword that needs the exact solution.
    """
    unsupported = [*form_names]
    if dtype == "rational":
        unsupported.append("dtype='rational'")
    unsupported += [name for name in ("scale_invariant", "min_digits") if getattr(contract, name)]
    m, n = A.shape
    if unsupported:
        raise ValueError(
            f"A is sparse and {m:,}x{n:,}, and {unsupported[0]} can be judged only up to "
            f"{MAX_DENSIFIED_ENTRIES:,} entries"
        )
    A, b, x = scipy.sparse.csr_array(A, copy=True), np.asarray(b), np.asarray(x)
    A.sum_duplicates()
    if b.ndim not in (1, 2) or len(b) != m or not b.size:
        raise ValueError(f"b must have {m} rows, like A, but b.shape is {b.shape}")
    for name, values in (("A", A.data), ("b", b)):
        if values.dtype.kind not in "biufc" or not np.isfinite(values).all():
            raise ValueError(f"{name} has an entry that is not a finite number")
    B = as_columns(b)
    if x.dtype.kind not in "iufc" or x.ndim not in (1, 2) or as_columns(x).shape != (n, len(B.T)):
        message = f"x must be numbers of shape {(n, *b.shape[1:])}, but has shape {x.shape}"
        return build_verdict([], ["bad-shape"], message)
    if not np.isfinite(x).all():
        return build_verdict([], ["non-finite"], "")

    worst = select_worst_results(
        result._replace(rhs_index=j)
        for j, x_column in enumerate(as_columns(x).T)
        for result in _check_residual(A, B[:, j], x_column, contract, PRECISIONS[dtype].eps)
    )
    message = ""
    if worst["normal-equations"].status != "fail":
        backward_error = worst["backward-error"]
        conclusion = "its residual does not prove a small backward error"
        if backward_error.status == "pass":
            conclusion = f"its backward error is proved to be at most {backward_error.defect:.1e}"
        message = (
            f"{conclusion}, and the exact solution of a sparse A is computed only up to "
            f"{MAX_DENSIFIED_ENTRIES:,} entries."
        )
    return build_verdict(list(worst.values()), [], message)


@np.errstate(under="ignore")
def _check_residual(
    A: Any, b: Array, x: Array, contract: Contract, eps: float
) -> list[CheckResult]:
    """Return the checks of the gradient and of the backward error, for one right-hand side."""
    if not A.count_nonzero() or not (x.any() or b.any()):  # The gradient is exactly zero.
        return [CheckResult("normal-equations", "undecided"), CheckResult("backward-error", "pass")]
    (entries, A_exponent), (b, b_exponent), (x, x_exponent) = map(normalize_array, (A.data, b, x))
    A = scipy.sparse.csr_array((entries, A.indices, A.indptr), A.shape)
    # Restore the ratio of Ax to b by scaling the smaller down, so that nothing overflows.
    shift = A_exponent + x_exponent - b_exponent if x.any() and b.any() else 0
    x, b = x * 2.0 ** min(shift, 0), b * 2.0 ** min(-shift, 0)

    magnitudes = abs(A)
    max_norm = math.sqrt(magnitudes.sum(axis=0).max() * magnitudes.sum(axis=1).max())
    min_norm = math.sqrt(magnitudes.power(2).sum(axis=0).max())
    nonzero_count = int(max(np.diff(A.indptr).max(), np.bincount(A.indices).max()))
    delta, tau = compute_tolerances(contract, eps, nonzero_count, A.shape[1], math.inf)
    limit = delta + 4 * math.sqrt(A.shape[1]) * tau  # It may drop singular values under tau.
    residual = b - A @ x
    x_norm, b_norm, residual_norm, gradient_norm = (
        float(np.linalg.norm(vector)) for vector in (x, b, residual, A.conj().T @ residual)
    )
    size = max_norm * x_norm + b_norm
    residual_error = (nonzero_count + 4) * PRECISIONS["float64"].eps * size
    gradient_error = 2 * residual_error * max_norm

    gradient = max(gradient_norm - gradient_error, 0) / (max_norm * size)
    is_refuted = contract.accuracy == "stable" and gradient > limit
    # x solves a nearby consistent system, and exactly minimizes for A - r rᴴA / ‖r‖² (Stewart).
    bound = (residual_norm + residual_error) / (min_norm * x_norm + b_norm)
    if residual_norm > residual_error:
        divisor = min_norm * (residual_norm - residual_error)
        bound = min(bound, (gradient_norm + gradient_error) / divisor)
    is_stable = bound <= limit <= get_undecided_threshold(delta)
    return [
        CheckResult("normal-equations", "fail" if is_refuted else "undecided", gradient, limit),
        CheckResult("backward-error", "pass" if is_stable else "undecided", bound, limit),
    ]
