"""Whatever a candidate function returns, the oracle is correct or raises an error."""

import inspect
import itertools
from functools import cache

import numpy as np
import pytest

from lsqcheck_oracle import gram_solver, rank, solve
from lsqcheck_oracle.arithmetic.rational import RationalMatrix
from lsqcheck_oracle.candidates import active_set, elimination, lifting, preconditioner, refinement
from lsqcheck_oracle.certificates import EchelonForm
from tests.oracle.matrices import build_matrix, make_rng
from tests.oracle.naive import (
    NaiveSolution,
    assert_same_floats,
    assert_square_roots,
    round_to_float,
)

CANDIDATE_FUNCTIONS = [
    (owner, name)
    for owner in (elimination, preconditioner, refinement, refinement.PreconditionedGram)
    for name, value in vars(owner).items()
    if inspect.isfunction(value)
    and not name.startswith("_")
    and value.__module__.startswith("lsqcheck_oracle.candidates")
]
SHAPES = TALL, WIDE = (6, 4), (4, 5)
CASES = [("normal", WIDE), ("repeated_column", TALL), ("ill_conditioned", TALL)]
CASES += [("low_rank", TALL), ("low_rank", WIDE), ("ill_and_repeated", TALL)]


def corrupt_value(value, fault):
    """Return a candidate of any type perturbed, truncated, or with its first entry zero."""
    match value:
        case RationalMatrix():
            integers = value.array << 70
            return RationalMatrix(corrupt_value(integers, fault), value.scale / 2**70)
        case EchelonForm():
            return EchelonForm(
                value.pivots[: -1 if fault == "truncated" else None],
                corrupt_value(value.rows, fault),
            )
        case tuple():
            return tuple(corrupt_value(part, fault) for part in value)
        case list() if value and isinstance(value[0], np.ndarray):
            return [corrupt_value(part, fault) for part in value]
        case list():
            return (
                value[:-1]
                if fault == "truncated"
                else [*value[:-1], (value[-1] + 1) * (fault == "perturbed")]
            )
        case np.ndarray() if fault == "truncated":
            return value[:-1] if value.dtype == object else value[:, :-1]
        case np.ndarray():
            value = value.copy()
            value[0] = (value[0] + 1) * (fault == "perturbed")
            return value
        case bool():
            return not value
    return value and (lambda *arguments: corrupt_value(value(*arguments), fault))


@cache
def build_case(kind, shape):
    A, b = build_matrix(kind, *shape), make_rng(kind).standard_normal(shape[0])
    naive = NaiveSolution(A, b)
    return A, b, naive, np.array([round_to_float(v) for v in naive.x])


def iterate_outcomes(kind, shape):
    """Yield True for each correct result and None for each error. Fail on a wrong result."""
    A, b, naive, x = build_case(kind, shape)
    dependent = tuple(j for j in range(shape[1]) if j not in naive.pivots)
    queries = [
        (lambda solution: solution.rank, lambda actual: actual == naive.rank),
        (
            lambda solution: solution.to_numpy(),
            lambda actual: assert_same_floats(actual, naive.x) is None,
        ),
        (
            lambda solution: solution.error(x),
            lambda actual: assert_square_roots(actual, naive.error(x)) is None,
        ),
        (
            lambda solution: solution.lengths(),
            lambda actual: assert_square_roots(actual, naive.lengths()) is None,
        ),
        (lambda solution: solution.x.tolist(), lambda actual: actual == naive.x.tolist()),
        (lambda solution: solution.dependent_columns, lambda actual: actual == dependent),
    ]
    solution = solve(A, b)
    for query, is_correct in queries:
        try:
            answer = query(solution)
        except ArithmeticError, ValueError, IndexError:
            yield None
        else:
            assert is_correct(answer)
            yield True


def inject_fault(monkeypatch, owner, name, fault):
    calls, original = [], getattr(owner, name)

    def call_with_fault(*arguments):
        calls.append(name)
        return corrupt_value(original(*arguments), fault)

    monkeypatch.setattr(owner, name, call_with_fault)
    return calls


@pytest.mark.parametrize("fault", ["perturbed", "truncated", "zero"])
@pytest.mark.parametrize(
    ("owner", "name"),
    CANDIDATE_FUNCTIONS,
    ids=lambda value: getattr(value, "__name__", value).split(".")[-1],
)
def test_a_fault_in_any_candidate_function(
    owner, name, fault, monkeypatch, large_code_paths, request
):
    calls = inject_fault(monkeypatch, owner, name, fault)
    if name == "solve_by_lifting":
        monkeypatch.setattr(elimination, "_MIN_LIFTING_SIZE", 0)
        monkeypatch.setattr(elimination, "_MIN_LIFTING_DETERMINANT_BITS", 0)
    if name == "solve_in_row_space":
        monkeypatch.setattr(gram_solver, "MAX_DIRECT_SIZE", 0)
        monkeypatch.setattr(rank, "MAX_ELIMINATION_SIZE", 9)
    for kind, shape in CASES:
        list(iterate_outcomes(kind, shape))
    assert calls or (
        name in ("is_numerically_null", "compute_from_qr", "build_refinement_solver")
        and "explicit" in request.node.name
    )


@pytest.mark.parametrize(
    "name", ["solve_nonsingular", "solve_min_norm", "solve_least_squares", "compute_echelon_form"]
)
def test_a_fault_in_a_small_exact_solve_is_refused(name, monkeypatch):
    inject_fault(monkeypatch, elimination, name, "perturbed")
    assert None in [
        outcome for shape in SHAPES for outcome in iterate_outcomes("repeated_column", shape)
    ]


def test_a_solution_that_is_not_the_min_norm_solution_is_refused(monkeypatch):
    monkeypatch.setattr(
        elimination, "solve_min_norm", lambda *_: RationalMatrix(np.array([[2], [0]], object))
    )
    with pytest.raises(ArithmeticError, match="no solution could be certified"):
        solve([[1, 1], [1, 1]], [2, 2]).x.tolist()


def test_lifting_that_stops_too_soon_is_refused(monkeypatch):
    monkeypatch.setattr(lifting, "_reconstruct_rationals", lambda _, p, M, C: RationalMatrix(C))
    with pytest.raises(ArithmeticError):
        solve(build_matrix("normal", 40, 36), np.arange(40)).x.tolist()


@pytest.mark.parametrize("states", [*itertools.product([-1, 0, 1, None], repeat=2)], ids=str)
def test_only_the_optimal_active_set_is_accepted(states, monkeypatch):
    """A state is the side of a fixed variable, or None for a free one."""
    free = [j for j, state in enumerate(states) if state is None]
    candidate = active_set.ActiveSet(free, np.array([state or 0 for state in states]))
    monkeypatch.setattr(active_set, "propose_active_sets", lambda *_: [candidate])
    solution = solve(np.eye(2), [-2, 3], lower=-1, upper=2)
    if states == (-1, 1):
        assert solution.x.tolist() == [-1, 2]
    else:
        with pytest.raises(ArithmeticError, match="no solution could be certified"):
            solution.x.tolist()


@pytest.mark.parametrize(
    "form", [{"ridge": 1}, {"ridge": 2, "intercept": True}, {"C": [[1, 1, 0]], "d": [1]}], ids=str
)
def test_a_fault_in_the_solve_of_a_form_is_refused(form, monkeypatch):
    inject_fault(monkeypatch, elimination, "solve_nonsingular", "perturbed")
    with pytest.raises(ArithmeticError):
        solve([[1, 2, 4], [3, 1, 1]], [1, 2], **form).x.tolist()
