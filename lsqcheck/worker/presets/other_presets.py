"""The solvers of PyTorch, CuPy, JAX, mpmath and SymPy."""

from __future__ import annotations

from typing import Any

from .preset import (
    FLOAT_DTYPES,
    REAL_DTYPES,
    Documentation,
    Preset,
    accept_flags,
    build_cutoff_workarounds,
)


def call_torch_lstsq(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import torch

    # A tensor can have any strides but negative ones.
    A, b = (torch.from_numpy(M if min(M.strides) >= 0 else M.copy()) for M in (A, b))
    B = b if b.ndim == A.ndim else b[..., None]
    x, rss, rank, singular_values = torch.linalg.lstsq(A, B, **options)
    return {"x": x, "rss": rss, "rank": rank, "singular_values": singular_values}


def call_torch_lstsq_on_cuda(A: Any, b: Any, **options: Any) -> Any:
    import torch

    A, b = (torch.from_numpy(M.copy()).cuda() for M in (A, b))
    B = b if b.ndim == A.ndim else b[..., None]
    return torch.linalg.lstsq(A, B, **options).solution.cpu()


def call_cupy_lstsq(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import cupy

    x, rss, rank, singular_values = cupy.linalg.lstsq(cupy.asarray(A), cupy.asarray(b), **options)
    return {"x": x, "rss": rss, "rank": rank, "singular_values": singular_values}


def call_jax_lstsq(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import jax

    jax.config.update("jax_enable_x64", True)  # Otherwise float64 silently becomes float32.
    x, rss, rank, singular_values = jax.numpy.linalg.lstsq(A, b, **options)
    return {"x": x, "rss": rss, "rank": rank, "singular_values": singular_values}


def call_mpmath_qr_solve(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import mpmath

    A, b = mpmath.matrix(A.tolist()), mpmath.matrix(b.tolist())
    x, residual_norm = mpmath.qr_solve(A, b, **options)
    return {"x": x.tolist(), "rss": float(residual_norm**2)}


def call_sympy_least_squares(A: Any, b: Any, **options: Any) -> Any:
    import sympy

    return sympy.Matrix(A).solve_least_squares(sympy.Matrix(b), **options).tolist()


def call_sympy_pinv(A: Any, b: Any, **options: Any) -> Any:
    import sympy

    return (sympy.Matrix(A).pinv(**options) * sympy.Matrix(b)).tolist()


_MIN_NORM = {"multi_rhs": True, "min_norm": True}
_FULL_COLUMN_RANK = {"full_rank": True, "tall": True}
_TORCH_URL = "https://pytorch.org/docs/stable/generated/torch.linalg.lstsq.html"
_SYMPY_URL = "https://docs.sympy.org/latest/modules/matrices/matrices.html"

_TORCH = Preset(
    call_torch_lstsq,
    "torch.linalg.lstsq",
    "torch",
    "torch",
    Documentation(
        _TORCH_URL,
        "It solves the least-squares problem with the LAPACK driver that is named. Each driver but "
        "gels accepts any rank, with a cutoff of max(m, n) eps.",
    ),
    {**FLOAT_DTYPES, **_MIN_NORM, "empty": True},
    variants=accept_flags("batched"),
    workarounds=build_cutoff_workarounds("rcond"),
)
_TORCH_GELS = _TORCH.with_contract(min_norm=False, full_rank=True)._replace(workarounds=())

PRESETS = {
    "torch": _TORCH,
    "torch-batched": _TORCH.with_contract(batched=True),
    "torch-gels": _TORCH_GELS.with_options(driver="gels"),
    "torch-gelsy": _TORCH.with_options(driver="gelsy"),
    "torch-gelsd": _TORCH.with_options(driver="gelsd"),
    "torch-gelss": _TORCH.with_options(driver="gelss"),
    "torch-cuda": _TORCH._replace(
        solve=call_torch_lstsq_on_cuda,
        documentation=Documentation(
            _TORCH_URL, "On CUDA its only driver is gels, which assumes that A has full rank."
        ),
        contract={**FLOAT_DTYPES, "multi_rhs": True, "full_rank": True},
        workarounds=(),
    ),
    "cupy": Preset(
        call_cupy_lstsq,
        "cupy.linalg.lstsq",
        "cupy",
        "cupy-cuda13x",
        Documentation(
            "https://docs.cupy.dev/en/stable/reference/generated/cupy.linalg.lstsq.html",
            "For a matrix of any shape and rank, it returns an x that minimises the 2-norm of "
            "b - Ax. It applies the pseudoinverse's factors, which gives the minimum norm.",
        ),
        {**REAL_DTYPES, **_MIN_NORM},
        workarounds=build_cutoff_workarounds("rcond"),
    ),
    "jax": Preset(
        call_jax_lstsq,
        "jax.numpy.linalg.lstsq",
        "jax",
        "jax",
        Documentation(
            "https://docs.jax.dev/en/latest/_autosummary/jax.numpy.linalg.lstsq.html",
            "It implements numpy.linalg.lstsq, which returns the minimum-norm least-squares "
            "solution for a matrix of any shape and rank.",
        ),
        {**REAL_DTYPES, **_MIN_NORM, "skip": "many-shapes"},  # It compiles for each new shape.
        workarounds=build_cutoff_workarounds("rcond"),
        cases=4000,
    ),
    "mpmath": Preset(
        call_mpmath_qr_solve,
        "mpmath.qr_solve",
        "mpmath",
        "mpmath",
        Documentation(
            "https://mpmath.org/doc/current/matrices.html",
            "It solves a square or overdetermined system by Householder QR, and returns the norm "
            "of the residual.",
        ),
        # The size limits are for speed: pure Python takes minutes on one large problem.
        {**_FULL_COLUMN_RANK, "max_rows": 40, "max_cols": 12, "dtype": ("float64", "int64")},
        cases=4000,
    ),
    "sympy": Preset(
        call_sympy_least_squares,
        "sympy.Matrix.solve_least_squares",
        "sympy",
        "sympy",
        Documentation(
            _SYMPY_URL,
            "It returns the exact least-squares solution, by default from the Cholesky factor of "
            "the normal equations, which needs independent columns.",
        ),
        {**_FULL_COLUMN_RANK, "multi_rhs": True, "dtype": ("rational",)},
        cases=1500,
    ),
    "sympy-pinv": Preset(
        call_sympy_pinv,
        "sympy.Matrix.pinv",
        "sympy",
        "sympy",
        Documentation(
            _SYMPY_URL, "It returns the Moore-Penrose pseudoinverse, which exists for any matrix."
        ),
        {**_MIN_NORM, "dtype": ("rational",)},
        cases=1500,
    ),
}
