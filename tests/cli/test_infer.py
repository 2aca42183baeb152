"""The search for a contract, as a unit, and `lsqcheck infer` as a command."""

import json
import tomllib
from functools import cache

import numpy as np
import pytest
import scipy.linalg

from lsqcheck.engine.infer_search import ContractSearch, FailedCall
from lsqcheck.engine.plan import generate_run
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.call import InputFormat, SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import CallSequence
from tests.helpers import read_saved_report, solve_correctly, write_solver_file

SMALL = Contract(max_rows=10, max_cols=5)
SMALL_FLAGS = "--max-rows", 10, "--max-cols", 5, "--cases", 100


@cache
def generate_references(contract):
    return list(generate_run(contract, 0, 500 if contract == SMALL else 150))


def call_solver(solver, problem):
    """Return the result of `solver` on the arrays of `problem`, in its memory order."""
    order = "F" if problem.input_format.layout.startswith("fortran") else "C"
    try:
        with np.errstate(all="ignore"):
            return SolverResult(x=solver(np.array(problem.A, order=order), problem.b))
    except NotImplementedError:
        return SolverResult(call_error="unsupported")
    except ValueError:
        return SolverResult(call_error="raises")


def build_search(solver, contract=SMALL, fixed_fields=("dtype", "multi_rhs", "scale_invariant")):
    """Return a search that has each failure of `solver` on the problems of `contract`."""
    search = ContractSearch(SMALL, fixed_fields)
    for reference in generate_references(contract):
        result = call_solver(solver, reference.problem)
        verdict = Measurement(reference, result).get_verdict(contract.replace(min_norm=True))
        if verdict.status in ("fail", "unsupported"):
            search.add_call(CallSequence(reference.problem), result)
    return search


def solve_by_qr(A, b):
    Q, R = np.linalg.qr(A)
    return scipy.linalg.solve_triangular(R, Q.T @ b)


def solve_normal_equations(A, b):
    return np.linalg.solve(A.T @ A, A.T @ b)


def solve_with_high_cutoff(A, b):
    return np.linalg.lstsq(A, b, rcond=1e-6)[0]


def solve_for_basic_solution(A, b):
    x = solve_correctly(A, b)
    return x + np.abs(x).max() * scipy.linalg.null_space(A, rcond=1e-16)[:, len(A) :].sum(axis=1)


def assume_c_order(A, b):
    return solve_correctly(A.ravel(order="K").reshape(A.shape), b)


def raise_unless_overdetermined(A, b):
    if A.shape[0] <= A.shape[1]:
        raise ValueError("no degrees of freedom")
    return solve_correctly(A, b)


def raise_if_ill_conditioned(A, b):
    values = np.linalg.svdvals(A)
    if values[-1] <= 1e-7 * values[0]:
        raise ValueError("singular matrix")
    return solve_correctly(A, b)


@pytest.mark.parametrize(
    ("solver", "expected"),
    [
        (solve_correctly, {"min_norm": True}),
        (solve_by_qr, {"full_rank": True, "tall": True}),
        (solve_with_high_cutoff, {"rcond": 1e-6, "min_norm": True}),
        (solve_for_basic_solution, {}),
        (assume_c_order, {"skip": ("layouts",), "min_norm": True}),
        (raise_unless_overdetermined, {"overdetermined": True, "min_norm": True}),
        (raise_if_ill_conditioned, {"full_rank": True, "max_condition": 1e6, "min_norm": True}),
        (
            solve_normal_equations,
            {"full_rank": True, "tall": True, "skip": ("extreme-scales",), "accuracy": "squared"},
        ),
    ],
)
def test_the_strongest_contract_has_evidence_for_each_restriction(solver, expected):
    search = build_search(solver)
    assert search.find_fault() is None
    contract, restrictions, _ = search.find_strongest()
    assert contract == SMALL.replace(**expected)
    assert {evidence.term.field for evidence in restrictions} == expected.keys() - {"min_norm"}
    for term, _, call in restrictions:
        assert call.violates(term.remove_from(contract))
        assert not call.violates(contract)


@pytest.mark.parametrize(
    "solver",
    [
        lambda A, b: solve_correctly(A, b) * (1 + 1e-9),
        lambda A, b: solve_correctly(A, b) * (2 if A.shape[1] == 3 else 1),
        lambda A, b: solve_correctly(A, b) * (2 if A.shape[0] == A.shape[1] else 1),
        lambda A, b: solve_correctly(A, b) if A.all() else np.full(A.shape[1], np.nan),
    ],
    ids=["inaccurate", "three columns", "square", "zero entry"],
)
def test_a_fault_on_easy_problems_is_never_excused(solver):
    contract, failures = build_search(solver).find_fault()
    assert contract.max_condition == 100
    assert all(call.violates(contract) for call in failures)


def test_a_field_that_the_user_fixes_is_kept():
    search = build_search(solve_with_high_cutoff, fixed_fields=("rcond", "min_norm"))
    contract = search.find_strongest().contract
    assert (contract.rcond, contract.min_norm) == (0, False)


@pytest.mark.parametrize("error_class", [ValueError, NotImplementedError])
def test_a_dtype_that_fails_or_is_refused_is_not_claimed(error_class):
    def reject_complex(A, b):
        if np.iscomplexobj(A):
            raise error_class
        return solve_correctly(A, b)

    search = build_search(reject_complex, SMALL.replace(dtype=("complex128", "int64")), ())
    contract, restrictions, rejected = search.find_strongest()
    assert ("int64" in contract.dtype, "complex128" in contract.dtype) == (True, False)
    assert ([evidence.term.value for evidence in rejected], restrictions) == (["complex128"], [])


def test_the_flags_pass_a_run_and_each_restriction_has_a_small_example(cli):
    solver = write_solver_file("assert A.dtype == float and b.ndim == 1 and not is_wide(A)")
    result = cli("infer", solver, "--json", "--no-scale-invariant", *SMALL_FLAGS)
    document = json.loads(result.stdout)
    assert result.exit_code == 0
    assert " ".join(document["flags"]) == (
        "--tall --max-rows 10 --max-cols 5 --min-norm --no-scale-invariant"
    )
    (restriction,) = document["restrictions"]
    assert (restriction["flags"], restriction["symptoms"]) == (["--tall"], ["raises"])
    assert np.shape(restriction["example"]["problem"]["A"]) == (1, 2)
    assert ["--dtype", "float32"] in [entry["flags"] for entry in document["not_kept"]]
    assert cli("run", solver, *document["flags"], "--cases", 50, "--seed", 9).exit_code == 0


def test_a_presets_contract_is_replaced_and_printed_as_a_table(cli):
    result = cli("infer", "numpy", "--option", "rcond=1e-4", "--dtype", "float64", *SMALL_FLAGS)
    table = tomllib.loads(result.stdout[result.stdout.index("[tool") :])["tool"]["lsqcheck"]
    assert (result.exit_code, table["multi-rhs"], table["rcond"] > 0) == (0, True, True)
    assert "--option rcond=0.0001" in result.stdout


def test_many_refusals_call_for_a_restriction(cli):
    solver = write_solver_file(
        "if len(A) <= A.shape[1] or is_deficient(A): raise NotImplementedError"
    )
    flags = "--dtype", "float64", "--no-multi-rhs", "--no-scale-invariant", "--max-rows", 4
    result = cli("infer", solver, "--json", "--cases", 100, *flags)
    assert (result.exit_code, "--overdetermined" in json.loads(result.stdout)["flags"]) == (0, True)


def test_no_contract_fits_a_fault_and_the_finding_is_reported(cli):
    solver = write_solver_file("if A.shape[1] == 2: return -solve_correctly(A, b)")
    result = cli("infer", solver, "--json", *SMALL_FLAGS)
    assert (result.exit_code, json.loads(result.stdout)["flags"]) == (1, None)
    assert read_saved_report()["findings"][0]["shape"][1] == 2


def test_a_failure_is_simplified_to_show_whether_its_layout_scale_or_dtype_matters():
    arrays = {"A": np.eye(3, 2) * 2.0**40, "b": np.ones((3, 2))}
    problem = build_problem(arrays, "float32", input_format=InputFormat("fortran"))
    call = FailedCall(CallSequence(problem), SolverResult(call_error="raises"))
    simplified = FailedCall(CallSequence(call.simplify_problem("float64")), call.result)
    easy = ContractSearch(SMALL, ()).easy_contract
    assert (call.violates(easy), simplified.violates(easy)) == (False, True)
