"""A row that summarises the others is recognised by its values, whatever its label."""

import numpy as np
import pytest

from tests.datasets.helpers import get_error_line, load_exact, solve_to_json

HEADER = "shop,staff,sales\n"
ROWS = "north,3,10.5\nsouth,8,31.2\neast,5,17.4\nwest,4,12.8\n"
UNLABELLED_ROWS = "3,10.5\n8,31.2\n5,17.4\n4,12.8\n"
MODEL = "--response", "sales", "--columns", "staff"


@pytest.mark.parametrize("label", ["Total", "Gesamt", "Итого", "总计", "Σ", ""])
def test_a_totals_row_is_ambiguous_in_any_language(write_file, label):
    path = write_file(f"{HEADER}{ROWS}{label},20,71.9\n")
    assert "row 6 is ambiguous: it holds the sums of the rows above" in get_error_line(path, *MODEL)
    assert solve_to_json(path, *MODEL, "--skip-rows", 6)["shape"] == [4, 2]
    assert solve_to_json(path, *MODEL, "--keep-totals")["shape"] == [5, 2]


SUMMARIES = {
    "no label column": (f"staff,sales\n{UNLABELLED_ROWS}20,71.9\n", 6),
    "first row": (f"{HEADER}all,20,71.9\n{ROWS}", 2),
    "rounded entries": (f"{HEADER}{ROWS}all,20,72.0\n", 6),
    "float error": (f"staff,sales\n{UNLABELLED_ROWS}20,71.89999999999999\n", 6),
    "rounded means": (f"{HEADER}{ROWS}Mittel,5,18.0\n", 6),
    "a mean and a sum": (f"{HEADER}{ROWS}all,5,71.9\n", 6),
    "above other statistics": (f"{HEADER}{ROWS}all,20,71.9\nmax,8,31.2\nn,4,4\n", 6),
    "beside a rate": (f"{HEADER}{ROWS}city,9,40.1\nall,6.4,112\n", 7),
    "negative entries": (f"{HEADER}a,-3,1.5\nb,8,-4\nc,1,2\nall,6,-0.5\n", 5),
    "after subtotals": (f"{HEADER}a,1,2\nb,3,7\nab,4,9\nc,2,1\nd,6,5\ncd,8,6\nall,12,15\n", 8),
    "long table": ("staff,sales\n" + "2,0.5\n1,3\n" * 2_000 + "6000,7000\n", 4_002),
}


@pytest.mark.parametrize(("text", "row_number"), SUMMARIES.values(), ids=SUMMARIES)
def test_each_kind_of_summary_is_ambiguous(write_file, text, row_number):
    assert f"row {row_number} is ambiguous" in get_error_line(write_file(text), *MODEL)


def test_a_total_is_recognised_when_one_of_its_terms_is_skipped(write_file):
    path = write_file(f"{HEADER}{ROWS}all,20,71.9\n")
    assert "row 6 is ambiguous" in get_error_line(path, *MODEL, "--skip-rows", 3)


OBSERVATIONS = {
    "labelled Total": f"{HEADER}{ROWS}Total,6,22.3\n",
    "a short line": "staff,sales\n1,2\n2,4\n3,6\n",
    "one column adds up": "staff,sales\n1,5\n2,4\n3,8\n6,11\n",
    "doubling": "staff,sales\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(12)),
    "centre point": "staff,sales\n-1,2\n1,6\n-1,3\n1,5\n0,4\n",
    "constant": HEADER + "".join(f"shop {k},2,5\n" for k in range(6)),
    "zeros": "staff,sales\n0,0\n0,0\n1,1\n0,0\n1,1\n",
}


@pytest.mark.parametrize("text", OBSERVATIONS.values(), ids=OBSERVATIONS)
def test_observations_are_not_taken_for_a_summary(write_file, text):
    assert solve_to_json(write_file(text), *MODEL)["shape"] == [text.count("\n") - 1, 2]


def test_random_tables_are_not_ambiguous(write_file):
    rng = np.random.default_rng(0)
    for row_count in range(3, 60):
        rows = [f"s{i},{rng.integers(1, 30)},{rng.normal(20, 9):.1f}\n" for i in range(row_count)]
        A, _ = load_exact(write_file(HEADER + "".join(rows)), response="sales", columns=("staff",))
        assert len(A) == row_count


def test_a_matrix_may_have_a_sum_of_rows_unless_it_is_labelled(write_file):
    rhs = write_file("1\n2\n3\n6\n", "b.txt")
    assert len(load_exact(write_file("1 0\n2 5\n1 1\n4 6\n"), rhs)[0]) == 4
    assert "row 4 is ambiguous" in get_error_line(write_file("a 1 0\nb 2 5\nc 1 1\nd 4 6\n"), rhs)
