"""A whole Python reproducer: the solver, the problem, the call, and the test of its result."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from lsqcheck_reports.formatting import escape_control_characters, format_vector
from lsqcheck_reports.model import Finding
from lsqcheck_reports.reproducer.arguments import PREVIOUS, ArgumentCode, Call, build_call_code
from lsqcheck_reports.reproducer.source import (
    list_used_names,
    render_template,
    split_leading_imports,
)
from lsqcheck_reports.reproducer.verification import render_verification

# For a timeout whose length an earlier format did not record.
_DEFAULT_TIMEOUT_SECONDS = 10
_IMPORTS = {
    "faulthandler": "import faulthandler",
    "subprocess": "import subprocess",
    "sys": "import sys",
    "time": "import time",
    "Mapping": "from collections.abc import Mapping",
    "Decimal": "from decimal import Decimal",
    "Fraction": "from fractions import Fraction",
    "np": "import numpy as np",
    "psutil": "import psutil",
    "sparse": "from scipy import sparse",
    "LinearOperator": "from scipy.sparse.linalg import LinearOperator",
}


class SolverCode(Protocol):
    """Python `code` that defines `solve`, which the script calls with `options`.

    `returns_mapping` is None if the type of the result is unknown. `may_exit` marks native code
    that can end the process.
    """

    @property
    def function_name(self) -> str: ...
    @property
    def code(self) -> str: ...
    @property
    def options(self) -> Mapping[str, Any]: ...
    @property
    def returns_mapping(self) -> bool | None: ...
    @property
    def may_exit(self) -> bool: ...


def render_script(
    finding: Finding,
    solver: SolverCode,
    calls: Sequence[Call],
    min_norm: bool,
    memory_limit: int | None = None,
) -> str:
    """Return a script that makes `calls`, and exits with status 0 only if the last one is right.

    With a `memory_limit`, in bytes, the script also fails if the solver uses more.
    """
    example, verification = finding.example, ""
    if finding.symptom != "mutates" and example.rank is not None:
        verification = render_verification(finding, min_norm, solver.returns_mapping)
    *previous_calls, call = calls
    previous = None
    if previous_calls:
        is_reused = call.problem.input_format.layout == "reused"
        previous = build_call_code(calls[0], solver.options, PREVIOUS, keeps_arguments=is_reused)
    current = build_call_code(
        call,
        solver.options,
        keeps_arguments=finding.symptom == "mutates",
        previous_arguments=calls[0].arguments if previous_calls else None,
        last_step=example.step if verification else None,
    )
    body = render_template(
        "call.py.jinja",
        symptom=finding.symptom,
        previous=previous,
        current=current,
        empty_x_shape=None if call.problem.b.size else call.problem.x_shape,
        timeout_seconds=_get_timeout_seconds(finding),
        is_finite=example.rank is not None,
        is_rational=call.problem.dtype == "rational",
        exact_text="" if finding.list_failed_checks() else format_vector(example.exact),
        verification=verification,
    )
    return _assemble_script(finding, solver, [solver.code], body, memory_limit)


def render_large_script(
    finding: Finding,
    solver: SolverCode,
    construction_code: str,
    check_code: str,
    memory_limit: int | None = None,
) -> str:
    """Return a script like that of `render_script`, which constructs its problem.

    `construction_code` defines the arguments, and `check_code` tests `x` and `intercept`.
    """
    construction = finding.example.problem.construction
    assert construction
    names = ["A", "b", "ridge"] if construction.ridge else ["A", "b"]
    body = render_template(
        "call_large.py.jinja",
        symptom=finding.symptom,
        construction=construction,
        call=ArgumentCode([], {name: name for name in names}).format_call(solver.options),
        timeout_seconds=_get_timeout_seconds(finding),
        check_code=check_code,
    )
    return _assemble_script(finding, solver, [solver.code, construction_code], body, memory_limit)


def _get_timeout_seconds(finding: Finding) -> int | None:
    """Return the reproducer's timeout if the symptom of `finding` is "hangs", and else None."""
    if finding.symptom != "hangs":
        return None
    return math.ceil(finding.example.waited) or _DEFAULT_TIMEOUT_SECONDS


def _assemble_script(
    finding: Finding,
    solver: SolverCode,
    modules: Sequence[str],
    body: str,
    memory_limit: int | None,
) -> str:
    """Return the title, the imports, the code of `modules`, any helpers, and then `body`."""
    example = finding.example
    module_imports, definitions = zip(*map(split_leading_imports, modules), strict=True)
    helpers = render_template(
        "helpers.py.jinja", names=list_used_names(body), dtype=example.problem.dtype
    )
    may_exit = solver.may_exit or example.error == "SystemExit"
    main = render_template(
        "main.py.jinja",
        runs_in_child=may_exit or "crashes" in (finding.symptom, *finding.symptoms),
        error=example.error,
        memory_limit=memory_limit,
        definitions=[code for code in (*definitions, helpers) if code],
        attempt_count=finding.attempt_count,
        body=body,
    )
    names = list_used_names(main)
    imports = {line for name, line in _IMPORTS.items() if name in names}.union(*module_imports)
    title = escape_control_characters(f"{solver.function_name}: {finding.title}.")
    docstring = title.replace("\\", "\\\\").replace('"', '\\"')
    header = f'"""{docstring}"""\n\n{_format_imports(imports)}\n\n'
    return f"{header}\n{main}\n" if main.startswith("def ") else f"{header}{main}\n"


def _format_imports(imports: set[str]) -> str:
    """Return the imports of the standard library, and then the others, each group sorted."""
    groups: tuple[list[str], list[str]] = ([], [])
    for line in sorted(imports, key=lambda line: (line.startswith("from"), line)):
        package = line.split()[1].partition(".")[0]
        groups[package not in sys.stdlib_module_names].append(line)
    return "\n\n".join("\n".join(group) for group in groups if group)
