"""The adapters in examples/, against the real libraries."""

import functools
import json
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from lsqcheck.solvers import protocol
from lsqcheck.solvers.conversion import build_request, convert_reply
from lsqcheck.solvers.targets import parse_target
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.outputs import OUTPUTS
from lsqcheck_reports.model import StoredProblem

CONFIG = Path(__file__).parents[2] / "examples" / "pyproject.toml"
SOLVERS = tomllib.loads(CONFIG.read_text(encoding="utf-8"))["tool"]["lsqcheck"]["solvers"]
AUXILIARY_OUTPUTS = {
    "gsl": {"rank", "rss"},
    "eigen-colpiv": {"rank"},
    "eigen-cod": {"rank"},
    "eigen-svd": {"rank", "singular_values"},
    "r-lm": {"rank", "rss"},
    "ml-matrix": set(),
    "ml-matrix-svd": set(),
}
ONE_SOLVER_PER_PROGRAM = ["gsl", "eigen-cod", "r-lm", "ml-matrix"]
EASY = Problem.from_system(np.array([[1.0, 2], [3, 5], [-1, 4]]), np.array([1.0, -2, 7]))
ECHO_ADAPTER = """
#include "lsqcheck.h"
static const char *solve(lsqcheck_problem *p, lsqcheck_answer *answer) {
    if (p->t) answer->x[0] = p->t[p->m - 1] + *p->ridge;
    if (p->C) answer->x[0] = p->C[p->p * p->n - 1] + p->d[0];
    if (p->clusters) answer->x[0] = p->clusters[2] + p->fixed_effects[3 * p->factor_count - 1];
    answer->x[1] = p->upper ? p->upper[1] : p->nonnegative + 2 * p->intercept;
    answer->intercept = p->b[0];
    answer->degrees_of_freedom = 5;
    lsqcheck_add_output(answer, "residuals", p->b, p->m);
    return NULL;
}
int main(void) { return lsqcheck_serve_forms(solve); }
"""


def build_plain_problem(A, b):
    return Problem.from_system(np.asarray(A), np.asarray(b))


def get_command(name):
    return parse_target(SOLVERS[name]["solver"]).arguments


@pytest.fixture
def call_adapter(run_command, built_directory):
    """A function that sends problems to one process of a command, and returns their results."""

    def call_adapter(command, *problems):
        requests = list(map(build_request, problems))
        versions = [2 if problem.forms else 1 for problem in problems]
        ids = range(1, len(problems) + 1)
        text = b"".join(map(protocol.encode_request, ids, requests, versions, strict=True)).decode()
        output = run_command(command, built_directory, text).splitlines()
        lines = [line for line in output if not protocol.decode_greeting(line)]
        prefixes = map(protocol.format_prefix, versions, ids, strict=True)
        return [
            convert_reply(protocol.decode_reply(line.removeprefix(prefix), request), problem)
            for line, prefix, request, problem in zip(
                lines, prefixes, requests, problems, strict=True
            )
        ]

    return call_adapter


@pytest.fixture(scope="session")
def get_findings(run_command, built_directory):
    """A function that returns the findings of an ordinary run, under the shipped contract."""

    @functools.cache
    def get_findings(name):
        case_count = "600" if name.startswith("eigen") else "100"
        flags = ["--cases", case_count, "--max-rows", "40", "--max-cols", "12", "--out", name]
        run_command(["lsqcheck", "run", name, *flags], built_directory, statuses=(0, 1))
        return json.loads((built_directory / name / "report.json").read_bytes())["findings"]

    return get_findings


@pytest.mark.parametrize("name", AUXILIARY_OUTPUTS)
def test_every_bit_is_kept(call_adapter, name):
    """[1] x = v is solved exactly, and [v] x = 1 by one division."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal(100) * 10.0 ** rng.integers(-100, 100, 100)
    rhs_values = [*values, 1 + 2**-52, 5e-324, -np.finfo(float).tiny, np.finfo(float).max]
    problems = [build_plain_problem([[1.0]], [value]) for value in rhs_values]
    problems += [build_plain_problem([[value]], [1.0]) for value in values]
    x = [result.x[0] for result in call_adapter(get_command(name), *problems)]
    assert x[: len(rhs_values)] == rhs_values
    # GSL's SVD rounds v. It reads A with the same code as Eigen, which does not.
    np.testing.assert_array_max_ulp(x[len(rhs_values) :], 1 / values, 4 if name == "gsl" else 0)


@pytest.mark.parametrize("name", AUXILIARY_OUTPUTS)
def test_the_outputs_equal_those_of_numpy(call_adapter, name):
    (result,) = call_adapter(get_command(name), EASY)
    x, rss, rank, singular_values = np.linalg.lstsq(*EASY)
    expected = {"rss": rss, "rank": rank, "singular_values": singular_values}
    np.testing.assert_allclose(result.x, x, rtol=1e-12)
    assert result.auxiliary_outputs.keys() == AUXILIARY_OUTPUTS[name]
    for key, values in result.auxiliary_outputs.items():
        np.testing.assert_allclose(values, expected[key], rtol=1e-12)


@pytest.mark.parametrize("name", SOLVERS)
def test_a_run_on_easy_problems_passes(run_command, built_directory, tmp_path, name):
    flags = ["--full-rank", "--overdetermined", "--max-condition", "1e4", "--max-cols", "6"]
    flags += ["--skip", "extreme-scales", "--skip", "constant-response", "--cases", "50"]
    run_command(
        ["lsqcheck", "run", name, *flags, "--jobs", "1", "--out", tmp_path], built_directory
    )
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert report["counts"]["passed"] >= 30
    assert report["environment"].keys() >= {"library", "function", "language"}


@pytest.mark.parametrize("name", ONE_SOLVER_PER_PROGRAM)
def test_an_unsupported_request_is_refused_and_the_next_is_answered(call_adapter, name):
    A, b = EASY
    systems = [(A.astype(dtype), b.astype(dtype)) for dtype in ("float32", "complex128", "int64")]
    systems += [(A.astype(int).astype(object), b.astype(int).astype(object)), (A, b[:, None])]
    problems = [build_plain_problem(*system) for system in systems]
    *refused, last = call_adapter(get_command(name), *problems, EASY)
    assert {result.call_error for result in refused} == {"unsupported"}
    assert last.call_error is None


@pytest.mark.parametrize("name", ONE_SOLVER_PER_PROGRAM)
def test_a_line_of_twenty_megabytes_is_read(call_adapter, name):
    A, x = np.random.default_rng(0).standard_normal((110_000, 10)), np.arange(1.0, 11)
    (result,) = call_adapter(get_command(name), build_plain_problem(A, A @ x))
    np.testing.assert_allclose(result.x, x, rtol=1e-9)


@pytest.mark.parametrize("name", ONE_SOLVER_PER_PROGRAM)
def test_an_unknown_version_of_the_protocol_is_refused(run_command, built_directory, name):
    request = protocol.encode_request_line(1, EASY, Contract()).decode().replace("/1", "/3")
    output = run_command(get_command(name), built_directory, request, statuses=(1, 2))
    assert all(map(protocol.decode_greeting, output.splitlines()))


@pytest.mark.parametrize(
    ("name", "A", "message"),
    [
        ("gsl", [[1.0, 2]], "not implemented"),
        ("r-lm", [[np.inf]], "Inf"),
        ("ml-matrix", [[0.0]], "singular"),
    ],
)
def test_a_library_error_is_a_reply_and_the_next_is_answered(call_adapter, name, A, message):
    first, second = call_adapter(get_command(name), build_plain_problem(A, [1.0]), EASY)
    assert (first.call_error, second.call_error) == ("raises", None)
    assert message in first.message


def test_r_gives_aliased_columns_zero(call_adapter):
    problem = build_plain_problem([[0.0, 1, 2, 0], [0, 0, 0, 1], [0, 0, 0, 0]], [3.0, 4, 5])
    results = call_adapter(get_command("r-lm"), problem, build_plain_problem([[0.0, 0]], [1.0]))
    assert [result.x.tolist() for result in results] == [[0, 3, 0, 4], [0, 0]]
    assert [result.auxiliary_outputs["rank"] for result in results] == [2, 0]


@pytest.mark.parametrize(
    ("covariance_type", "arrays"),
    [
        ("classical", {"intercept": True, "weights": [1, 2, 1, 3, 1, 2, 5, 1]}),
        ("HC3", {"intercept": True}),
        ("HC1", {"fixed_effects": [[7], [7], [-2], [-2], [7], [2**60], [2**60], [-2]]}),
        ("cluster", {"intercept": True, "clusters": [1, 1, 2, 2, 3, 3, 3, 9], "missing": True}),
    ],
)
def test_every_output_of_lm_passes(call_adapter, covariance_type, arrays):
    A, b = np.split(np.random.default_rng(0).standard_normal((8, 3)), [2], axis=1)
    if "missing" in arrays:
        b[2] = np.nan
    problem = build_problem({"A": A, "b": b.ravel(), **arrays})
    (result,) = call_adapter(["Rscript", "--vanilla", "r/lm.R", covariance_type], problem)
    assert OUTPUTS.keys() - result.auxiliary_outputs.keys() <= {
        "singular_values",
        "intercept_standard_error",
    }
    contract = Contract(covariance_type=covariance_type, **dict.fromkeys(arrays, True))
    verdict = judge_result(ReferenceSolution(problem), result, contract)
    assert (verdict.status, verdict.checks["covariance"].status) == ("pass", "pass")


@pytest.mark.parametrize("name", ["eigen-colpiv", "ml-matrix-svd"])
def test_a_saved_request_reproduces_the_reply(run_command, built_directory, get_findings, name):
    assert get_findings(name)
    for finding in get_findings(name):
        example, request_file = finding["example"], built_directory / name / finding["reproducer"]
        assert request_file.name.endswith(".request.txt")
        request = build_request(msgspec.convert(example["problem"], StoredProblem).to_problem())
        output = run_command(get_command(name), built_directory, request_file.read_text())
        reply = protocol.decode_reply(output.splitlines()[-1].split(" ", 2)[2], request)
        if example["returned"] is None:
            assert reply.error.message == example["message"]
        else:
            np.testing.assert_array_equal(reply.outputs["x"], np.array(example["returned"], float))


def test_the_known_faults_of_eigen_are_diagnosed(get_findings):
    assert {"missed-rank", "scale"} <= {
        finding["cause"] for finding in get_findings("eigen-colpiv")
    }


def test_make_builds_in_another_directory(run_command, unbuilt_directory, call_adapter):
    build_directory = unbuilt_directory / "elsewhere"
    command = ["make", "-C", "examples", f"BUILD={build_directory}", "gsl", "ml-matrix"]
    run_command(command, unbuilt_directory)
    assert not (unbuilt_directory / "examples" / "build").exists()
    for program in ([build_directory / "gsl"], ["node", build_directory / "js" / "solve.js"]):
        assert call_adapter(program, EASY)[0].call_error is None


def test_the_header_reads_every_form(run_command, unbuilt_directory, call_adapter):
    (unbuilt_directory / "echo.c").write_text(ECHO_ADAPTER)
    command = ["cc", "-Wall", "-Wextra", "-Werror", "-I", "examples/c", "echo.c", "-o", "echo"]
    run_command(command, unbuilt_directory)
    polynomial = {"t": [1.0, 2, 3], "b": EASY.b, "degree": 1, "ridge": 0.5}
    labels = {"clusters": [1, 1, -4], "fixed_effects": [[1, 2], [1, 2], [3, 9]]}
    arrays = [
        {**polynomial, "lower": [0, 0], "upper": [1, np.inf]},
        {**polynomial, "nonnegative": True},
        {**EASY.arrays, "C": [[1, 2]], "d": [4], "intercept": True},
        {**EASY.arrays, **labels},
    ]
    results = call_adapter([unbuilt_directory / "echo"], *map(build_problem, arrays))
    assert [result.x.tolist() for result in results] == [[3.5, np.inf], [3.5, 1], [6, 2], [5, 0]]
    for result in results:
        outputs = {key: values.tolist() for key, values in result.auxiliary_outputs.items()}
        assert outputs == {"degrees_of_freedom": 5, "residuals": EASY.b.tolist()}


def test_the_version_of_eigen_5_has_no_world_number(run_command, unbuilt_directory):
    source = (unbuilt_directory / "examples/cpp/eigen.cpp").read_text()
    (unbuilt_directory / "version.cpp").write_text(source[source.index("int main") :])
    parts = {"WORLD": 3, "MAJOR": 5, "MINOR": 0, "PATCH": 1}
    macros = [f"-DEIGEN_{name}_VERSION={number}" for name, number in parts.items()]
    output = run_command(["c++", "-E", *macros, "version.cpp"], unbuilt_directory)
    assert "version[] = {5, 0, 1}" in output


def test_the_workflow_needs_nothing_that_a_fork_lacks():
    workflow = (CONFIG.parent / "github" / "lsqcheck.yml").read_text()
    assert "vars." not in workflow.partition("jobs:")[2]
