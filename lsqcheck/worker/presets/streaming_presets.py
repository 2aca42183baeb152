"""Rolling, expanding and incremental fits."""

from __future__ import annotations

from typing import Any

from .preset import Documentation, Preset, Variant, WorkaroundCandidate, accept_flags


def fit_rolling_ols(
    A: Any, b: Any, window: int, weights: Any = None, **options: Any
) -> dict[str, Any]:
    from statsmodels.regression.rolling import RollingOLS, RollingWLS

    if weights is None:
        model = RollingOLS(b, A, window=window)
    else:
        model = RollingWLS(b, A, window=window, weights=weights)
    return {"x": model.fit(params_only=True, **options).params}


def fit_recursive_ls(A: Any, b: Any, **options: Any) -> dict[str, Any]:
    from statsmodels.regression.recursive_ls import RecursiveLS

    return {"x": RecursiveLS(b, A, **options).fit().recursive_coefficients.filtered.T}


def fit_polars_rolling(A: Any, b: Any, window: int, **options: Any) -> dict[str, Any]:
    import numpy as np
    import polars as pl
    from polars_ols import least_squares

    names = [f"x{index}" for index in range(A.shape[1])]
    frame = pl.DataFrame({**dict(zip(names, A.T.copy())), "y": b.copy()}).fill_nan(None)
    settings = least_squares.RollingKwargs(window_size=window, min_periods=len(names), **options)
    coefficients = least_squares.compute_rolling_least_squares(
        pl.col("y"), *map(pl.col, names), mode="coefficients", rolling_kwargs=settings
    )
    x = frame.select(coefficients.alias("x")).unnest("x").to_numpy()
    return {"x": np.array(x, float)}


def fit_pandas_rolling(A: Any, b: Any, window: int, **options: Any) -> dict[str, Any]:
    import pandas as pd

    t, y = pd.Series(A[:, 0]), pd.Series(b)
    slope = t.rolling(window).cov(y, **options) / t.rolling(window).var()
    intercept = y.rolling(window).mean() - slope * t.rolling(window).mean()
    return {"x": slope.to_numpy()[:, None], "intercept": intercept.to_numpy()}


def fit_scipy_qr_updates(A: Any, b: Any, window: int, **options: Any) -> dict[str, Any]:
    import numpy as np
    from scipy.linalg import qr, qr_delete, qr_insert, solve_triangular

    (m, n), x = A.shape, np.full(A.shape, np.nan)
    Q, R = qr(A[:window])
    for row in range(window - 1, m):
        if row >= window:
            Q, R = qr_insert(Q, R, A[row], window, "row")
            Q, R = qr_delete(Q, R, 0, 1, "row", **options)
        if window >= n and R.diagonal().all():
            rhs = Q[:, :n].T @ b[row - window + 1 : row + 1]
            x[row] = solve_triangular(R[:n], rhs, check_finite=False)
    return {"x": x}


_STATSMODELS_URL = "https://www.statsmodels.org/stable/generated/statsmodels.regression.{}.html"
# These solve the normal equations, and need more rows than columns in a window.
_NORMAL_EQUATIONS = {
    "rolling": True,
    "full_rank": True,
    "overdetermined": True,
    "accuracy": "squared",
}

PRESETS = {
    "statsmodels-rolling": Preset(
        fit_rolling_ols,
        "statsmodels.regression.rolling.RollingOLS",
        "statsmodels.regression.rolling",
        "statsmodels",
        Documentation(
            _STATSMODELS_URL.format("rolling.RollingOLS"),
            "It gives the least-squares fit of each window, and is tested against OLS.",
            "It updates the normal equations as rows enter and leave. The option reset recomputes "
            "them at an interval, for accuracy, and is off by default.",
        ),
        _NORMAL_EQUATIONS,
        variants=accept_flags("weights"),
        workarounds=(WorkaroundCandidate({"reset": 1}),),
    ),
    "statsmodels-recursive": Preset(
        fit_recursive_ls,
        "statsmodels.regression.recursive_ls.RecursiveLS",
        "statsmodels.regression.recursive_ls",
        "statsmodels",
        Documentation(
            _STATSMODELS_URL.format("recursive_ls.RecursiveLS"),
            "Recursive least squares, by a Kalman filter, is least squares on an expanding window.",
        ),
        {"expanding": True, "full_rank": True, "overdetermined": True, "accuracy": "squared"},
        cases=1_000,
    ),
    "polars-ols-rolling": Preset(
        fit_polars_rolling,
        "polars_ols.least_squares.compute_rolling_least_squares",
        "polars_ols",
        "polars-ols",
        Documentation(
            "https://github.com/azmyrajab/polars_ols",
            "It estimates least squares over a rolling window, by updating its state. Under "
            "null_policy='drop_window', it fits the rows of each window that have no null.",
        ),
        _NORMAL_EQUATIONS,
        variants={"missing": Variant({"null_policy": "drop_window"})},
    ),
    "pandas-rolling": Preset(
        fit_pandas_rolling,
        "pandas.api.typing.Rolling.cov",
        "pandas",
        "pandas",
        Documentation(
            "https://pandas.pydata.org/docs/reference/api/pandas.api.typing.Rolling.cov.html",
            "It gives the sample covariance of each window. Over the variance, that is the slope.",
            "Its user guide warns that these online algorithms lose accuracy where values differ "
            "greatly in size, also in windows that no longer hold the large values.",
        ),
        {**_NORMAL_EQUATIONS, "intercept": True, "max_cols": 1, "history_dependent": True},
    ),
    "scipy-qr-update": Preset(
        fit_scipy_qr_updates,
        "scipy.linalg.qr_delete",
        "scipy.linalg",
        "scipy",
        Documentation(
            "https://docs.scipy.org/doc/scipy/reference/generated/scipy.linalg.qr_delete.html",
            "It returns the QR factorisation of the matrix without the deleted rows. The errors of "
            "the given factors, which are relative to the whole matrix, carry over.",
        ),
        {
            "rolling": True,
            "full_rank": True,
            "tall": True,
            "history_dependent": True,
            "max_rows": 600,
        },
    ),
}
