"""Regression libraries, which report statistics beside the coefficients."""

from __future__ import annotations

from typing import Any

from .preset import REAL_DTYPES, Documentation, Preset, Variant, WorkaroundCandidate, accept_flags


def fit_statsmodels(
    A: Any,
    b: Any,
    weights: Any = None,
    error_covariance: Any = None,
    clusters: Any = None,
    add_constant: bool = False,
    hasconst: bool = False,
    missing: str = "none",
    covariance_type: str = "nonrobust",
    **options: Any,
) -> dict[str, Any]:
    import numpy as np
    from statsmodels.regression import linear_model

    X = np.column_stack([np.ones(len(A), A.dtype), A]) if add_constant else A
    if error_covariance is None:
        if weights is None:
            model = linear_model.OLS(b, X, missing=missing, hasconst=hasconst)
        else:
            model = linear_model.WLS(b, X, weights, missing=missing, hasconst=hasconst)
    else:
        model = linear_model.GLS(b, X, error_covariance, missing=missing, hasconst=hasconst)
    if clusters is None:
        fit = model.fit(cov_type=covariance_type, use_t=True, **options)
    else:
        labels = np.delete(clusters, getattr(model.data, "missing_row_idx", []))
        groups = np.unique(labels, return_inverse=True)[1]
        if not groups.any() or len(groups) <= X.shape[1]:
            raise NotImplementedError("the cluster covariance needs two clusters, and m > k")
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True, **options)
    first = 1 if add_constant else 0
    return {
        "x": fit.params[first:],
        "intercept": fit.params[0] if add_constant else None,
        "covariance": fit.cov_params()[first:, first:],
        "standard_errors": fit.bse[first:],
        "intercept_standard_error": fit.bse[0] if add_constant else None,
        "t_values": fit.tvalues[first:],
        "p_values": fit.pvalues[first:],
        "fitted_values": fit.fittedvalues,
        "residuals": fit.resid,
        "leverage": fit.get_influence().hat_matrix_diag if hasattr(fit, "get_influence") else None,
        "r_squared": fit.rsquared,
        "adjusted_r_squared": fit.rsquared_adj,
        "degrees_of_freedom": fit.df_resid,
        "rss": fit.ssr,
        "rank": model.rank,
        "singular_values": model.wexog_singular_values,
    }


def fit_pyfixest(
    A: Any,
    b: Any,
    weights: Any = None,
    clusters: Any = None,
    fixed_effects: Any = None,
    add_intercept: bool = False,
    covariance_type: str = "iid",
    **options: Any,
) -> dict[str, Any]:
    import numpy as np
    import pandas as pd
    import pyfixest

    names = [f"x{index}" for index in range(A.shape[1])]
    data = pd.DataFrame(A, columns=names).assign(y=b)
    data = data if weights is None else data.assign(weights=weights)
    data = data if clusters is None else data.assign(cluster=clusters)
    if fixed_effects is None:
        formula = ("y ~ " if add_intercept else "y ~ 0 + ") + " + ".join(names)
    else:
        factors = [f"f{index}" for index in range(fixed_effects.shape[1])]
        data[factors] = fixed_effects
        formula = f"y ~ {' + '.join(names)} | {' + '.join(factors)}"
        rows = data.dropna() if weights is None else data.dropna().query("weights > 0")
        indicators = pd.get_dummies(rows[factors], columns=factors, dtype=float)
        if np.linalg.matrix_rank(indicators) <= indicators.shape[1] - len(factors):
            raise NotImplementedError("pyfixest documents that it counts redundant fixed effects")
    try:
        model = pyfixest.feols(
            formula,
            data,
            vcov=covariance_type if clusters is None else {"CRV1": "cluster"},
            weights=None if weights is None else "weights",
            ssc=pyfixest.ssc(k_fixef="full"),
            fixef_rm="none",
            **options,
        )
    except ValueError as error:
        # It rejects these on purpose: no coefficient, or no covariance, is defined.
        if "All regressors are collinear" in str(error) or "at least two clusters" in str(error):
            raise NotImplementedError(error) from None
        raise
    coefficients, standard_errors = model.coef(), model.se()
    return {
        "x": coefficients.reindex(names, fill_value=0),  # It drops a collinear column.
        "intercept": coefficients.get("Intercept", 0) if add_intercept else None,
        "standard_errors": standard_errors.reindex(names),
        "intercept_standard_error": standard_errors.get("Intercept") if add_intercept else None,
        "t_values": model.tstat().reindex(names),
        "p_values": model.pvalue().reindex(names),
        "r_squared": model.fitstat.r2,
        "adjusted_r_squared": model.fitstat.adj_r2,
    }


def fit_polars_ols(A: Any, b: Any, weights: Any = None, **options: Any) -> dict[str, Any]:
    import polars as pl
    from polars_ols import least_squares

    names = [f"x{index}" for index in range(A.shape[1])]
    data = pl.DataFrame({**dict(zip(names, A.T.copy())), "y": b.copy()}, nan_to_null=True)
    if weights is None:
        sample_weights = None
    else:
        data, sample_weights = data.with_columns(weights=weights.copy()), pl.col("weights")
    expression = least_squares.compute_least_squares(
        pl.col("y"),
        *map(pl.col, names),
        sample_weights=sample_weights,
        add_intercept=True,
        mode="statistics",
        ols_kwargs=least_squares.OLSKwargs(**options),
    )
    statistics = data.select(expression).item()
    return {
        "x": statistics["coefficients"][:-1],
        "intercept": statistics["coefficients"][-1],
        "standard_errors": statistics["standard_errors"][:-1],
        "intercept_standard_error": statistics["standard_errors"][-1],
        "t_values": statistics["t_values"][:-1],
        "p_values": statistics["p_values"][:-1],
        "r_squared": statistics["r2"],
    }


# It multiplies by an explicit pseudoinverse, which includes the intercept in the minimised norm.
_PINV = Preset(
    fit_statsmodels,
    "statsmodels.api.OLS",
    "statsmodels.regression.linear_model",
    "statsmodels",
    Documentation(
        "https://www.statsmodels.org/stable/generated/"
        "statsmodels.regression.linear_model.OLS.fit.html",
        "It solves the least-squares problem by the Moore-Penrose pseudoinverse, or by QR, and "
        "reports the covariance of the coefficients with the statistics that follow from it.",
    ),
    {**REAL_DTYPES, "min_norm": True, "accuracy": "forward"},
    variants={
        "intercept": Variant({"add_constant": True, "hasconst": True}, {"min_norm": False}),
        "ones_column": Variant({"hasconst": True}),
        "missing": Variant({"missing": "drop"}),
        **accept_flags("weights", "gls"),
    },
    covariance_types=("HC0", "HC1", "HC2", "HC3", "cluster"),
)
_QR = _PINV._replace(
    contract={**REAL_DTYPES, "full_rank": True, "tall": True}, options={"method": "qr"}
)
_WLS_NAME = "statsmodels.api.WLS"
# Both solve the normal equations for their statistics, which need a residual degree of freedom.
_NORMAL_EQUATIONS = {
    **REAL_DTYPES,
    "intercept": True,
    "overdetermined": True,
    "accuracy": "squared",
}

PRESETS = {
    "statsmodels": _PINV,
    "statsmodels-pinv": _PINV.with_options(method="pinv"),
    "statsmodels-qr": _QR,
    "statsmodels-wls": _PINV.with_contract(weights=True)._replace(function_name=_WLS_NAME),
    "statsmodels-wls-qr": _QR.with_contract(weights=True)._replace(function_name=_WLS_NAME),
    "statsmodels-gls": _PINV.with_contract(gls=True)._replace(function_name="statsmodels.api.GLS"),
    "pyfixest": Preset(
        fit_pyfixest,
        "pyfixest.feols",
        "pyfixest",
        "pyfixest",
        Documentation(
            "https://github.com/py-econometrics/pyfixest",
            "It estimates a least-squares regression with any fixed effects, drops collinear "
            "regressors and rows with missing values, and reports the chosen covariance.",
            "A regressor is dropped by the test collin_tol = 1e-9, whatever the scale of the data.",
        ),
        _NORMAL_EQUATIONS,
        variants={
            # It removes the fixed effects by an iteration whose tolerance is 1e-8.
            "fixed_effects": Variant(contract={"intercept": False, "tolerance": 1e-8}),
            "intercept": Variant({"add_intercept": True}),
            "frequency_weights": Variant({"weights_type": "fweights"}),
            **accept_flags("weights", "missing"),
        },
        workarounds=(WorkaroundCandidate({"collin_tol": 1e-300}),),
        cases=1500,
        covariance_types=("HC1", "HC2", "HC3", "cluster"),
    ),
    "polars-ols": Preset(
        fit_polars_ols,
        "polars_ols.least_squares.compute_least_squares",
        "polars_ols",
        "polars-ols",
        Documentation(
            "https://github.com/azmyrajab/polars_ols",
            'It fits ordinary or weighted least squares. Under mode="statistics" it reports R² and '
            "each coefficient's standard error, t value and p-value.",
        ),
        {**_NORMAL_EQUATIONS, "full_rank": True, "weights": True},
        variants={
            "missing": Variant({"null_policy": "drop"}, excluded_flags=("weights",)),
            **accept_flags("weights"),
        },
    ),
}
