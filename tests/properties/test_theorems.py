from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from lsqcheck_oracle import solve
from lsqcheck_properties import theorems

SOLUTION_FIELDS = ("x", "rank", "rss", "projection", "projector", "residual", "null_space")
STATEMENTS = [*theorems.STATEMENTS, *theorems.FORM_STATEMENTS]
EPSILON = Fraction(1, 10**40)


def get_name(statement):
    return statement.__name__


def create_faulty_oracle(field, compute_wrong_value):
    """Return an oracle whose solutions have `compute_wrong_value(solution)` as their `field`."""

    def solve_wrongly(A, b, **forms):
        exact = solve(A, b, **forms)
        names = ("x", "intercept") if forms else SOLUTION_FIELDS
        values = {name: getattr(exact, name) for name in names}
        return SimpleNamespace(**{**values, field: compute_wrong_value(exact)})

    return solve_wrongly


@pytest.mark.parametrize("statement", STATEMENTS, ids=get_name)
def test_the_statement_holds_on_the_oracle(statement):
    assert theorems.find_counterexample(statement, examples=15) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("field", "compute_wrong_value", "statement_names"),
    [
        (
            "x",
            lambda exact: exact.x + EPSILON,
            "theorem_1a theorem_1b theorem_1c lemma_1 remark_1 straight_line "
            "residual_orthogonality vanishing_gradient",
        ),
        ("x", lambda exact: exact.x + exact.null_space.sum(axis=1), "minimum_norm"),
        ("rss", lambda exact: exact.rss + EPSILON, "theorem_1a theorem_1b"),
        (
            "projection",
            lambda exact: exact.projection * (1 + EPSILON),
            "theorem_1c orthogonal_split",
        ),
        ("projector", lambda exact: np.eye(len(exact.projector), dtype=int), "projector"),
        ("projector", lambda exact: exact.projector / 2, "proof_identity projector"),
        ("null_space", lambda exact: exact.null_space[:, 1:], "null_spaces"),
        ("rank", lambda exact: len(exact.x), "null_spaces projector"),
    ],
)
def test_a_faulty_oracle_is_caught(field, compute_wrong_value, statement_names):
    oracle = create_faulty_oracle(field, compute_wrong_value)
    for name in statement_names.split():
        assert theorems.find_counterexample(getattr(theorems, f"check_{name}"), oracle), name


@pytest.mark.slow
@pytest.mark.parametrize("statement", theorems.FORM_STATEMENTS, ids=get_name)
def test_a_faulty_oracle_of_a_form_is_caught(statement):
    oracle = create_faulty_oracle("x", lambda exact: exact.x + EPSILON)
    assert theorems.find_counterexample(statement, oracle)


def test_the_command_passes_and_writes_no_file(cli, working_directory):
    result = cli("theorem", "--cases", 5)
    assert result.exit_code == 0
    assert result.output.count("✓") == len(STATEMENTS)
    assert not list(working_directory.iterdir())


def test_the_command_fails_on_a_faulty_oracle(cli, monkeypatch):
    oracle = create_faulty_oracle("rss", lambda exact: exact.rss + 1)
    monkeypatch.setattr("lsqcheck_oracle.solve", oracle)
    result = cli("theorem", "--cases", 5)
    assert result.exit_code == 1, result.output
    assert "✗ Theorem 1 (a)" in result.output
    assert "A = [[0]]" in result.output
