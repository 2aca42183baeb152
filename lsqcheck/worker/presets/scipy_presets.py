"""SciPy's solvers."""

from __future__ import annotations

from typing import Any

from .preset import (
    REAL_DTYPES,
    Documentation,
    Preset,
    Variant,
    WorkaroundCandidate,
    accept_flags,
    build_cutoff_workarounds,
)

_URL = "https://docs.scipy.org/doc/scipy/reference/generated/{}.html"
# With their default limits, of about n iterations, lsqr and lsmr fail on many well-posed problems.
_ITERATION_LIMIT = 500
_LARGE_ITERATION_LIMIT = 20_000


def call_lstsq(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import numpy as np
    import scipy.linalg

    b = b[..., None] if A.ndim > b.ndim > 1 else b  # A stack of vectors would be read as a matrix.
    x, rss, rank, singular_values = scipy.linalg.lstsq(A, b, **options)
    rss = None if np.isnan(rss).any() else rss  # Empty or NaN both mean "not computed".
    return {"x": x, "rss": rss, "rank": rank, "singular_values": singular_values}


def call_lsqr(A: Any, b: Any, ridge: float = 0, **options: Any) -> dict[str, Any]:
    from scipy.sparse.linalg import lsqr

    x, istop, _, residual_norm, *_ = lsqr(A, b, damp=ridge**0.5 if ridge else 0, **options)
    if istop in (3, 6, 7):
        raise NotImplementedError(f"lsqr reported that it did not converge: istop={istop}")
    return {"x": x, "rss": residual_norm * residual_norm}


def call_lsmr(A: Any, b: Any, ridge: float = 0, **options: Any) -> dict[str, Any]:
    from scipy.sparse.linalg import lsmr

    x, istop, _, residual_norm, *_ = lsmr(A, b, damp=ridge**0.5 if ridge else 0, **options)
    if istop in (3, 6, 7):
        raise NotImplementedError(f"lsmr reported that it did not converge: istop={istop}")
    return {"x": x, "rss": residual_norm * residual_norm}


def call_nnls(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import scipy.optimize

    x, residual_norm = scipy.optimize.nnls(A, b, **options)
    return {"x": x, "rss": residual_norm * residual_norm}


def call_lsq_linear(
    A: Any, b: Any, lower: Any = 0, upper: Any = float("inf"), **options: Any
) -> dict[str, Any]:
    import scipy.optimize

    result = scipy.optimize.lsq_linear(A, b, (lower, upper), **options)
    if not result.success:
        raise NotImplementedError(f"lsq_linear reported that it did not converge: {result.message}")
    return {"x": result.x, "rss": 2 * result.cost}


def call_linregress(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import scipy.stats

    if A.shape[1] != 1:
        raise NotImplementedError("linregress takes one regressor")
    line = scipy.stats.linregress(A[:, 0], b, **options)
    return {
        "x": [line.slope],
        "intercept": line.intercept,
        "standard_errors": [line.stderr],
        "intercept_standard_error": line.intercept_stderr,
        "p_values": [line.pvalue],
        "r_squared": line.rvalue**2,
    }


_LSTSQ = Preset(
    call_lstsq,
    "scipy.linalg.lstsq",
    "scipy.linalg",
    "scipy",
    Documentation(
        _URL.format("scipy.linalg.lstsq"),
        "It computes an x that minimises the 2-norm of b - Ax, with no condition on the rank of A.",
        "Singular values below cond times the largest count as zero. With cond=None the cutoff is "
        "eps for every size, which rounding error can exceed.",
    ),
    {**REAL_DTYPES, "multi_rhs": True, "non_finite": True},
    variants=accept_flags("batched"),
    workarounds=build_cutoff_workarounds("cond"),
)
_ITERATIVE_STATEMENT = (
    "It solves the least-squares problem, damped if asked, for a matrix of any shape and rank, to "
    "the relative tolerances atol = btol = 1e-6. istop reports a failure to converge."
)
_ITERATIVE_VARIANTS = {
    **accept_flags("ridge", "sparse", "operator"),
    # As documented, the damping then applies to x - x0, and the result is the solution nearest x0.
    "warm_start": Variant(contract={"min_norm": False}, excluded_flags=("ridge",)),
}
_LSQR = Preset(
    call_lsqr,
    "scipy.sparse.linalg.lsqr",
    "scipy.sparse.linalg",
    "scipy",
    Documentation(_URL.format("scipy.sparse.linalg.lsqr"), _ITERATIVE_STATEMENT),
    {**REAL_DTYPES, "min_norm": True, "tolerance": 1e-6},
    {"iter_lim": _ITERATION_LIMIT},
    {**_ITERATIVE_VARIANTS, "large": Variant({"iter_lim": _LARGE_ITERATION_LIMIT, "conlim": 0})},
    (WorkaroundCandidate({"atol": 1e-10, "btol": 1e-10}),),
)
_LSMR = _LSQR._replace(
    solve=call_lsmr,
    function_name="scipy.sparse.linalg.lsmr",
    documentation=Documentation(_URL.format("scipy.sparse.linalg.lsmr"), _ITERATIVE_STATEMENT),
    options={"maxiter": _ITERATION_LIMIT},
    variants={
        **_ITERATIVE_VARIANTS,
        "large": Variant({"maxiter": _LARGE_ITERATION_LIMIT, "conlim": 0}),
    },
)
_NNLS = Preset(
    call_nnls,
    "scipy.optimize.nnls",
    "scipy.optimize",
    "scipy",
    Documentation(
        _URL.format("scipy.optimize.nnls"),
        "It minimises the 2-norm of Ax - b subject to x >= 0, with no condition on the shape, the "
        "rank or the scale of A.",
        "It raises an error after maxiter iterations, which is 3n by default.",
    ),
    {**REAL_DTYPES, "nonnegative": True, "empty": True, "non_finite": True},
    workarounds=(WorkaroundCandidate({"maxiter": 10_000}),),
)
_BOUNDS = {**REAL_DTYPES, "bounds": True, "skip": "equal-bounds"}
_NONNEGATIVE = {"nonnegative": Variant(contract={"bounds": False})}
# It stops when the cost changes by tol = 1e-10, which leaves an error of sqrt(tol) in x.
_TRF = Preset(
    call_lsq_linear,
    "scipy.optimize.lsq_linear",
    "scipy.optimize",
    "scipy",
    Documentation(
        _URL.format("scipy.optimize.lsq_linear"),
        "It minimises the 2-norm of Ax - b within bounds, and a result that reports success is a "
        "global minimum. Each lower bound must be below its upper bound.",
        "It stops when the gradient is below tol = 1e-10, which is an absolute test, or when one "
        "iteration changes the cost by less than that fraction.",
    ),
    {**_BOUNDS, "tolerance": 1e-5},
    variants={**_NONNEGATIVE, **accept_flags("sparse", "operator")},
    workarounds=(WorkaroundCandidate({"tol": 1e-15}), WorkaroundCandidate({"method": "bvls"})),
)
# It stops when the gradient, as computed, is below tol = 1e-10.
_BVLS = _TRF._replace(
    contract={**_BOUNDS, "accuracy": "squared", "tolerance": 1e-10},
    options={"method": "bvls"},
    variants=_NONNEGATIVE,
    workarounds=(WorkaroundCandidate({"tol": 1e-300}),),
)
_LINREGRESS = Preset(
    call_linregress,
    "scipy.stats.linregress",
    "scipy.stats",
    "scipy",
    Documentation(
        _URL.format("scipy.stats.linregress"),
        "It returns the slope and the intercept of the least-squares line, with their standard "
        "errors, the correlation coefficient and the slope's p-value.",
    ),
    {**REAL_DTYPES, "intercept": True, "full_rank": True, "tall": True, "max_cols": 1},
)

PRESETS = {
    "scipy": _LSTSQ,
    "scipy-gelsd": _LSTSQ.with_options(lapack_driver="gelsd"),
    "scipy-gelsy": _LSTSQ.with_options(lapack_driver="gelsy"),
    "scipy-gelss": _LSTSQ.with_options(lapack_driver="gelss"),
    "scipy-batched": _LSTSQ.with_contract(batched=True),
    "scipy-lsqr": _LSQR,
    "scipy-lsqr-damp": _LSQR.with_contract(ridge=True),
    "scipy-lsqr-sparse": _LSQR.with_contract(sparse=True, operator=True),
    "scipy-lsmr": _LSMR,
    "scipy-lsmr-sparse": _LSMR.with_contract(sparse=True, operator=True),
    "scipy-nnls": _NNLS,
    "nnls": _NNLS,
    "scipy-lsq-linear": _TRF,
    "scipy-trf": _TRF,
    "scipy-bvls": _BVLS,
    "scipy-linregress": _LINREGRESS,
}
