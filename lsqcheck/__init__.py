"""Check any linear least-squares solver against an exact oracle.

Names load on first use, because the pytest plugin imports this package in every pytest run.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lsqcheck import strategies as strategies
    from lsqcheck.api import check as check
    from lsqcheck.api import load_report as load_report
    from lsqcheck.assertions import assert_least_squares as assert_least_squares
    from lsqcheck.assertions import judge as judge
    from lsqcheck.errors import UndecidedWarning as UndecidedWarning
    from lsqcheck.errors import UsageError as UsageError
    from lsqcheck.output import write_report as write_report
    from lsqcheck.pytest_plugin import parametrize as parametrize
    from lsqcheck.state_machine import create_state_machine as create_state_machine
    from lsqcheck_oracle import ComplexFraction as ComplexFraction
    from lsqcheck_oracle import ScaledColumns as ScaledColumns
    from lsqcheck_oracle import Solution as Solution
    from lsqcheck_oracle import solve as solve
    from lsqcheck_properties.checks.verdict import Verdict as Verdict
    from lsqcheck_properties.model.problem import Problem as Problem
    from lsqcheck_reports.model import Finding as Finding
    from lsqcheck_reports.report import Report as Report

_LOCATIONS = {
    "ComplexFraction": "lsqcheck_oracle:ComplexFraction",
    "Finding": "lsqcheck_reports.model:Finding",
    "Problem": "lsqcheck_properties.model.problem:Problem",
    "Report": "lsqcheck_reports.report:Report",
    "ScaledColumns": "lsqcheck_oracle:ScaledColumns",
    "Solution": "lsqcheck_oracle:Solution",
    "UndecidedWarning": "lsqcheck.errors:UndecidedWarning",
    "UsageError": "lsqcheck.errors:UsageError",
    "Verdict": "lsqcheck_properties.checks.verdict:Verdict",
    "assert_least_squares": "lsqcheck.assertions:assert_least_squares",
    "check": "lsqcheck.api:check",
    "create_state_machine": "lsqcheck.state_machine:create_state_machine",
    "judge": "lsqcheck.assertions:judge",
    "load_report": "lsqcheck.api:load_report",
    "parametrize": "lsqcheck.pytest_plugin:parametrize",
    "solve": "lsqcheck_oracle:solve",
    "strategies": "lsqcheck.strategies:",
    "write_report": "lsqcheck.output:write_report",
}
if not TYPE_CHECKING:
    __all__ = list(_LOCATIONS)


def __getattr__(name: str) -> Any:
    """Import the public object `name` on its first use."""
    if name not in _LOCATIONS:
        raise AttributeError(f"module 'lsqcheck' has no attribute {name!r}")
    return globals().setdefault(name, resolve_name(_LOCATIONS[name]))


def __dir__() -> list[str]:
    return list(_LOCATIONS)
