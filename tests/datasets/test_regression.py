"""Robust errors, fixed effects, missing rows and GLS in users' files, against statsmodels."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from lsqcheck.cli import main
from tests.datasets.helpers import get_error_line, run_solve, solve_to_json

linear_model = pytest.importorskip("statsmodels.regression.linear_model")

RNG = np.random.default_rng(3)
X = RNG.integers(-20, 20, (16, 2)) / 4
y = X @ [1.5, -2] + 3 + RNG.integers(-20, 20, 16) / 4
COUNTS = RNG.integers(1, 5, 16)
FIRMS = np.arange(16) % 4
A = np.column_stack([np.ones(16), X])
V = 0.5 ** np.abs(np.subtract.outer(np.arange(16), np.arange(16)))
ROWS = [[*map(str, (*X[i], y[i], COUNTS[i])), "abcd"[FIRMS[i]]] for i in range(16)]
MODEL = "--response", "y", "--columns", "u,v"
ALL_OUTPUTS = [f"--include={name}" for name in ("covariance", "fitted_values", "residuals")]


def format_csv(rows):
    return "".join(",".join(row) + "\n" for row in [["u", "v", "y", "n", "firm"], *rows])


@pytest.fixture
def table(write_file):
    return write_file(format_csv(ROWS))


def assert_same_fit(result, fit, coefficients=slice(None)):
    """Assert that the output of `solve --json` matches a statsmodels fit."""
    expected = {
        "x": fit.params[coefficients],
        "standard_errors": fit.bse[coefficients],
        "t_values": fit.tvalues[coefficients],
        "p_values": fit.pvalues[coefficients],
        "r_squared": fit.rsquared,
        "adjusted_r_squared": fit.rsquared_adj,
        "degrees_of_freedom": fit.df_resid,
    }
    for key, value in expected.items():
        np.testing.assert_allclose(np.array(result[key], float), value, rtol=1e-9, err_msg=key)


def run_judge(*arguments):
    return CliRunner().invoke(main, ["judge", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("covariance_type", ["HC0", "HC1", "HC2", "HC3"])
def test_robust_covariances(table, covariance_type):
    flags = "--covariance-type", covariance_type, *ALL_OUTPUTS, "--include=leverage"
    result = solve_to_json(table, *MODEL, *flags)
    fit = linear_model.OLS(y, A).fit(cov_type=covariance_type, use_t=True)
    assert_same_fit(result, fit)
    np.testing.assert_allclose(np.array(result["covariance"], float), fit.cov_params())
    np.testing.assert_allclose(np.array(result["residuals"], float), fit.resid)
    assert float(sum(result["leverage"])) == pytest.approx(3)


def test_fixed_effects_with_clusters(table):
    flags = "--fixed-effects-columns", "firm", "--clusters-column", "firm"
    result = solve_to_json(table, *MODEL, *flags)
    model = linear_model.OLS(y, np.column_stack([X, np.eye(4)[FIRMS]]))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": FIRMS}, use_t=True)
    assert_same_fit(result, fit, slice(2))
    assert (result["columns"], result["fixed_effects"], result["clusters"]) == (["u", "v"], 4, 4)
    text = run_solve(table, *MODEL, *flags).stdout
    assert "with fixed effects of rank 4, standard errors for 4 clusters" in text


def test_label_columns_are_not_predictors_by_default(table):
    flags = "--response", "y", "--fixed-effects-columns", "firm", "--clusters-column", "n"
    assert solve_to_json(table, *flags)["columns"] == ["u", "v"]


def test_frequency_weights_repeat_the_rows(table):
    flags = "--weights-column", "n", "--frequency-weights", "--covariance-type", "HC1"
    model = linear_model.OLS(np.repeat(y, COUNTS), np.repeat(A, COUNTS, axis=0))
    assert_same_fit(solve_to_json(table, *MODEL, *flags), model.fit(cov_type="HC1", use_t=True))


def test_gls(table, tmp_path):
    np.savetxt(tmp_path / "V.txt", V)
    result = solve_to_json(table, *MODEL, "--error-covariance-file", tmp_path / "V.txt")
    assert_same_fit(result, linear_model.GLS(y, A, sigma=V).fit())


@pytest.mark.parametrize("marker", ["", "NA", "NaN", ".", "#N/A"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (15, 2), (7, 3), (1, 4)])
def test_a_row_with_a_missing_value_is_as_if_absent(write_file, marker, row, column):
    flags = (
        *MODEL,
        "--weights-column",
        "n",
        "--fixed-effects-columns",
        "firm",
        "--include=residuals",
    )
    expected = solve_to_json(write_file(format_csv(ROWS[:row] + ROWS[row + 1 :])), *flags)
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = marker
    result = solve_to_json(write_file(format_csv(rows)), *flags, "--missing")
    assert (result.pop("incomplete_rows"), result["residuals"].pop(row)) == (1, None)
    assert result | {"shape": [15, 2]} == expected


def test_missing_values_and_labels_in_named_arrays(tmp_path):
    b = np.where(np.arange(16) == 5, np.nan, y)
    np.savez(tmp_path / "p.npz", A=X, b=b, fixed_effects=FIRMS / 2, error_covariance=V)
    kept = np.isfinite(b)
    design = np.column_stack([X, np.eye(4)[FIRMS]])[kept]
    fit = linear_model.GLS(y[kept], design, sigma=V[np.ix_(kept, kept)]).fit()
    assert_same_fit(solve_to_json(tmp_path / "p.npz", "--missing"), fit, slice(2))
    assert "entry 6 of 'b' is not a finite number" in get_error_line(tmp_path / "p.npz")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--covariance-type cluster", "needs --clusters-column"),
        ("--covariance-type HC1 --clusters-column firm", "contradicts --covariance-type HC1"),
        ("--frequency-weights", "needs --weights-column"),
        ("--frequency-weights --weights-column u", "negative"),
        ("--fixed-effects", "needs --fixed-effects-columns"),
        ("--fixed-effects firm", "use --fixed-effects-columns firm"),
        ("--fixed-effects-columns firm --intercept", "intercept"),
        ("--fixed-effects-columns y", "can be only one of"),
        ("--gls", "needs --error-covariance-file"),
        ("--covariance-type HC1 --ridge-value 1", "ridge"),
        ("--include leverage", "needs --json"),
    ],
)
def test_an_incomplete_or_contradictory_model_is_refused(table, flags, expected):
    assert expected in get_error_line(table, *MODEL, *flags.split())


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--no-intercept --covariance-type HC3",
        "--weights-column n --frequency-weights",
        "--fixed-effects-columns firm --clusters-column n --missing",
        "--clusters-column firm --missing",
        "--error-covariance-file V.txt --missing",
        "--categorical firm",
    ],
)
def test_judge_passes_the_exact_statistics_and_fails_others(working_directory, write_file, flags):
    rows = [*ROWS[:-1], ["NA", *ROWS[-1][1:]]] if "--missing" in flags else ROWS
    table, model = write_file(format_csv(rows)), (*MODEL, *flags.split())
    np.savetxt("V.txt", V)
    answer = json.loads(run_solve(table, *model, "--json", *ALL_OUTPUTS).stdout)
    result = run_judge(table, write_file(json.dumps(answer), "x.json"), *model)
    assert result.exit_code == 0, result.output
    answer["standard_errors"][1] *= 1.001
    result = run_judge(table, write_file(json.dumps(answer), "x.json"), *model)
    assert (result.exit_code, "✗ standard errors" in result.output) == (1, True)


@pytest.mark.parametrize(("covariance_type", "status"), [("HC1", 0), ("HC0", 1)])
def test_judge_reads_a_coefficient_table(table, write_file, covariance_type, status):
    fit = linear_model.OLS(y, A).fit(cov_type="HC1", use_t=True)
    columns = ["(Intercept)", "u", "v"], fit.params, fit.bse, fit.tvalues, fit.pvalues
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    header = '"","Estimate","Std. Error","t value","Pr(>|t|)"'
    answer = write_file("\n".join([header, *rows[::-1]]), "x.csv")
    result = run_judge(table, answer, *MODEL, "--covariance-type", covariance_type)
    assert result.exit_code == status, result.output


def test_judge_takes_numpys_residuals_as_the_rss(table, tmp_path):
    x, residuals, rank, _ = np.linalg.lstsq(A, y)
    np.savez(tmp_path / "x.npz", x=x, residuals=residuals, rank=rank)
    assert run_judge(table, tmp_path / "x.npz", *MODEL).exit_code == 0
