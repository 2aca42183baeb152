"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy until it is used."""

import hashlib
import os
import sys
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from lsqcheck.errors import UsageError

if TYPE_CHECKING:
    from lsqcheck_reports.report import Report

_SHARING_KEY = "lsqcheck_may_share"


def parametrize[Test: Callable[..., Any]](
    solver: Any, *, isolate: bool = True, **keywords: Any
) -> Callable[[Test], Test]:
    """Make a test item for each check, all from one campaign. The `keywords` are those of `check`.

        @lsqcheck.parametrize(solve, min_norm=True)
        def test_solve(check):
            check()

    Findings that a `baseline` knows are xfailed. A function is called in a child process, so that
    it cannot end pytest. With `isolate=False` it is called in pytest's, as a debugger needs.
    """
    from lsqcheck_properties.checks.verdict import CHECKS

    campaign = _Campaign(solver, isolate, keywords)
    names = [name for name in CHECKS if name != "digits"]  # That check needs a user's own data.
    mark = pytest.mark.parametrize("check", [Check(name, campaign) for name in names], ids=names)
    return lambda test: mark(pytest.mark.usefixtures("check")(test))


class _Campaign:
    """Runs once for all the items of a test function, even across pytest-xdist's workers."""

    def __init__(self, solver: Any, isolate: bool, keywords: dict[str, Any]) -> None:
        self._solver, self._isolate, self._keywords = solver, isolate, keywords
        self._result: Report | UsageError | None = None

    def get_report(self, item: pytest.Function) -> Report:
        """Return the campaign's report, running it if needed. Fail `item` if it cannot run."""
        if self._result is None:
            may_share = getattr(item.config, "workerinput", {}).get(_SHARING_KEY)
            is_local = item.config.option.basetemp  # A remote worker has none.
            try:
                self._result = (
                    self._run_shared(item) if may_share and is_local else self._run_campaign(item)
                )
            except UsageError as error:
                self._result = error
        if isinstance(self._result, UsageError):
            pytest.fail(f"lsqcheck: {self._result}", pytrace=False)
        return self._result

    def _run_campaign(self, item: pytest.Function) -> Report:
        from lsqcheck.api import check

        report = None
        if self._isolate and not isinstance(self._solver, str) and "executor" not in self._keywords:
            report = self._run_isolated(item)
        return check(self._solver, **self._keywords) if report is None else report

    def _run_isolated(self, item: pytest.Function) -> Report | None:
        """Check a copy of the solver in a child process, and return the report if it stands.

        It stands if the copy crashed or hung. Otherwise it stands only if the copy is equivalent,
        because the child lacks any state that fixtures or `conftest.py` have set up.
        """
        from lsqcheck.api import check
        from lsqcheck.config import find_config
        from lsqcheck.resolve import resolve_solver
        from lsqcheck.solvers.session_pool import have_equal_smoke_results
        from lsqcheck.solvers.sessions import SolverStartError
        from lsqcheck.solvers.under_test import PickledFunction

        try:
            copy: Any = PickledFunction.from_function(self._solver, item.module)
        except Exception:  # Pickling can raise any error.
            return None
        config = find_config()
        try:
            report = check(copy, **{"jobs": config.shared.get("jobs", 1), **self._keywords})
        except UsageError as error:
            if isinstance(error, SolverStartError) and error.call_error in ("crashes", "hangs"):
                raise
            return None
        if any(finding.symptom in ("crashes", "hangs") for finding in report.findings):
            return report
        if set(item.fixturenames) - {"check", "request"}:
            return None
        solvers = [resolve_solver(each, self._keywords, config)[0] for each in (copy, self._solver)]
        return report if have_equal_smoke_results(*solvers) else None

    def _run_shared(self, item: pytest.Function) -> Report:
        """Run the campaign, unless a worker with the same environment has stored its report."""
        from filelock import FileLock

        from lsqcheck.api import load_report
        from lsqcheck.files import write_atomically
        from lsqcheck_reports.model.storage import encode_json

        # Each worker's temporary directory is inside one that belongs to the whole pytest run.
        shared_directory = Path(item.config.option.basetemp).parent
        function_id = item.nodeid.removesuffix(item.name) + item.originalname
        variables = sorted(
            (name, value) for name, value in os.environ.items() if not name.startswith("PYTEST_")
        )
        key = ascii((function_id, sys.executable, sys.path, os.getcwd(), variables))
        path = shared_directory / f"lsqcheck-{hashlib.sha256(key.encode()).hexdigest()}.json"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(path, encode_json(self._run_campaign(item)))
        return load_report(path)


class Check:
    """One check of a campaign. Calling it passes, fails, xfails or skips the test."""

    report: Report

    def __init__(self, name: str, campaign: _Campaign) -> None:
        self.name, self.campaign = name, campaign

    def __call__(self) -> None:
        from lsqcheck_reports.render.junit import get_check_outcome

        __tracebackhide__ = True
        result = get_check_outcome(self.report, self.name)
        if result.outcome == "known":
            pytest.xfail(result.headline)
        if result.outcome == "skipped":
            pytest.skip(result.headline)
        if result.outcome != "passed":
            pytest.fail(result.details or result.headline, pytrace=False)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Forbid sharing under pytest-xdist's `--dist each`, where every worker is to be tested."""
    node.workerinput[_SHARING_KEY] = node.config.option.dist != "each"


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    """Run the campaign before a parametrized test, and its check after it."""
    __tracebackhide__ = True
    check = pyfuncitem.funcargs.get("check")
    if not isinstance(check, Check):
        return (yield)
    check.report = check.campaign.get_report(pyfuncitem)
    result = yield
    check()  # A test that forgets to call it must not pass for that reason.
    return result
