"""A Python reproducer fails while the fault is there, and passes once it is fixed."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import lsqcheck
from benchmarks.isolated import run_without_lsqcheck
from lsqcheck.reproducers import build_reproducer
from lsqcheck.solvers.conversion import build_request
from lsqcheck.worker.arguments import build_arguments
from lsqcheck_properties.checks.verdict import CHECKS
from lsqcheck_properties.model.call import MEMORY_VIEWS, SPARSE_VARIANTS, InputFormat, SolverResult
from lsqcheck_properties.model.problem import Batch
from lsqcheck_reports.model import SolverSpec
from lsqcheck_reports.reproducer.arguments import build_argument_code
from lsqcheck_reports.reproducer.source import extract_definition, format_assignment
from tests.helpers import write_solver_file
from tests.reports.factories import A, B, make_problem, make_report, write_solver

PERTURB = "x *= 1.001"
IGNORE_FORMS = "x[:] = solve_exactly(A, b)['x']"
WEIGHTS = [1, 2.5, 0, 7]
TWO_RHS = np.column_stack([B, B[::-1]])
SINGULAR = np.array([[1.0, 2], [2, 4], [3, 6], [-1, -2]])
NEARLY_SINGULAR = SINGULAR + np.array([[0, 1e-6], [0, 0], [0, 0], [0, 0]])
ILL_POSED = np.diag([1, 1e-15, 0, 0])[:, :2]
COMPLEX = {"A": A + 1j * A[::-1], "b": B * (1 - 2j)}
BOX = {"lower": [-np.inf, 0], "upper": [0.1, np.inf]}
BATCH = Batch((make_problem(b=-B).arrays,), 1)
GROUPS = [[5, 0], [5, 0], [7, 0], [7, 0]]
FORWARD = {"accuracy": "forward"}
RESIDUAL = "minimal-residual"

# The problem, the fault, the contract's keywords, and the check that the script must repeat.
WRONG_X = {
    "default": (make_problem(), PERTURB, {}, RESIDUAL),
    "fitted values": (make_problem(), "x *= 1 + 1e-9", {}, "projection"),
    "huge": (make_problem(A=A * 1e250, b=B * 1e250), PERTURB, {}, RESIDUAL),
    "tiny": (make_problem(A=A * 1e-250, b=B * 1e-260), "x *= 1 + 1e-9", {}, "projection"),
    "zero b": (make_problem(b=0 * B), "x += 1e-200", {}, RESIDUAL),
    "float32": (make_problem("float32"), "x *= 2", {}, RESIDUAL),
    "int64": (make_problem("int64"), PERTURB, {}, RESIDUAL),
    "rational": (make_problem("rational"), "x[:] = x.astype(float)", {}, "projection"),
    "complex": (make_problem("complex64", **COMPLEX), "x[:] = x.conj()", {}, RESIDUAL),
    "second rhs": (make_problem(b=TWO_RHS), "x[:, 1] = 0", {}, RESIDUAL),
    "coefficients": (make_problem(), PERTURB, FORWARD, "coefficients"),
    "row space": (make_problem(A=SINGULAR), PERTURB, FORWARD, "coefficients"),
    "gradient": (
        make_problem(A=NEARLY_SINGULAR, b=[1, 2, 4, 2]),
        "x += 1e-10",
        {},
        "normal-equations",
    ),
    "backward": (make_problem(A=ILL_POSED), "x[:] = 0", {}, "backward-error"),
    "huge x": (make_problem(A=ILL_POSED), "x[1] = 1e30", {}, "no-worse-than-zero"),
    "scaled": (
        make_problem(A=A * [1, 1e-17]),
        "x[1] = 0",
        {"scale_invariant": True} | FORWARD,
        "coefficients",
    ),
    "digits": (
        make_problem(A=NEARLY_SINGULAR, b=NEARLY_SINGULAR[:, 0]),
        "x += 1e-14",
        {"min_digits": 15},
        "digits",
    ),
    "cutoff": (
        make_problem("float32", A=np.diag([1, 3e-5, 0, 0])[:, :2]),
        "x[1] = 0",
        {"rcond": 1e-6},
        "cutoff",
    ),
    "minimum norm": (make_problem(A=SINGULAR), "x += [2, -1]", {"min_norm": True}, "minimum-norm"),
    "minimum norm, intercept": (
        make_problem(A=np.ones((4, 1)), intercept=True),
        "x += 1; result['intercept'] -= 1",
        {"min_norm": True},
        "minimum-norm",
    ),
    "no rows": (make_problem(A=np.zeros((0, 2)), b=[]), "x += 1", {}, "coefficients"),
    "weights": (make_problem(weights=WEIGHTS), IGNORE_FORMS, {}, RESIDUAL),
    "intercept": (make_problem(intercept=True), "result['intercept'] += 1", {}, RESIDUAL),
    "ridge": (make_problem(ridge=3), IGNORE_FORMS, {}, RESIDUAL),
    "three forms": (make_problem(intercept=True, weights=WEIGHTS, ridge=3), PERTURB, {}, RESIDUAL),
    "complex forms": (
        make_problem(
            "complex128", A=COMPLEX["A"], b=TWO_RHS, intercept=True, weights=WEIGHTS, ridge=3
        ),
        "x[:, 1] *= 1j",
        {},
        RESIDUAL,
    ),
    "rational forms": (
        make_problem("rational", weights=WEIGHTS, ridge=3),
        "x *= 2",
        {},
        "projection",
    ),
    "negative": (make_problem(b=-B, nonnegative=True), "x -= 1", {}, "feasibility"),
    "nonnegative": (make_problem(nonnegative=True, intercept=True), "x[:] = 0", {}, RESIDUAL),
    "outside bounds": (make_problem(**BOX), "x[0] = 1", {}, "feasibility"),
    "within bounds": (make_problem(lower=[0.1, 0.2], upper=[5, 5]), "x[1] = 4", {}, RESIDUAL),
    "optimality": (
        make_problem(A=SINGULAR, lower=[-9, -9], upper=[9, 9]),
        "x[1] += 1e-9",
        {},
        "optimality",
    ),
    "violates Cx = d": (make_problem(C=[[1, 1]], d=[1]), PERTURB, {}, "feasibility"),
    "satisfies Cx = d": (make_problem(C=[[1, 1]], d=[1]), "x += [1, -1]", {}, "projection"),
    "polynomial": (
        make_problem(t=[0, 1, 2, 5], degree=2, weights=WEIGHTS),
        "x[:] = x[::-1]",
        {},
        RESIDUAL,
    ),
    "missing": (
        make_problem(b=[3, np.nan, -1, 2], weights=[1, 2, np.nan, 4], missing=True),
        PERTURB,
        {},
        RESIDUAL,
    ),
    "fixed effects": (
        make_problem(b=[1003, 1004, -1, 2], fixed_effects=GROUPS, weights=[1, 2, 3, 4], ridge=1),
        "x *= 1.1",
        {},
        RESIDUAL,
    ),
    "complex fixed effects": (
        make_problem("complex128", **COMPLEX, fixed_effects=GROUPS),
        PERTURB,
        FORWARD,
        "coefficients",
    ),
    "gls": (make_problem(error_covariance=np.eye(4) + np.outer(B, B)), IGNORE_FORMS, {}, RESIDUAL),
    "layout": (
        make_problem(input_format=InputFormat("strided+fortran")),
        "x *= A.strides[1] / 8",
        {},
        RESIDUAL,
    ),
    "sparse": (
        make_problem(input_format=InputFormat("c", "coo", SPARSE_VARIANTS)),
        "x *= A.nnz / 8",
        {},
        RESIDUAL,
    ),
    "operator": (make_problem(input_format=InputFormat("c", "operator")), PERTURB, {}, RESIDUAL),
    "batch": (make_problem(batch=BATCH), "x[1] = x[0]", {}, RESIDUAL),
}
RSS = "((b - A @ x) ** 2).sum(axis=0)"
ERRORS = f"np.sqrt(np.multiply.outer(np.diag(np.linalg.inv(A.T @ A)), {RSS}) / {{}})"
# The problem, an output's key, a wrong value of it, and the right one.
WRONG_OUTPUTS = {
    "rank": (make_problem(), "rank", "1", "2"),
    "rank in a batch": (make_problem(batch=BATCH), "rank", "[2, 1]", "[2, 2]"),
    "rss": (make_problem(), "rss", "0", RSS),
    "negative rss": (make_problem(ridge=1), "rss", "-1", RSS),
    "rational rss": (make_problem("rational"), "rss", f"float({RSS})", RSS),
    "singular values": (make_problem(), "singular_values", "[1, 1]", "np.linalg.svd(A)[1][::-1]"),
    "standard errors": (make_problem(), "standard_errors", ERRORS.format(4), ERRORS.format(2)),
    "second rhs": (
        make_problem(b=TWO_RHS),
        "standard_errors",
        ERRORS.format("[2, 3]"),
        ERRORS.format(2),
    ),
    "wrong shape": (make_problem(), "standard_errors", "[1, 2, 3]", ERRORS.format(2)),
    "undefined": (make_problem(A=A[:2], b=B[:2]), "standard_errors", "[0, 0]", "[np.nan, np.inf]"),
    "covariance": (
        make_problem(),
        "covariance",
        "np.eye(2)",
        f"np.linalg.inv(A.T @ A) * {RSS} / 2",
    ),
    "many rows": (
        make_problem(A=np.tile(A, (5, 1)), b=np.tile(B, 5)),
        "residuals",
        "b",
        "b - A @ x",
    ),
    "fitted rows": (
        make_problem(b=[3, np.nan, -1, 2], missing=True),
        "fitted_values",
        "b",
        "(A @ x)[b == b]",
    ),
    "wrong type": (make_problem(), "rank", "'two'", "2"),
}
# The problem, the fault, and a part of the script's output.
FAILED_CALLS = {
    "non-finite": (make_problem(), "x[0] = np.nan", "NaN"),
    "non-finite intercept": (make_problem(intercept=True), "result['intercept'] *= np.inf", "NaN"),
    "non-finite second rhs": (make_problem(b=TWO_RHS), "x[0, 1] = np.inf", "NaN"),
    "wrong shape": (make_problem(), "result = b", "shape (4,)"),
    "row vector": (make_problem(), "result = x[None]", "shape (1, 2)"),
    "complex x": (make_problem(), "result = x + 1j", "complex"),
    "no rhs": (make_problem(b=np.zeros((4, 0))), "result = [1, 2]", "shape (2,)"),
    "mutates": (make_problem(weights=WEIGHTS), "arrays['weights'] *= 2", "changed weights"),
    "raises": (make_problem(), "raise KeyError", "exact x"),
}


@pytest.fixture
def run_script(working_directory, monkeypatch, capsys):
    """A function that runs a report's reproducer in this process, and returns (failed, output)."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run_script(report):
        text = build_reproducer(report.findings[0], report).text
        assert str(working_directory) not in text
        Path("script.py").write_text(text, encoding="utf-8")
        try:
            runpy.run_path(str(working_directory / "script.py"))
        except (SystemExit, KeyError) as exception:
            return True, capsys.readouterr().out + str(exception)
        finally:
            sys.modules.pop("planted", None)
        return False, capsys.readouterr().out

    return run_script


@pytest.mark.parametrize("name", WRONG_X)
def test_script_repeats_the_judges_measurement(run_script, name):
    problem, fault, keywords, check = WRONG_X[name]
    report = make_report(problem, fault, **keywords)
    failed, output = run_script(report)
    assert failed
    assert f"FAIL: {CHECKS[check].title}" in output
    (row,) = (row for row in report.findings[0].example.checks if row.name == check)
    error = float(re.search(r"the error is (\S+),", output)[1])
    assert error == pytest.approx(row.defect, rel=0.06, abs=0) or not row.limit
    write_solver(problem)
    assert not run_script(report)[0]


def test_every_check_of_x_is_covered():
    checks_of_x = {name for name, check in CHECKS.items() if check.symptom and not check.output}
    assert {case[3] for case in WRONG_X.values()} == checks_of_x


@pytest.mark.parametrize("name", WRONG_OUTPUTS)
def test_script_fails_until_the_output_is_right(run_script, name):
    problem, key, wrong_value, right_value = WRONG_OUTPUTS[name]
    report = make_report(problem, f"result[{key!r}] = {wrong_value}")
    failed, output = run_script(report)
    assert failed
    assert key in output.rpartition("FAIL")[2]
    write_solver(problem, f"result[{key!r}] = {right_value}")
    assert not run_script(report)[0]


@pytest.mark.parametrize("name", FAILED_CALLS)
def test_script_fails_until_the_call_succeeds(run_script, name):
    problem, fault, expected_text = FAILED_CALLS[name]
    report = make_report(problem, fault)
    failed, output = run_script(report)
    assert failed
    assert expected_text in output
    write_solver(problem)
    assert not run_script(report)[0]


@pytest.mark.parametrize("name", sorted(WRONG_X.keys() - {"digits", "cutoff", "huge x"}))
def test_script_of_an_exception_verifies_a_later_answer(run_script, name):
    """Another build of a solver that raised may return garbage instead."""
    problem, _, keywords, _ = WRONG_X[name]
    report = make_report(problem, "raise KeyError", **keywords)
    write_solver(problem, "x += 1 + 9 * abs(x).max()")
    assert run_script(report)[0]
    write_solver(problem)
    assert not run_script(report)[0]


@pytest.mark.parametrize("layout", ["c", "reused"])
def test_script_makes_the_previous_call(run_script, layout):
    fault = f"x *= 2 if calls and (calls[0] is A) == {layout != 'c'} else 1\ncalls.append(A)"
    problem = make_problem(input_format=InputFormat(layout))
    report = make_report(problem, fault, previous=make_problem(b=-B))
    assert run_script(report)[0]
    write_solver(problem)
    assert not run_script(report)[0]


@pytest.mark.parametrize(("repeats", "cause"), [((5, 20), "unknown"), ((20, 20), "state")])
def test_script_calls_a_flaky_solver_repeatedly(run_script, repeats, cause):
    report = make_report(make_problem(), PERTURB)
    report.findings[0].repeats, report.findings[0].cause = repeats, cause
    write_solver(make_problem(), "calls.append(0)\nx *= 1 + (len(calls) == 7)")
    assert run_script(report)[0]


@pytest.mark.parametrize("layout", [*MEMORY_VIEWS, "shared", "fortran+reversed"])
def test_argument_code_rebuilds_the_strides(layout):
    variants = (
        {},
        {"b": TWO_RHS, "weights": WEIGHTS},
        {"A": A[:1, :1], "b": B[:1]},
        {"batch": BATCH},
    )
    for fields in variants:
        problem = make_problem(input_format=InputFormat(layout), **fields)
        arguments = build_arguments(build_request(problem))
        statements, expressions = build_argument_code(arguments)
        exec("\n".join(statements), variables := {"np": np, **problem.get_arguments()})
        for name, expression in expressions.items():
            rebuilt, original = eval(expression, variables), arguments[name]
            assert rebuilt.tolist() == original.tolist()
            assert rebuilt.flags.writeable == original.flags.writeable
            assert rebuilt.strides == original.strides or rebuilt.size == 1


@pytest.mark.parametrize(
    "array",
    [
        np.array([[-0.0, 1], [2, 3]]),
        np.array([np.inf, -np.inf, np.nan, 5e-324]),
        np.array([2.0**60, 1]),
        np.array([complex(-0.0, 0.1)], np.complex64),
        np.arange(600, dtype=np.float32).reshape(2, 3, 100) / 7,
        np.zeros((0, 3), np.int64),
    ],
)
def test_literal_reads_back_bit_for_bit(array):
    statement = format_assignment("value", array)
    exec(statement, variables := {"np": np})
    value = variables["value"]
    assert (value.dtype, value.shape, value.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )
    assert max(map(len, statement.splitlines())) <= 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("result", "faults"),
    [
        (
            SolverResult(call_error="crashes", error_type="status 0"),
            ["os._exit(0)", "os.abort()", "print('illegal value'); return np.zeros(2)"],
        ),
        (SolverResult(call_error="crashes", error_type="status 42"), ["os._exit(42)"]),
        (SolverResult(call_error="raises", error_type="SystemExit"), ["sys.exit(0)"]),
        (SolverResult(call_error="hangs", timeout_seconds=0.5), ["time.sleep(5)", "return None"]),
    ],
)
def test_script_never_exits_with_0_unless_the_answer_is_right(working_directory, result, faults):
    report = make_report(make_problem(), result=result)
    Path("script.py").write_text(build_reproducer(report.findings[0], report).text)
    for fault in faults:
        write_solver_file(fault, "planted.py")
        assert run_without_lsqcheck("script.py").returncode == 1, fault
    write_solver_file("pass", "planted.py")
    assert run_without_lsqcheck("script.py").returncode == 0


@pytest.mark.slow
def test_script_enforces_the_memory_limit(working_directory, monkeypatch):
    monkeypatch.setattr("lsqcheck.reproducers.get_memory_limit", lambda: 2**27)
    report = make_report(
        make_problem(), result=SolverResult(call_error="crashes", error_type="memory")
    )
    Path("script.py").write_text(build_reproducer(report.findings[0], report).text)
    write_solver_file("data = np.ones(2**25); time.sleep(5)", "planted.py")
    completed = run_without_lsqcheck("script.py")
    assert (completed.returncode, "memory limit" in completed.stdout) == (1, True)


@pytest.mark.slow
def test_script_accepts_an_exception_on_non_finite_input(working_directory):
    result = SolverResult(call_error="crashes", error_type="signal 6")
    lsqcheck.write_report(make_report(make_problem(A=A * np.inf), result=result), "out")
    for body, status in (("os.abort()", 1), ("raise ValueError('not finite')", 0)):
        write_solver_file(body, "planted.py")
        assert run_without_lsqcheck("out/crashes.py").returncode == status


@pytest.mark.slow
def test_script_detects_a_lapack_error_that_does_not_stop_the_process(working_directory):
    """On this input reference LAPACK stops, while OpenBLAS prints an error and returns."""
    entries = np.random.default_rng(0).integers(-9, 10, (3, 865))
    input_format = InputFormat(call_variants=("less-work",))
    problem = make_problem(A=entries, b=[8, 8, 8], input_format=input_format)
    report = make_report(problem, result=SolverResult(call_error="crashes", error_type="status 0"))
    report.solver = SolverSpec(name="gelsd", target="lapack:scipy:gelsd")
    Path("script.py").write_text(build_reproducer(report.findings[0], report).text)
    completed = run_without_lsqcheck("script.py")
    assert "illegal" in completed.stdout + completed.stderr
    assert completed.returncode == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["solver.py", "my solver-1.0.py"])
def test_script_runs_in_the_output_directory_and_elsewhere(
    working_directory, tmp_path_factory, name
):
    output_directory, other_directory = map(tmp_path_factory.mktemp, ("out", "other"))
    lsqcheck.write_report(make_report(make_problem(), PERTURB, name=name), output_directory)
    write_solver_file("return solve_correctly(A, b) * 2", name)
    assert "FAIL: minimal residual" in run_without_lsqcheck(output_directory / "wrong.py").stderr
    shutil.copy(output_directory / "wrong.py", other_directory)
    write_solver_file("pass", other_directory / name)
    assert run_without_lsqcheck(other_directory / "wrong.py").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "keyword"),
    [("scipy", "cond"), ("numpy.linalg:lstsq", "rcond"), ("lapack:scipy:gelss", "rcond")],
)
def test_script_of_a_library_needs_no_lsqcheck(working_directory, target, keyword):
    report = make_report(make_problem(), PERTURB)
    for cutoff, status in ((0.9, 1), (1e-12, 0)):
        report.solver = SolverSpec(name=target, target=target, options={keyword: cutoff})
        Path("script.py").write_text(build_reproducer(report.findings[0], report).text)
        completed = run_without_lsqcheck("script.py")
        assert (completed.returncode, "exact x" in completed.stdout) == (status, True)


def test_wrapper_source_omits_only_unused_definitions():
    parts = [
        "import numpy as np\nSCALE = 2",
        "# A comment.\ndef unused(A):\n    return prepare(A)",
        "def prepare(A):\n    return SCALE * A",
        "def solve(A, b):\n    return prepare(A), b",
    ]
    source = "\n\n\n".join(parts)
    assert extract_definition(source, "solve") == "\n\n\n".join([parts[0], *parts[2:]])
