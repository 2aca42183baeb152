"""Regression statistics against textbook formulas in Fractions, published values, and R."""

import math
import re
import shutil
import subprocess
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lsqcheck_oracle import (
    COVARIANCE_TYPES,
    EstimatedStatistics,
    build_indicator_matrix,
    compute_p_values,
    confirm,
    solve,
)
from lsqcheck_oracle.forms import arguments
from lsqcheck_oracle.regression import certified
from tests.oracle.matrices import build_matrix, make_rng
from tests.oracle.naive import compute_pseudoinverse, to_fractions

OUTPUTS = [
    *("covariance", "standard_errors", "t_values", "p_values", "fitted_values", "residuals"),
    *("leverage", "r_squared", "adjusted_r_squared", "degrees_of_freedom"),
]
CLUSTERS = np.array([3, 3, 7, 1, 1, 1, 7, 9, 3])
WEIGHTS = np.array([1, 3, 2, 0, 1, 5, 1, 2, 4])
ULP = 2.0**-52


def build_regression():
    return build_matrix("normal", 9, 2), make_rng("response").standard_normal(9)


def get_inference_keywords(covariance_type, clusters=CLUSTERS):
    if covariance_type == "cluster":
        return {"clusters": clusters}
    return {"covariance_type": covariance_type}


def assert_close(actual, expected, rtol=4 * ULP, atol=0):
    expected = np.asarray(expected).astype(np.asarray(actual).dtype)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, strict=True)


def compute_naive_covariance(X, y, w, covariance_type, clusters):
    """Return the covariance and the leverages of a full-rank fit with positive weights."""
    (m, k), inverse = X.shape, compute_pseudoinverse(X.T * w @ X)
    r = y - X @ (inverse @ (X.T * w @ y))
    leverage = w * (X @ inverse * X).sum(axis=1)
    if covariance_type == "classical":
        return inverse * (w @ r**2) / (m - k), leverage
    scores = X * (w * r)[:, None]
    if covariance_type == "cluster":
        scores = np.array([scores[clusters == label].sum(axis=0) for label in set(clusters)])
        factors = Fraction(len(scores), len(scores) - 1) * Fraction(m - 1, m - k)
    else:
        gaps = 1 - leverage
        factors = {"HC0": 1, "HC1": Fraction(m, m - k), "HC2": 1 / gaps, "HC3": 1 / gaps**2}
        factors = factors[covariance_type]
    return inverse @ (scores.T * factors @ scores) @ inverse, leverage


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("kind", ["normal", "ill_conditioned", "scaled_columns", "rationals"])
def test_weighted_statistics_match_the_textbook_formulas(covariance_type, kind):
    A, y, w = build_matrix(kind, 9, 2), build_regression()[1], WEIGHTS / 4
    fit = solve(A, y, weights=w, intercept=True, **get_inference_keywords(covariance_type))
    statistics, kept = fit.statistics, w > 0
    X, y, w = to_fractions(np.column_stack([np.ones(9), A])), to_fractions(y), to_fractions(w)
    V, leverage = compute_naive_covariance(
        X[kept], y[kept], w[kept], covariance_type, CLUSTERS[kept]
    )
    errors = np.sqrt(V.diagonal().astype(float))
    assert_close(statistics.covariance, V[1:, 1:])
    assert_close(statistics.standard_errors, errors[1:])
    assert_close(statistics.intercept_standard_error, errors[0])
    assert_close(statistics.t_values, fit.to_numpy() / errors[1:])
    assert_close(statistics.leverage, np.insert(leverage, 3, 0))
    assert_close(statistics.fitted_values, fit.projection)
    assert_close(statistics.residuals, fit.residual)
    unexplained = fit.rss / (w @ (y - w @ y / w.sum()) ** 2)
    assert_close(statistics.r_squared, 1 - unexplained)
    assert_close(statistics.adjusted_r_squared, 1 - unexplained * Fraction(7, 5))
    assert statistics.degrees_of_freedom == 5
    freedom = 3 if covariance_type == "cluster" else 5
    expected = [
        mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t**2), regularized=True)
        for t in statistics.t_values
    ]
    assert_close(statistics.p_values, expected, rtol=1e-11)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_frequency_weights_give_the_statistics_of_the_repeated_rows(covariance_type):
    (A, y), rows = build_regression(), np.repeat(np.arange(9), WEIGHTS)
    keywords = get_inference_keywords(covariance_type)
    weighted = solve(A, y, weights=WEIGHTS, frequency_weights=True, intercept=True, **keywords)
    keywords = get_inference_keywords(covariance_type, CLUSTERS[rows])
    repeated = solve(A[rows], y[rows], intercept=True, **keywords)
    for name in OUTPUTS:
        actual = getattr(weighted.statistics, name)
        is_by_row = name in ("fitted_values", "residuals", "leverage")
        assert_close(actual[rows] if is_by_row else actual, getattr(repeated.statistics, name))


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_missing_rows_are_dropped_and_reported_as_nan(covariance_type):
    (A, y), w, kept = build_regression(), WEIGHTS + 0.5, np.arange(9) % 4 != 0
    keywords = get_inference_keywords(covariance_type, CLUSTERS[kept])
    complete = solve(A[kept], y[kept], weights=w[kept], **keywords)
    A[0, 1], y[4], w[8] = np.nan, np.nan, np.nan
    labels = np.where(kept, CLUSTERS, np.nan)
    fit = solve(A, y, weights=w, missing=True, **get_inference_keywords(covariance_type, labels))
    assert (fit.x.tolist(), fit.kept_rows.tolist()) == (complete.x.tolist(), kept.tolist())
    assert confirm(A, y, fit.x, weights=w, missing=True)
    assert_close(fit.statistics.covariance, complete.statistics.covariance)
    for name in ("fitted_values", "residuals", "leverage"):
        assert_close(getattr(fit.statistics, name)[kept], getattr(complete.statistics, name))
        assert np.isnan(getattr(fit.statistics, name)[~kept]).all()


@pytest.mark.parametrize(
    "y", [[3, 5, 7, None], [3, 5, 7, Decimal("NaN")], np.ma.array([3, 5, 7, 0], mask=[0, 0, 0, 1])]
)
def test_each_kind_of_missing_value(y):
    assert solve([1, 2, 3, 4], y, degree=1, missing=True).x.tolist() == [1, 2]


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_fixed_effects_match_explicit_dummies(covariance_type):
    A, y = build_matrix("normal", 12, 2), make_rng().standard_normal(12)
    firms, years = np.repeat(["a", "b", "c"], 4), np.tile([2001, 2002], 6)
    keywords = get_inference_keywords(covariance_type, np.arange(12) % 5)
    fit = solve(A, y, fixed_effects=np.column_stack([firms, years]), **keywords)
    dummies = np.column_stack([A, firms == "b", firms == "c", years == 2002])
    explicit = solve(dummies, y, intercept=True, **keywords)
    assert (fit.x.tolist(), fit.rank, fit.intercept) == (explicit.x[:2].tolist(), 6, 0)
    assert_close(fit.statistics.covariance, explicit.statistics.covariance[:2, :2])
    for name in ("leverage", "residuals", "r_squared", "adjusted_r_squared", "degrees_of_freedom"):
        assert_close(getattr(fit.statistics, name), getattr(explicit.statistics, name))


@settings(max_examples=60)
@given(st.data())
def test_fixed_effects_give_the_min_norm_solution_of_the_demeaned_problem(data):
    m, n = data.draw(st.integers(1, 6)), data.draw(st.integers(1, 4))
    table = to_fractions(data.draw(arrays(np.int64, (m, n + 1), elements=st.integers(-2, 2))))
    labels = data.draw(arrays(np.int64, (m, 2), elements=st.integers(0, 2)))
    ridge = data.draw(st.sampled_from([0, 0, 2]))
    D = to_fractions(np.hstack([factor[:, None] == np.arange(3) for factor in labels.T]) * 1)
    demeaned = table - D @ (compute_pseudoinverse(D) @ table)
    fit = solve(table[:, :n], table[:, n], fixed_effects=labels, ridge=ridge)
    assert fit.x.tolist() == solve(demeaned[:, :n], demeaned[:, n], ridge=ridge).x.tolist()
    assert confirm(table[:, :n], table[:, n], fit.x, fixed_effects=labels, ridge=ridge)
    assert not confirm(table[:, :n], table[:, n], fit.x + 1, fixed_effects=labels, ridge=ridge)


def test_indicators_are_independent_for_disconnected_and_unobserved_levels():
    labels = np.array([[0, 0], [0, 1], [1, 1], [2, 2], [3, 2]])
    assert build_indicator_matrix(labels).shape == (5, 5)
    assert build_indicator_matrix(labels, weights=[1, 1, 1, 1, 0]).shape == (5, 4)


def test_an_absorbed_regressor_has_no_standard_error():
    (A, y), groups = build_regression(), np.arange(9) // 3
    fit = solve(np.column_stack([groups, A]), y, fixed_effects=groups, covariance_type="HC1")
    reduced = solve(A, y, fixed_effects=groups, covariance_type="HC1")
    assert (fit.estimable, fit.x[0]) == ((False, True, True), 0)
    assert_close(fit.statistics.standard_errors, [np.nan, *reduced.statistics.standard_errors])
    assert np.isnan(fit.statistics.covariance[0]).all()


@pytest.mark.parametrize(
    "form",
    [{}, {"ridge": 0.5}, {"intercept": True}, {"lower": 0}, {"C": [[1, 2]], "d": [1]}],
    ids=str,
)
@pytest.mark.parametrize("row_count", [1, 6])
def test_gls_equals_the_whitened_fit(form, row_count):
    A, y = (to_fractions(array[:row_count]) for array in build_regression())
    L = to_fractions(np.tril(build_matrix("digits", row_count, row_count), -1))
    L += np.eye(row_count, dtype=object) / Fraction(3)
    fit, T = solve(A, y, error_covariance=L @ L.T, **form), compute_pseudoinverse(L)
    assert confirm(A, y, fit.x, error_covariance=L @ L.T, **form)
    if "intercept" not in form:
        whitened = solve(T @ A, T @ y, **form)
        assert fit.rss == whitened.rss
        assert_close(fit.statistics.r_squared, whitened.statistics.r_squared)
    if not form:
        assert fit.x.tolist() == whitened.x.tolist()
        assert_close(fit.statistics.covariance, whitened.statistics.covariance)
        assert fit.misfit([1j, 0]).residual == whitened.misfit([1j, 0]).residual


def test_a_nearly_singular_error_covariance_is_decided_exactly():
    tiny = Fraction(1, 10**40)
    assert solve([[1], [1]], [1, 1], error_covariance=[[1, 1], [1, 1 + tiny]]).x[0] == 1
    for last in (1, 1 - tiny):
        with pytest.raises(ValueError, match="not positive definite"):
            solve([[1], [1]], [1, 1], error_covariance=[[1, 1], [1, last]])


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_complex_covariance(covariance_type):
    A = build_matrix("normal", 9, 2) + 1j * build_matrix("digits", 9, 2)
    y = make_rng().standard_normal((9, 2)) @ [1, 1j]
    statistics = solve(A, y, **get_inference_keywords(covariance_type)).statistics
    inverse = np.linalg.pinv(A)
    r, gaps = y - A @ inverse @ y, 1 - (A @ inverse).diagonal().real
    scores = inverse * r
    if covariance_type == "classical":
        scores = inverse * np.linalg.norm(r) / math.sqrt(7)
    elif covariance_type == "cluster":
        scores = scores @ (CLUSTERS[:, None] == np.unique(CLUSTERS)) * math.sqrt(4 / 3 * 8 / 7)
    else:
        scores /= np.sqrt({"HC0": 1, "HC1": 7 / 9, "HC2": gaps, "HC3": gaps**2}[covariance_type])
    assert_close(statistics.covariance, scores @ scores.conj().T, rtol=1e-12)
    assert_close(statistics.standard_errors, np.linalg.norm(scores, axis=1), rtol=1e-12)
    assert_close(statistics.residuals, r, rtol=1e-12)


@pytest.mark.parametrize(
    ("A", "y", "keywords", "undefined"),
    [
        ([[0], [1]], [1, 3], {}, "covariance standard_errors t_values p_values adjusted_r_squared"),
        ([[0.1], [0.2], [0.7]], [0.1] * 3, {}, "t_values p_values r_squared adjusted_r_squared"),
        ([[1], [2], [3]], [2, 4, 6], {"covariance_type": "HC3"}, "t_values p_values"),
        (
            [[0.1], [0.1], [0.1], [0.7]],
            [1, 2, 4, 5],
            {"covariance_type": "HC2"},
            "covariance standard_errors t_values p_values",
        ),
        (
            [[0], [1], [3]],
            [1, 0, 3],
            {"clusters": [5, 5, 5]},
            "covariance standard_errors t_values p_values",
        ),
        # The residuals sum to zero in each cluster, so the standard error is exactly zero.
        (
            [[0.1], [0.1], [0.7], [0.7]],
            [1, 2, 4, 9],
            {"clusters": [0, 0, 1, 1]},
            "t_values p_values",
        ),
        ([[0], [0], [0]], [1, 2, 4], {}, "covariance standard_errors t_values p_values"),
    ],
)
def test_undefined_statistics_are_nan(A, y, keywords, undefined):
    statistics = solve(A, y, intercept=True, **keywords).statistics
    actual = [name for name in OUTPUTS if np.isnan(getattr(statistics, name)).any()]
    assert actual == undefined.split()


@settings(max_examples=80)
@given(st.data())
def test_certified_and_estimated_statistics_agree(data):
    m, n = data.draw(st.integers(1, 8)), data.draw(st.integers(1, 3))
    entries = st.integers(-3, 3)
    A = data.draw(arrays(np.int64, (m, n), elements=entries, fill=st.nothing())) / 8
    b = data.draw(arrays(np.int64, (m, 2), elements=entries, fill=st.nothing())) * 0.3
    counts = data.draw(arrays(np.int64, m, elements=st.integers(1, 3)))
    covariance_type = data.draw(st.sampled_from(COVARIANCE_TYPES))
    fit = solve(
        A,
        b,
        weights=counts,
        frequency_weights=data.draw(st.booleans()),
        intercept=data.draw(st.booleans()),
        **get_inference_keywords(covariance_type, np.arange(m) % 3),
    )
    estimated = EstimatedStatistics(fit, fit.inference_options)
    # Rounding turns a standard error of zero into a tiny one, so only t and p may differ.
    has_t_values = np.isfinite(fit.statistics.t_values).all() and fit.rss.min() > 1e-9
    for name in [*OUTPUTS, "variance_factors", "leverage_gap", "tss"]:
        if (
            has_t_values and (fit.statistics.standard_errors > 1e-9).all()
        ) or "_values" not in name:
            assert_close(getattr(estimated, name), getattr(fit.statistics, name), 1e-8, 1e-8)
    assert fit.statistics.leverage @ (
        counts if fit.inference_options.frequency_weights else np.ones(m)
    ) == pytest.approx(fit.rank)


def test_score_scales_match_their_definition():
    (A, y), w = build_regression(), WEIGHTS + 1
    fit = solve(A, y, weights=w, covariance_type="HC0")
    scores = A * (w * fit.statistics.residuals)[:, None]
    expected = abs(np.linalg.inv(A.T * w @ A)) @ np.linalg.norm(scores, axis=0)
    assert_close(EstimatedStatistics(fit, fit.inference_options).score_scales, expected, 1e-12)


def test_estimated_gls_and_ridge_statistics():
    (A, y), V = build_regression(), 0.5 ** abs(np.arange(9) - np.arange(9)[:, None])
    fit = solve(A, y, intercept=True, error_covariance=V)
    estimated = EstimatedStatistics(fit, fit.inference_options)
    for name in set(OUTPUTS) - {"leverage"}:
        assert_close(getattr(estimated, name), getattr(fit.statistics, name), rtol=1e-10)
    fit = solve(A, y, intercept=True, ridge=2)
    estimated = EstimatedStatistics(fit, fit.inference_options)
    assert_close(estimated.r_squared, fit.statistics.r_squared, rtol=1e-12)


@pytest.mark.parametrize("freedom", [1, 7, 10**4, 10**13])
@pytest.mark.parametrize("t", [0.5, 15, 19.5, 21, 37, 1e5])
def test_p_values_far_in_the_tail_and_at_any_degrees_of_freedom(freedom, t):
    # The mean of b = (mean - 1, mean + 1), each repeated, has the standard error 1 / sqrt(freedom).
    mean, counts = t / math.sqrt(freedom), [(freedom + 2) // 2, (freedom + 1) // 2]
    fit = solve([[1], [1]], [mean - 1, mean + 1], weights=counts, frequency_weights=True)
    expected = compute_p_values(fit.statistics.t_values, freedom)
    assert_close(fit.statistics.p_values, expected, rtol=1e-11)


def test_enclosures_reach_any_precision_and_magnitude():
    fit = solve([[1], [1], [1]], [0, 0, Fraction(3, 10**500)])
    (ball,) = fit.statistics.enclose("standard_errors", 700)
    assert ball.rel_accuracy_bits() >= 700
    assert ball.str(200, radius=False) == "1." + "0" * 199 + "e-500"
    assert fit.statistics.standard_errors[0] == 0


def test_the_nist_noint2_dataset_has_its_certified_values():
    statistics = solve([[4], [5], [6]], [3, 4, 4]).statistics
    assert_close(statistics.standard_errors, [0.420827318078432e-01], rtol=1e-14)
    assert_close(statistics.r_squared, 0.993348115299335, rtol=1e-14)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with the sandwich package")
def test_covariances_match_r_sandwich():
    (A, y), w = build_regression(), WEIGHTS + 1
    columns = {"y": y, "u": A[:, 0], "v": A[:, 1], "w": w, "g": CLUSTERS}
    script = [f"{name} <- c({str(values.tolist())[1:-1]})" for name, values in columns.items()]
    script += [
        "if (!require(sandwich, quietly = TRUE)) quit(status = 3)",
        "fit <- lm(y ~ u + v, weights = w)",
        'V <- c(list(vcov(fit)), lapply(paste0("HC", 0:3), function(t) vcovHC(fit, type = t)))',
        'cat(sprintf("%.17g", unlist(c(V, list(vcovCL(fit, cluster = g, type = "HC1"))))))',
    ]
    result = subprocess.run(["Rscript", "-e", ";".join(script)], capture_output=True, text=True)
    if result.returncode == 3:
        pytest.skip("the R package sandwich is not installed")
    matrices = np.array(result.stdout.split(), dtype=float).reshape(6, 3, 3)
    for covariance_type, V in zip(COVARIANCE_TYPES, matrices, strict=True):
        fit = solve(A, y, weights=w, intercept=True, **get_inference_keywords(covariance_type))
        assert_close(fit.statistics.covariance, V[1:, 1:], rtol=1e-11)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"covariance_type": "HC9"}, "covariance_type must be one of classical, HC0"),
        ({"covariance_type": "cluster"}, "needs clusters="),
        ({"covariance_type": "HC1", "clusters": [1, 2]}, "not 'HC1'"),
        ({"clusters": [1]}, "clusters must have 2 entries"),
        ({"clusters": [1, None]}, "clusters[1] is None"),
        ({"fixed_effects": [[1, 2], [1, np.nan]]}, "fixed_effects[1] is"),
        ({"fixed_effects": [1, 2], "intercept": True}, "intercept has no meaning with fixed_eff"),
        ({"frequency_weights": True}, "needs the counts"),
        ({"frequency_weights": True, "weights": [1, 1.5]}, "weights[1] is 1.5, but frequency"),
        ({"covariance_type": "HC0", "ridge": 1}, "no meaning under a ridge"),
        ({"error_covariance": np.eye(3)}, "error_covariance must have shape (2, 2)"),
        ({"error_covariance": [[2, 1], [0, 2]]}, "entries [0, 1] and [1, 0] do not match"),
        ({"error_covariance": -np.eye(2)}, "not positive definite"),
        ({"error_covariance": np.eye(2), "weights": [1, 2]}, "weights cannot be combined"),
        ({"missing": True, "b": [np.nan, None]}, "all 2 rows have a missing value"),
        ({"missing": True, "b": [np.nan, np.inf]}, "b[1] is inf"),
        ({"missing": True, "b": [np.nan, 1], "weights": [1, 0]}, "weights are all zero"),
    ],
)
def test_invalid_keywords_are_named(keywords, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        solve(**{"A": np.eye(2), "b": [1, 2]} | keywords)


@pytest.mark.parametrize(
    ("keywords", "name", "message"),
    [
        ({"ridge": 1}, "standard_errors", "no meaning under a ridge or constraints"),
        ({"lower": 0}, "leverage", "no meaning under a ridge or constraints"),
        ({"error_covariance": np.eye(3)}, "leverage", "no unique definition"),
        ({}, "intercept_standard_error", "needs intercept=True"),
    ],
)
def test_a_statistic_without_meaning_is_refused(keywords, name, message):
    with pytest.raises(ValueError, match=message):
        getattr(solve([[1], [2], [4]], [1, 2, 3], **keywords).statistics, name)


def test_sizes_over_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(certified, "MAX_BALL_ENTRIES", 2)
    with pytest.raises(ValueError, match="allow 2 entries"):
        solve([[1], [2], [4]], [1, 2, 3]).statistics.enclose("leverage", 53)
    row_count = arguments.MAX_FIXED_EFFECT_LEVELS + 1
    with pytest.raises(ValueError, match="fixed_effects has 2,001 levels"):
        solve(np.ones((row_count, 1)), np.ones(row_count), fixed_effects=np.arange(row_count))


def test_the_estimates_find_the_estimable_columns_without_the_echelon_form():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(90, 70)) * np.logspace(-30, 30, 70)
    A[:, 5] = A[:, 60] / 2**80
    fit = solve(A, rng.normal(size=90))
    errors = EstimatedStatistics(fit, fit.inference_options).standard_errors
    assert np.flatnonzero(np.isnan(errors)).tolist() == [5, 60]
    assert "echelon" not in vars(fit.design)
