"""Weights, a ridge, constraints and a degree, in users' files."""

from fractions import Fraction as F

import numpy as np
import pytest
import scipy.io
from scipy.optimize import lsq_linear

from tests.datasets.helpers import get_error_line, run_solve, solve_to_json

RNG = np.random.default_rng(0)
X = RNG.integers(-20, 20, (12, 3)) / 4
y = X @ [1.5, -2, 0.5] - 7 + RNG.integers(-8, 8, 12) / 4
w = RNG.integers(1, 9, 12) / 2
A = np.column_stack([np.ones(12), X])


@pytest.fixture
def table(write_file):
    rows = "".join(",".join(map(str, row)) + "\n" for row in np.column_stack([X, y, w]).tolist())
    return write_file(f"a,b,c,y,w\n{rows}"), "--response", "y"


def approximate(values):
    return pytest.approx(np.asarray(values), rel=1e-10, abs=1e-12)


def get_floats(result, key):
    return np.array(result[key], dtype=float)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_weighted_table_agrees_with_statsmodels(table, intercept):
    WLS = pytest.importorskip("statsmodels.regression.linear_model").WLS
    fit = WLS(y, A if intercept else X, weights=w).fit()
    result = solve_to_json(
        *table, "--weights-column", "w", "--intercept" if intercept else "--no-intercept"
    )
    assert get_floats(result, "x") == approximate(fit.params)
    assert get_floats(result, "standard_errors") == approximate(fit.bse)
    for key, value in {"rss": fit.ssr, "r_squared": fit.rsquared}.items():
        assert get_floats(result, key) == approximate(value)
    assert get_floats(result, "residual_sd") ** 2 == approximate(fit.scale)


def test_a_row_of_weight_zero_is_as_if_absent(write_file):
    rows, options = "x,y,w\n0,1,2\n1,2,0.1\n2,4,3\n3,3,1\n", ("--response", "y", "--fractions")
    fewer = solve_to_json(write_file(rows), *options, "--weights-column", "w")
    more = solve_to_json(write_file(rows + "1e9,7,0\n5,5,-0\n"), *options, "--weights-column", "w")
    assert more | {"shape": [4, 2]} == fewer


@pytest.mark.parametrize("name", ["w.txt", "w.npy", "row.csv"])
def test_weights_from_a_file(table, tmp_path, name):
    np.savetxt(tmp_path / "w.txt", w, header="weight")
    np.savetxt(tmp_path / "row.csv", [w], delimiter=",")
    np.save(tmp_path / "w.npy", w)
    result = solve_to_json(*table, "--columns", "a,b,c", "--weights-file", tmp_path / name)
    assert result["x"] == solve_to_json(*table, "--weights-column", "w")["x"]


@pytest.mark.parametrize("flags", [("--ridge-value", 2.5), ("--nonnegative",)])
def test_the_intercept_is_free_as_in_scikit_learn(table, flags):
    models = pytest.importorskip("sklearn.linear_model")
    model = models.Ridge(2.5) if flags[1:] else models.LinearRegression(positive=True)
    model.fit(X, y, sample_weight=w)
    result = solve_to_json(*table, "--weights-column", "w", *flags)
    assert get_floats(result, "x") == approximate([model.intercept_, *model.coef_])
    assert get_floats(result, "r_squared") == approximate(model.score(X, y, sample_weight=w))
    assert get_floats(result, "rss") == approximate(w @ (y - model.predict(X)) ** 2)
    assert not result.keys() & {"standard_errors", "residual_sd", "degrees_of_freedom"}
    assert "Standard errors do not hold" in run_solve(*table, *flags).stdout


def test_a_ridge_is_read_exactly_and_zero_is_none(write_file):
    table = write_file("x,y\n-1,0\n1,2\n"), "--response", "y", "--fractions"
    assert solve_to_json(*table, "--ridge-value", "0.1")["fractions"]["x"] == ["1", "20/21"]
    assert solve_to_json(*table, "--ridge-value", 0) == solve_to_json(*table)


def test_a_polynomial_has_exact_powers(write_file):
    points = [F(20_000 + k, 10) for k in range(7)]
    table = write_file("t,y\n" + "".join(f"{float(t)},{int((10 * t) ** 3) + 5}\n" for t in points))
    result = solve_to_json(table, "--response", "y", "--degree", 4)
    assert result["columns"] == ["(intercept)", "t", "t^2", "t^3", "t^4"]
    assert result["x"] == [5, 0, 0, 1000, 0]


@pytest.mark.parametrize("flags", [(), ("--ridge-value", 1), ("--nonnegative",)])
def test_degree_zero_is_the_mean(write_file, flags):
    assert solve_to_json(write_file("t,y\n1,-1\n2,-4\n"), "--response", "y", "--degree", 0, *flags)[
        "x"
    ] == [-2.5]


@pytest.mark.parametrize(("name", "degree"), [("Filip", 10), ("Wampler4", 5), ("Pontius", 2)])
def test_a_degree_gives_nists_polynomials(shared_data_directory, write_file, name, degree):
    path = shared_data_directory / "nist" / f"{name}.dat"
    table = write_file(path.read_text().rpartition("Data:")[2])
    result, nist = solve_to_json(table, "--response", "y", "--degree", degree), solve_to_json(path)
    for key in ("x", "standard_errors", "r_squared"):
        assert result[key] == nist[key]


@pytest.mark.parametrize(
    ("cell", "flags", "expected"),
    [
        ("-0.5", (), "row 4, column 'w': '-0.5' is negative"),
        ("−2", (), "row 4, column 'w': '−2' is negative"),
        ("NA", (), "row 4, column 'w': 'NA' is not a finite number"),
        ("0", (), "every weight is zero"),
        ("1", ("--degree", 2), "--degree needs one predictor, not 2"),
        ("1", ("--degree", 10**9, "--columns", "a"), "past the limit of 100"),
        ("1", ("--categorical", "w"), "can be only one of"),
        ("1", ("--weights-file", "w.txt"), "not both"),
    ],
)
def test_an_invalid_model_is_refused(write_file, cell, flags, expected):
    path = write_file(f"a,b,y,w\n# remark\n1,2,3,0\n2,5,1,{cell}\n")
    assert expected in get_error_line(path, "--response", "y", "--weights-column", "w", *flags)


def test_a_negative_weight_in_a_file_of_its_own(table, write_file, tmp_path):
    np.save(tmp_path / "w.npy", [1, 2, -3] + [1] * 9)
    assert "entry 3 of 'w' is negative" in get_error_line(
        *table, "--weights-file", tmp_path / "w.npy"
    )
    path = write_file("w\n1\n-2\n" + "1\n" * 10, "w.csv")
    assert "w.csv: row 3, column 'w'" in get_error_line(*table, "--weights-file", path)


def test_skipped_rows_must_be_the_same_rows_in_each_file(write_file):
    files = write_file("a,b\n1,2\n3,4\n5,7\n"), write_file("1\n2\n3\n", "b.txt")
    assert "would leave out different rows" in get_error_line(*files, "--skip-rows", 2)


def save_mat(path, **arrays):
    scipy.io.savemat(path, arrays)


@pytest.mark.parametrize(("name", "save"), [("p.npz", np.savez), ("p.mat", save_mat)])
def test_named_weights_ridge_and_bounds(tmp_path, name, save):
    lower, roots = [-np.inf, -1, 0.75], np.sqrt([*w, 2, 2, 2])
    save(tmp_path / name, A=X, b=y, weights=w, ridge=2, lower=lower, ub=1, x0=[1, 2, 3])
    M, z = np.vstack([X, np.eye(3)]) * roots[:, None], np.r_[y, 0, 0, 0] * roots
    result = solve_to_json(tmp_path / name)
    assert get_floats(result, "x") == approximate(lsq_linear(M, z, (lower, 1), method="bvls").x)
    assert "did not use 'x0'" in result["notes"]
    ignore_flags = [f"--ignore-array={name}" for name in ("weights", "ridge", "lower", "ub")]
    assert get_floats(solve_to_json(tmp_path / name, *ignore_flags), "x") == approximate(
        np.linalg.lstsq(X, y)[0]
    )


@pytest.mark.parametrize(("name", "save"), [("p.npz", np.savez), ("p.mat", save_mat)])
def test_named_equality(tmp_path, name, save):
    save(tmp_path / name, A=np.eye(2), b=[1, 4], C=[1, 1], d=1, lb=np.empty((0, 0)))
    assert solve_to_json(tmp_path / name)["x"] == [-1, 2]
    save(tmp_path / name, C=[[1, 0], [0, 2]], d=[1, 4])
    assert solve_to_json(tmp_path / name)["x"] == [1, 2]


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"lower": [0, 3, 0], "upper": 2}, "lower[1] is above upper[1]"),
        ({"lower": [0, 1]}, "lower must have 3 entries"),
        ({"upper": [0, np.nan, 1]}, "upper[1] is nan"),
        ({"weights": w[1:]}, "weights is 11 × 1, but A has 12 rows"),
        ({"ridge": -1}, "ridge must not be negative"),
        ({"C": np.eye(2), "d": [1, 2]}, "C must have 3 columns"),
        ({"C": np.eye(3)[:1], "d": [1], "lower": 0}, "bounds cannot be combined with C and d"),
        ({"lower": 0, "b": y * 1j}, "for a complex problem"),
    ],
)
def test_invalid_arrays_are_refused(tmp_path, arrays, expected):
    np.savez(tmp_path / "p.npz", **{"A": X, "b": y} | arrays)
    assert expected in get_error_line(tmp_path / "p.npz")
