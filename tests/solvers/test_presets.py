"""Each preset against its library, where that is installed."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lsqcheck.engine.plan import generate_run
from lsqcheck.solvers.conversion import parse_result
from lsqcheck.solvers.in_process import InProcessSession
from lsqcheck.worker.presets import PRESETS
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.generation.smoke_problems import create_smoke_problems
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from tests.helpers import read_saved_report
from tests.solvers.helpers import FEW_CASES, build_solver

# Aliases share a preset. A GPU preset needs hardware, and the streaming ones have their own tests.
NAMES = [
    name
    for name in {id(preset): name for name, preset in reversed(PRESETS.items())}.values()
    if name not in ("torch-cuda", "cupy")
    and not PRESETS[name].solve.__module__.endswith("streaming_presets")
]


def open_preset(name, **keywords):
    """Return an in-process session of the preset, or skip the test if its library is missing."""
    pytest.importorskip(PRESETS[name].module)
    return InProcessSession(replace(build_solver(name, **keywords), function=PRESETS[name].solve))


def judge_smoke_problem(session, options=None, **contract_changes):
    contract = session.solver.contract.replace(**contract_changes)
    problem = create_smoke_problems(contract)[0]
    return judge_result(
        ReferenceSolution(problem), session.call(problem, options=options), contract
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_preset_solves_an_easy_problem_in_each_dtype_and_with_each_workaround(name):
    session = open_preset(name)
    for dtype in session.solver.contract.dtype:
        assert judge_smoke_problem(session, dtype=(dtype,)).status == "pass"
    for workaround in session.solver.workarounds:
        assert (
            judge_smoke_problem(session, workaround.options, **workaround.contract).status == "pass"
        )


@pytest.mark.parametrize("name", NAMES)
def test_a_preset_takes_each_flag_that_it_offers(name):
    preset = PRESETS[name]
    for flag in preset.variants:
        others_off = dict.fromkeys(preset.variants, False)
        session = open_preset(name, **others_off | {flag: not preset.contract.get(flag)})
        assert not judge_smoke_problem(session).failed


@pytest.mark.parametrize("name", NAMES)
def test_the_code_for_a_reproducer_returns_what_the_preset_does(name, tmp_path):
    session = open_preset(name, sparse=False, operator=False)
    solver = session.solver
    problem = create_smoke_problems(solver.contract)[0]
    source = solver.target.get_source(solver.spec, problem, {})
    (tmp_path / "script.py").write_text(source.code, encoding="utf-8")
    arguments = {
        key: value if value.ndim else value.item() for key, value in problem.get_arguments().items()
    }
    (_, first), (_, second), *keywords = arguments.items()
    result = runpy.run_path(str(tmp_path / "script.py"))["solve"](first, second, **dict(keywords))
    assert isinstance(result, dict) == source.returns_mapping
    np.testing.assert_array_equal(parse_result(result, problem).x, session.call(problem).x)


def test_every_preset_cites_its_documentation():
    for preset in PRESETS.values():
        assert preset.documentation.url.startswith("https://")
        assert preset.documentation.statement.endswith(".")


def test_scikit_learn_is_not_blamed_for_its_documented_cutoff():
    session = open_preset("sklearn")
    problem = Problem.from_system(np.array([[1.0, 0], [0, 1e-8], [0, 0]]), np.ones(3))
    result = session.call(problem)
    assert result.auxiliary_outputs["rank"] == 1
    assert not judge_result(ReferenceSolution(problem), result, session.solver.contract).failed


def test_ridge_is_not_given_the_alpha_that_it_advises_against():
    contract = build_solver("sklearn-ridge", max_rows=4, max_cols=3, skip="layouts").contract
    assert all(reference.problem.ridge > 0 for reference in generate_run(contract, 0, 100))


def test_a_size_flag_does_not_give_a_simple_regression_more_columns():
    assert build_solver("scipy-linregress", max_cols=30).contract.max_cols == 1
    assert build_solver("mpmath", max_cols=30).contract.max_cols == 30


def test_an_option_reaches_the_library(cli):
    assert cli("run", "numpy", *FEW_CASES, "--option", "rcond=0.9").exit_code == 1
    assert read_saved_report()["solver"]["options"] == {"rcond": 0.9}


@pytest.mark.slow
@pytest.mark.windows
def test_scipy_has_a_finding_whose_reproducer_fails(cli):
    flags = "--cases", 400, "--max-rows", 12, "--max-cols", 6, "--only", "low-rank", "--jobs", 1
    assert cli("run", "scipy-gelsy", *flags, "--dtype", "float64").exit_code == 1
    finding = read_saved_report()["findings"][0]
    script, case = (Path("lsqcheck-out", finding[key]) for key in ("reproducer", "case"))
    process = subprocess.run([sys.executable, script], capture_output=True)
    assert (process.returncode, b"Traceback" in process.stderr) == (1, False)
    assert cli("replay", case).exit_code == 1


@pytest.mark.slow
@pytest.mark.windows
def test_presets_and_lapack_drivers_are_compared_in_two_jobs(cli):
    flags = "--cases", 60, "--max-rows", 5, "--max-cols", 3, "--jobs", 2
    result = cli("compare", "numpy", "lapack:numpy:gels", *flags)
    assert result.exit_code == 0, result.output
