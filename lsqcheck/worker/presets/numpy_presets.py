"""NumPy's solvers."""

from __future__ import annotations

from typing import Any

from .preset import (
    REAL_DTYPES,
    Documentation,
    Preset,
    WorkaroundCandidate,
    accept_flags,
    build_cutoff_workarounds,
)

_URL = "https://numpy.org/doc/stable/reference/generated/{}.html"


def solve_normal_equations(A: Any, b: Any) -> Any:
    import numpy as np

    return np.linalg.solve(A.conj().T @ A, A.conj().T @ b)


def call_lstsq(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    import numpy as np

    x, rss, rank, singular_values = np.linalg.lstsq(A, b, **options)
    return {"x": x, "rss": rss, "rank": rank, "singular_values": singular_values}


def call_pinv(A: Any, b: Any, **options: Any) -> Any:
    import numpy as np

    return np.linalg.pinv(A, **options) @ (b if b.ndim == A.ndim else b[..., None])


def call_polyfit(t: Any, b: Any, degree: int, weights: Any = None, **options: Any) -> Any:
    import numpy as np

    w = None if weights is None else np.sqrt(weights)  # w multiplies the residual, not its square.
    return np.polyfit(t, b, degree, w=w, **options)[::-1]


def call_polynomial_fit(t: Any, b: Any, degree: int, weights: Any = None, **options: Any) -> Any:
    import numpy as np

    w = None if weights is None else np.sqrt(weights)
    x = np.polynomial.Polynomial.fit(t, b, degree, w=w, **options).convert().coef
    return np.pad(x, (0, degree + 1 - len(x)))  # `convert` drops trailing zeros.


_MIN_NORM = {**REAL_DTYPES, "multi_rhs": True, "min_norm": True, "empty": True}
_POLYNOMIAL = {**REAL_DTYPES, "polynomial": True, "weights": True}

PRESETS = {
    "textbook": Preset(
        solve_normal_equations,
        "numpy.linalg.solve(A.T @ A, A.T @ b)",
        "numpy",
        "numpy",
        Documentation(
            _URL.format("numpy.linalg.solve"),
            "This is lsqcheck's own example of a faulty solver. numpy.linalg.solve requires a "
            "nonsingular matrix, so its failures are no fault of NumPy's.",
        ),
        {},
    ),
    "numpy": Preset(
        call_lstsq,
        "numpy.linalg.lstsq",
        "numpy",
        "numpy",
        Documentation(
            _URL.format("numpy.linalg.lstsq"),
            "For a matrix of any shape and rank, it returns the least-squares solution of minimum "
            "norm. Singular values below max(M, N) eps times the largest count as zero.",
        ),
        _MIN_NORM,
        workarounds=build_cutoff_workarounds("rcond"),
    ),
    # Multiplying by an explicit inverse is never backward stable, and nobody claims that it is.
    "numpy-pinv": Preset(
        call_pinv,
        "numpy.linalg.pinv(A) @ b",
        "numpy",
        "numpy",
        Documentation(
            _URL.format("numpy.linalg.pinv"),
            "It computes the Moore-Penrose pseudoinverse, whose product with b solves the "
            "least-squares problem.",
            "The default rcond is 1e-15 for every size and dtype, which rounding error can exceed.",
        ),
        {**_MIN_NORM, "accuracy": "forward", "non_finite": True},
        variants=accept_flags("batched"),
        workarounds=build_cutoff_workarounds("rcond"),
    ),
    # It scales the columns to unit norm before it solves.
    "numpy-polyfit": Preset(
        call_polyfit,
        "numpy.polyfit",
        "numpy",
        "numpy",
        Documentation(
            _URL.format("numpy.polyfit"),
            "It returns the coefficients that minimise the weighted squared error, and issues a "
            "RankWarning if the fit is ill-conditioned.",
        ),
        {**_POLYNOMIAL, "multi_rhs": True, "scale_invariant": True},
        variants=accept_flags("weights"),
        workarounds=build_cutoff_workarounds("rcond"),
    ),
    # It solves for t mapped to [-1, 1], and the conversion to powers of t is only forward stable.
    "numpy-polynomial": Preset(
        call_polynomial_fit,
        "numpy.polynomial.Polynomial.fit",
        "numpy",
        "numpy",
        Documentation(
            _URL.format("numpy.polynomial.polynomial.Polynomial.fit"),
            "It returns the weighted least-squares fit. For a rank-deficient problem it issues a "
            "RankWarning, so only problems of full rank are checked.",
            "The default domain covers every point, even one whose weight is zero.",
        ),
        {**_POLYNOMIAL, "accuracy": "forward", "full_rank": True, "tall": True},
        variants=accept_flags("weights"),
        workarounds=(WorkaroundCandidate({"domain": []}), *build_cutoff_workarounds("rcond")),
    ),
}
