"""`lsqcheck.parametrize`, in pytest runs of its own."""

import sys

import pytest

pytestmark = pytest.mark.slow

TEST_MODULE = """
import ctypes, os
import numpy as np, pytest
import lsqcheck

settings = {{"factor": 1}}

def solve(A, b):
    with open("calls", "a") as calls:
        calls.write(".")
    x = np.linalg.lstsq(A, b, rcond=1e-14)[0]
    return {wide_result} if len(A) < A.shape[1] else x

{setup}

@lsqcheck.parametrize({solver}, min_norm=True, max_rows=4, max_cols=3, **{keywords})
def test_solve({parameters}):
    {body}
"""
DEFAULT_PARTS = {
    "wide_result": "x * settings['factor']",
    "setup": "",
    "solver": "solve",
    "parameters": "check",
    "body": "check()",
}
C_LIBRARY = "ctypes.cdll.ucrtbase" if sys.platform == "win32" else "ctypes.CDLL(None)"


def run_pytest(pytester, *flags, **parts):
    """Run a test module that differs from the default in `parts`."""
    parts["keywords"] = {"cases": 60, **parts.get("keywords", {})}
    pytester.makepyfile(test_module=TEST_MODULE.format_map(DEFAULT_PARTS | parts))
    return pytester.runpytest_subprocess(*flags)


@pytest.mark.parametrize("flags", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_one_campaign_gives_an_item_for_each_check(pytester, flags):
    outcomes = run_pytest(pytester, *flags).parseoutcomes()
    assert outcomes.keys() == {"passed", "skipped"}
    assert outcomes["passed"] >= 5
    assert 60 < len((pytester.path / "calls").read_text()) < 70


def test_a_failure_is_reported_even_if_the_test_does_not_call_its_check(pytester):
    result = run_pytest(
        pytester, "-k", "projection", wide_result="2 * x", parameters="", body="pass"
    )
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["FAIL *", "*1x2*"])


@pytest.mark.parametrize(
    ("flags", "parts"),
    [
        pytest.param((), {}, marks=pytest.mark.windows, id="function"),
        pytest.param(
            ("--import-mode=importlib",), {"solver": "lambda A, b: solve(A, b)"}, id="lambda"
        ),
        pytest.param((), {"parameters": "check, tmp_path"}, id="fixture"),
    ],
)
def test_a_solver_that_exits_with_status_0_fails_the_test(pytester, flags, parts):
    keywords = {"cases": 8, "max_time": 12}  # The time limit shortens the shrinking.
    statement = f"{C_LIBRARY}.exit(0)"
    result = run_pytest(pytester, *flags, wide_result=statement, keywords=keywords, **parts)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*exited with status 0*"])


def test_a_solver_that_always_exits_fails_the_test(pytester):
    result = run_pytest(pytester, "-k", "projection", solver="lambda A, b: os._exit(0)")
    result.assert_outcomes(failed=1)


def test_the_solver_is_judged_with_the_state_that_a_fixture_sets(pytester):
    setup = "@pytest.fixture(autouse=True)\ndef fault(): settings['factor'] = 2"
    run_pytest(pytester, "-k", "projection", setup=setup).assert_outcomes(failed=1)


def test_the_solver_is_judged_with_the_state_that_conftest_sets(pytester):
    pytester.makeconftest("import numpy as np; np.correction = 1")
    solver = "lambda A, b: getattr(np, 'correction', 2) * solve(A, b)"
    run_pytest(pytester, "-k", "projection", solver=solver).assert_outcomes(passed=1)


def test_a_solver_that_cannot_be_pickled_is_called_in_process(pytester):
    solver = "lambda A, b, pointer=ctypes.pointer(ctypes.c_int()): solve(A, b)"
    run_pytest(pytester, "-k", "projection", solver=solver).assert_outcomes(passed=1)


def test_a_known_finding_is_xfailed(pytester):
    entry = '{"symptom": "wrong", "traits": ["wide"], "reason": "ticket 12"}'
    pytester.makefile(".json", known=f'{{"format": 1, "findings": [{entry}]}}')
    result = run_pytest(pytester, "-rx", wide_result="2 * x", keywords={"baseline": "known.json"})
    assert (result.ret, result.parseoutcomes()["xfailed"]) == (0, 1)
    result.stdout.fnmatch_lines(["*ticket 12*"])


@pytest.mark.parametrize(
    ("keywords", "line"), [({"tolerance": 0.1}, "FAILED *"), ({"typo": 1}, "lsqcheck: *typo*")]
)
def test_a_run_that_decides_nothing_or_cannot_start_fails(pytester, keywords, line):
    result = run_pytest(pytester, keywords=keywords)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines([line])


def test_each_xdist_environment_has_its_own_campaign(pytester):
    wide_result = "x * (2 if os.environ['PYTEST_XDIST_WORKER'] == 'gw1' else 1)"
    flags = "-k", "projection", "--dist", "each", "--tx", "2*popen"
    run_pytest(pytester, *flags, wide_result=wide_result).assert_outcomes(passed=1, failed=1)
