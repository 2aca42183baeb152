"""The tools for writing source code: templates, exact literals, and queries on a syntax tree."""

import ast
import math
import textwrap
from functools import cache
from typing import Any

import jinja2

from lsqcheck_properties.model.dtypes import Array

LINE_WIDTH = 100

# Above this, not every integer is a float64.
_MAX_EXACT_INTEGER = 2**53
_INDENT = " " * 4
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@cache
def _create_environment() -> jinja2.Environment:
    """Return the cached Jinja environment for the reproducer templates."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lsqcheck_reports.reproducer"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(format_list=format_list, format_literal=format_literal)
    return environment


def render_template(name: str, **context: Any) -> str:
    """Render a file of `templates`, without blank lines at either end."""
    return _create_environment().get_template(name).render(**context).strip("\n")


def render_snippet(snippet: str, **context: Any) -> str:
    """Render a template from the registry of checks or of forms."""
    return _create_environment().from_string(snippet).render(**context).strip("\n")


def format_literal(value: Any) -> str:
    """Return a Python expression for a number, a string or nested lists of these."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_literal, value))}]"
    if isinstance(value, complex):  # Its repr loses the sign of a zero part.
        return f"complex({format_literal(value.real)}, {format_literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", "np.inf").replace("nan", "np.nan")
    return repr(value)


def format_assignment(name: str, array: Array) -> str:
    """Return the statement that assigns `array` to `name`."""
    if not array.ndim:
        return f"{name} = {format_literal(array.item())}"
    dtype = "object" if array.dtype == object else f"np.{array.dtype}"
    if not array.size:
        return f"{name} = np.zeros({array.shape}, {dtype})"
    entries = array.astype(int) if _has_only_integers(array) else array
    return format_list(f"{name} = np.array(", entries.tolist(), f", {dtype})")


def format_list(prefix: str, entries: list[Any], suffix: str = "") -> str:
    """Return a list between `prefix` and `suffix`: on one line if it fits, else row by row."""
    line = prefix + format_literal(entries) + suffix
    if len(line) <= LINE_WIDTH:
        return line
    rows = [f"{format_literal(entry)}," for entry in entries]
    if isinstance(entries[0], list):
        lines = [line for row in rows for line in wrap_items(row, _INDENT + " ")]
    else:
        lines = wrap_items(" ".join(rows))
    return "\n".join([f"{prefix}[", *lines, f"]{suffix}"])


def wrap_items(text: str, continuation_indent: str = _INDENT) -> list[str]:
    """Return indented lines for comma-separated `text`, broken only at spaces."""
    return textwrap.wrap(
        text,
        LINE_WIDTH,
        initial_indent=_INDENT,
        subsequent_indent=continuation_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _has_only_integers(array: Array) -> bool:
    """Return True if a real float array can be written as integers, which have no negative zero."""
    if array.dtype.kind != "f" or not (abs(array) < _MAX_EXACT_INTEGER).all():
        return False
    return array.astype(int).astype(array.dtype).tobytes() == array.tobytes()


def list_used_names(source: str | ast.AST) -> set[str]:
    """Return the variables that `source` reads."""
    return {
        node.id
        for node in ast.walk(ast.parse(source) if isinstance(source, str) else source)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


def split_leading_imports(source: str) -> tuple[set[str], str]:
    """Return the imports with which `source` begins, and the rest of it."""
    imports, line_count = set(), 0
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            break
        imports.add(ast.unparse(statement))
        line_count = statement.end_lineno or statement.lineno
    return imports, "\n".join(source.split("\n")[line_count:]).strip("\n")


def extract_definition(source: str, name: str) -> str:
    """Return a module's `source` without the functions and classes that `name` does not need.

    Every other statement is kept, since it may have an effect on import.
    """
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # The file has changed since the run, or is for another Python.
        return source
    unused = [
        node for node in statements if isinstance(node, _Definition) and not node.decorator_list
    ]
    names = {name}.union(*(list_used_names(node) for node in statements if node not in unused))
    while needed := [node for node in unused if node.name in names]:
        unused = [node for node in unused if node not in needed]
        names = names.union(*map(list_used_names, needed))
    if name not in {node.name for node in statements if isinstance(node, _Definition)}:
        return source
    lines, kept, start = source.split("\n"), [], 0
    for node in statements:
        end = node.end_lineno or node.lineno
        if node not in unused:
            kept += lines[start:end]
        start = end
    return "\n".join(kept).strip("\n")
