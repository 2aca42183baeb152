"""Small files with expensive solutions: either the work is avoided, or a limit is named."""

import numpy as np
import pytest

from lsqcheck.datasets import fit
from tests.datasets.helpers import get_error_line, solve_to_json


def write_sparse(write_file, rows, columns, entries, name="A.mtx", field="real"):
    lines = [
        f"%%MatrixMarket matrix coordinate {field} general",
        f"{rows} {columns} {len(entries)}",
    ]
    return write_file("\n".join([*lines, *entries]), name)


def test_rows_and_columns_of_zeros_never_reach_the_oracle(write_file, monkeypatch):
    def solve_if_small(A, b, original_solve=fit.solve, **keywords):
        assert max(b.numerators.shape) <= 3
        return original_solve(A, b, **keywords)

    monkeypatch.setattr(fit, "solve", solve_if_small)
    A = write_sparse(write_file, 3000, 3000, ["5 2 2", "9 2999 4", "9 3000 4"])
    result = solve_to_json(
        A, write_sparse(write_file, 3000, 1, ["5 1 1", "9 1 8", "77 1 3"], "b.mtx")
    )
    assert result["x"] == [0, 0.5, *[0] * 2996, 1, 1]
    assert (result["rank"], result["rss"]) == (2, 9)
    assert result["dependent_columns"] == [j for j in range(3000) if j not in (1, 2998)]


def test_a_column_of_zeros_in_a_regression(write_file):
    result = solve_to_json(write_file("z,x,y\n0,0,1\n0,1,2\n0,2,4\n"), "--response", "y")
    without = solve_to_json(write_file("x,y\n0,1\n1,2\n2,4\n"), "--response", "y")
    first, last = without["standard_errors"]
    assert result["standard_errors"] == [first, None, last]


def test_a_matrix_of_zeros(write_file):
    result = solve_to_json(write_file("0 0\n0 0\n"), write_file("3\n4\n", "b.txt"))
    assert (result["x"], result["rss"], result["dependent_columns"]) == ([0, 0], 25, [0, 1])


def test_sizes_past_the_limits(write_file):
    b = write_file("1\n" * 3000, "b.txt")
    diagonal = write_sparse(write_file, 3000, 3000, [f"{i} {i} 1" for i in range(1, 3001)])
    assert "unknowns to solve for exactly are past the limit of 1,000" in get_error_line(
        diagonal, b
    )
    single = write_sparse(write_file, 3000, 3000, ["1 1 1"])
    assert "coefficients are past the limit" in get_error_line(single, single)
    assert "under 1% are stored" in get_error_line(
        write_sparse(write_file, 10**5, 1000, ["1 1 1"]), b
    )
    assert "under 1% are stored" in get_error_line(
        write_sparse(write_file, 3000, 3000, ["1 1 1 1"], field="complex"), b
    )


@pytest.mark.parametrize(("size", "exponent", "name"), [(20, 5000, "A.txt"), (60, 300, "A.npy")])
def test_exponents_that_would_make_the_solution_too_long(
    write_file, tmp_path, size, exponent, name
):
    exponents = np.random.default_rng(0).integers(-exponent, exponent, (size, size))
    np.savetxt(tmp_path / "A.txt", exponents, fmt="3e%d")
    np.save(tmp_path / "A.npy", 10.0 ** exponents.clip(-300, 300))
    assert "extra digits" in get_error_line(tmp_path / name, write_file("1\n" * size))


def test_allow_slow_lifts_the_limits(write_file, monkeypatch):
    monkeypatch.setattr("lsqcheck.datasets.limits._MAX_UNKNOWNS", 1)
    files = write_file("2 0\n0 4\n"), write_file("2\n8\n", "b.txt")
    assert "--allow-slow" in get_error_line(*files)
    assert solve_to_json(*files, "--allow-slow")["x"] == [1, 2]
