"""scikit-learn's linear models."""

from __future__ import annotations

from typing import Any

from .preset import REAL_DTYPES, Documentation, Preset, Variant, WorkaroundCandidate, accept_flags

_URL = "https://scikit-learn.org/stable/modules/generated/sklearn.linear_model.{}.html"


def fit_linear_regression(A: Any, b: Any, weights: Any = None, **options: Any) -> dict[str, Any]:
    from sklearn.linear_model import LinearRegression

    model = LinearRegression(**options).fit(A, b, sample_weight=weights)
    return {
        "x": model.coef_.T,
        "intercept": model.intercept_,
        "rank": getattr(model, "rank_", None),
        "singular_values": getattr(model, "singular_", None),
    }


def fit_ridge(A: Any, b: Any, ridge: float, weights: Any = None, **options: Any) -> dict[str, Any]:
    from sklearn.linear_model import Ridge

    model = Ridge(alpha=ridge, **options).fit(A, b, sample_weight=weights)
    return {"x": model.coef_.T, "intercept": model.intercept_}


def fit_ridge_cv(
    A: Any, b: Any, ridge: float, weights: Any = None, **options: Any
) -> dict[str, Any]:
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(alphas=[ridge], **options).fit(A, b, sample_weight=weights)
    return {"x": model.coef_.T, "intercept": model.intercept_}


_ANY_INPUT = {**REAL_DTYPES, "multi_rhs": True, "non_finite": True}
_REGRESSION = {"intercept": True, "weights": True}
_NO_INTERCEPT = {"fit_intercept": False}
_VARIANTS = {"intercept": Variant({"fit_intercept": True}), **accept_flags("weights")}

_LINEAR = Preset(
    fit_linear_regression,
    "sklearn.linear_model.LinearRegression",
    "sklearn.linear_model",
    "scikit-learn",
    Documentation(
        _URL.format("LinearRegression"),
        "It minimises the weighted residual sum of squares. Its tol = 1e-6 is the singular value "
        "cutoff for dense data, and LSQR's tolerance for sparse data.",
    ),
    {**_ANY_INPUT, "rcond": 1e-6},
    _NO_INTERCEPT,
    {
        **_VARIANTS,
        "nonnegative": Variant({"positive": True}, {"rcond": 0}, (), ("sparse",)),
        "sparse": Variant(
            {}, {"rcond": 0, "tolerance": 1e-6}, (WorkaroundCandidate({"tol": 1e-12}),)
        ),
    },
    (WorkaroundCandidate({"tol": 1e-5}, {"rcond": 1e-5}),),  # Above float32's rounding error.
)
_SVD = Preset(
    fit_ridge,
    "sklearn.linear_model.Ridge",
    "sklearn.linear_model",
    "scikit-learn",
    Documentation(
        _URL.format("Ridge"),
        "It minimises the weighted residual sum of squares plus alpha times the squared norm of "
        "the coefficients. It advises against alpha = 0, so that is not checked.",
    ),
    {**_ANY_INPUT, **_REGRESSION, "ridge": True, "skip": "zero-ridge"},
    {**_NO_INTERCEPT, "solver": "svd"},
    _VARIANTS,
)
# By default it solves the normal equations: by Cholesky, or by conjugate gradients if A is sparse.
_RIDGE = _SVD.with_contract(accuracy="squared")._replace(
    options=_NO_INTERCEPT,
    variants={**_VARIANTS, "sparse": Variant({}, {"tolerance": 1e-4}, ())},
    workarounds=(WorkaroundCandidate({"solver": "svd"}),),
)
# With one alpha to choose from, it is Ridge by an eigendecomposition of AᵀA or AAᵀ.
_RIDGE_CV = Preset(
    fit_ridge_cv,
    "sklearn.linear_model.RidgeCV",
    "sklearn.linear_model",
    "scikit-learn",
    Documentation(
        _URL.format("RidgeCV"),
        "It fits a ridge regression with the best of the given alphas, which must be positive.",
        "The default gcv_mode decomposes the Gram matrix, which squares the condition number.",
    ),
    {**_RIDGE.contract, "min_rows": 2},
    _NO_INTERCEPT,
    _VARIANTS,
    (WorkaroundCandidate({"gcv_mode": "svd"}),),
)

PRESETS = {
    "sklearn": _LINEAR,
    "scikit-learn": _LINEAR,
    "sklearn-linear": _LINEAR.with_contract(**_REGRESSION),
    "sklearn-positive": _LINEAR.with_contract(**_REGRESSION, nonnegative=True),
    "sklearn-sparse": _LINEAR.with_contract(**_REGRESSION, sparse=True),
    "sklearn-ridge": _RIDGE,
    "sklearn-ridge-cholesky": _RIDGE.with_options(solver="cholesky")._replace(variants=_VARIANTS),
    "sklearn-ridge-svd": _SVD,
    "sklearn-ridge-cv": _RIDGE_CV,
}
