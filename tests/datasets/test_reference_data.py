from decimal import Decimal

import pytest

from lsqcheck.datasets import load_dataset
from lsqcheck_oracle import solve
from tests.datasets.helpers import get_error_line, run_solve, solve_to_json

NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
NIST += [f"Wampler{k}" for k in range(1, 6)]

# The points (0, 1), (1, 2) and (2, 4), in NIST's layout.
LINE = """NIST/ITL StRD
Procedure:     Linear Least Squares Regression
Data:          1 Response Variable (y)
               3 Observations
Model:         2 Parameters (B0,B1)
        B0     0.833333333333333     0.372677996249965
        B1     1.50000000000000      0.288675134594813
     Residual
     Standard Deviation   0.408248290463863
     R-Squared            0.964285714285714
Data:   y   x
        1   0
        2   1
        4   2
"""


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values_to_14_digits(shared_data_directory, name):
    result = solve_to_json(shared_data_directory / "nist" / f"{name}.dat", "--digits", 20)
    computed, certified = (
        [*values[x], *values["standard_errors"], values["residual_sd"], values["r_squared"]]
        for values, x in [(result, "x"), (result["certified"], "coefficients")]
    )
    for value, expected in zip(computed, certified, strict=True):
        assert abs(value - expected) <= abs(expected) * Decimal("1e-14")


def test_certified_values_are_compared(write_file):
    assert "all agree" in run_solve(write_file(LINE)).stdout
    assert "differ in r_squared" in run_solve(write_file(LINE.replace("0.9642", "0.9643"))).stdout


def test_a_nist_file_must_be_complete_and_keeps_its_model(write_file):
    assert "declares 3 observations" in get_error_line(write_file(LINE.removesuffix("4   2\n")))
    assert "do not fit the model" in get_error_line(write_file(LINE.replace("B1  ", "C1  ")))
    assert "linear least-squares" in get_error_line(write_file(LINE.replace("Linear", "Nonlinear")))
    assert "states its own model" in get_error_line(write_file(LINE), "--no-intercept")


@pytest.mark.parametrize(
    ("name", "options", "shape", "rank"),
    [
        ("cement", "--response y", [13, 5], 5),
        ("macrodata", "--response realgdp", [203, 14], 14),
        ("grunfeld", "--response invest --categorical firm --categorical year", [220, 34], 32),
    ],
)
def test_real_tables(shared_data_directory, name, options, shape, rank):
    result = solve_to_json(shared_data_directory / "real" / f"{name}.csv", *options.split())
    assert (result["shape"], result["rank"]) == (shape, rank)


@pytest.mark.parametrize(
    ("name", "shape", "rank"),
    [
        ("ash219", (219, 85), 85),
        ("Ragusa16", (24, 24), 18),
        ("well1033", (1033, 320), 320),
        ("illc1033", (1033, 320), 320),
    ],
)
def test_real_matrices(shared_data_directory, write_file, name, shape, rank):
    rhs = shared_data_directory / "real" / f"{name}_rhs1.mtx"
    rhs = rhs if rhs.exists() else write_file("1\n" * shape[0])
    dataset = load_dataset(shared_data_directory / "real" / f"{name}.mtx", rhs)
    assert (dataset.shape, solve(dataset.A, dataset.b).rank) == (shape, rank)
