"""Python source that defines `solve` for a reproducer, which runs without lsqcheck."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from keyword import iskeyword
from pathlib import Path
from types import ModuleType
from typing import Any

from lsqcheck.worker import lapack_call
from lsqcheck.worker.loading import fit_estimator

# A script holds no local path. This file, beside it in the output directory, leads to the solver.
SOLVER_PATH_FILE = "solver-path.txt"

_MAX_LINE_LENGTH = 100

_SEARCH_PATH_CODE = f"""\
import sys
from pathlib import Path

# Put the solver beside this script, or run the script from the solver's directory.
directory = Path(__file__).parent
recorded = [file.read_text(encoding="utf-8") for file in directory.glob({SOLVER_PATH_FILE!r})]
sys.path[:0] = [str(directory), *recorded, "."]
"""
_RUN_FILE_TEMPLATE = """\
import runpy
path = next(filter(Path.is_file, (Path(entry, {filename!r}) for entry in sys.path)))
{variable} = runpy.run_path(str(path))[{attribute!r}]
"""
_IMPORT_MODULE_TEMPLATE = """\
import importlib
{variable} = getattr(importlib.import_module({module!r}), {attribute!r})
"""
_ESTIMATOR_TEMPLATE = """\
import copy
import functools
import numpy as np

{fit_estimator}

solve = functools.partial(fit_estimator, estimator, {flags!r})
"""
_LAPACK_TEMPLATE = """\
import functools
import os
{module}

recorded = Path(__file__).parent.glob({path_file!r})
default_library = next((file.read_text(encoding="utf-8") for file in recorded), {library!r})
library = open_library(os.environ.get("LAPACK_LIBRARY", default_library))
solve = functools.partial(call_driver, library, {driver!r})
"""


def build_import_code(source: str, attribute_path: str, variable: str, is_local: bool) -> str:
    """Return code that binds `variable` to `attribute_path` of `source`, a module or a file.

    A user's text enters the code only as a checked identifier, or through `repr`.
    """
    attribute, *nested_attributes = attribute_path.split(".")
    is_file = source.endswith(".py")
    module_parts = [Path(source).stem] if is_file else source.split(".")
    if all(map(_is_identifier, [*module_parts, attribute])):
        alias = "" if attribute == variable else f" as {variable}"
        code = f"from {'.'.join(module_parts)} import {attribute}{alias}\n"
    else:
        template = _RUN_FILE_TEMPLATE if is_file else _IMPORT_MODULE_TEMPLATE
        code = template.format(
            variable=variable, module=source, filename=Path(source).name, attribute=attribute
        )
    for name in nested_attributes:
        code += f"{variable} = getattr({variable}, {name!r})\n"
    return _SEARCH_PATH_CODE + code if is_local else code


def build_estimator_code(flags: list[str]) -> str:
    """Return code that defines `solve` from the variable `estimator`, under these form `flags`."""
    definition = _unparse_without_annotations(_parse(fit_estimator))
    return _ESTIMATOR_TEMPLATE.format(fit_estimator=definition, flags=flags)


def build_lapack_code(library: str, driver: str) -> str:
    """Return code that defines `solve` as a call of `driver` in the shared `library`."""
    return _LAPACK_TEMPLATE.format(
        module=_unparse_without_annotations(_parse(lapack_call)),
        path_file=SOLVER_PATH_FILE,
        library=library,
        driver=driver,
    )


def build_preset_code(
    function: Callable[..., Any],
    argument_names: Sequence[str],
    options: Mapping[str, Any],
    outputs: Collection[str] | None,
) -> str:
    """Return a preset's `function` as `solve`, specialised for one call.

    It takes the arguments in `argument_names`. The `options` and its other parameters become
    literals, and it returns only those of its outputs that are in `outputs`, if that is given.
    """
    parameters = inspect.signature(function).parameters
    constants = {
        name: options.get(name, parameter.default)
        for name, parameter in parameters.items()
        if name not in argument_names and parameter.kind != parameter.VAR_KEYWORD
    }
    keywords = [
        ast.keyword(name, ast.Name(name)) for name in argument_names if name not in parameters
    ]
    for name, value in options.items():
        if name not in parameters and _is_identifier(name):
            keywords.append(ast.keyword(name, _build_literal(value)))
        elif name not in parameters:
            keywords.append(ast.keyword(None, _build_literal({name: value})))
    definition = _parse(function).body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.name = "solve"
    definition.args = ast.arguments(args=[ast.arg(name) for name in argument_names])
    _Specializer(argument_names, constants, keywords, outputs).visit(definition)
    imports = [node for node in definition.body if isinstance(node, ast.Import | ast.ImportFrom)]
    definition.body = [node for node in definition.body if node not in imports]
    return _unparse_without_annotations(ast.Module([*imports, definition])) + "\n"


@dataclass
class _Specializer(ast.NodeTransformer):
    """Substitutes `constants`, replaces `**options` by `keywords`, and removes dead branches."""

    argument_names: Sequence[str]
    constants: Mapping[str, Any]
    keywords: list[ast.keyword]
    outputs: Collection[str] | None

    def visit_Name(self, node: ast.Name) -> ast.expr:
        """Replace a name that is in `constants` with a literal of its value."""
        return _build_literal(self.constants[node.id]) if node.id in self.constants else node

    def visit_keyword(self, node: ast.keyword) -> ast.AST | list[ast.keyword]:
        """Replace `**options` in a call with the explicit `keywords`."""
        return self.keywords if ast.unparse(node) == "**options" else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """Fold `is` or `==` of two constants, and `name is None` for one of `argument_names`."""
        match self.generic_visit(node):
            case ast.Compare(ast.Constant(left), [ast.Is() | ast.Eq()], [ast.Constant(right)]):
                return ast.Constant(left == right)
            case ast.Compare(ast.Name(name), [ast.Is()], [ast.Constant(None)]):
                return ast.Constant(False) if name in self.argument_names else node
        return node

    def visit_If(self, node: ast.If | ast.IfExp) -> Any:
        """Replace a conditional whose test is constant with the branch that it selects."""
        self.generic_visit(node)
        if isinstance(node.test, ast.Constant):
            return node.body if node.test.value else node.orelse
        return node

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        """Fold a conditional expression as `visit_If` folds a statement."""
        return self.visit_If(node)

    def visit_Return(self, node: ast.Return) -> ast.AST:
        """Remove from a returned dict literal the keys not in `outputs`, unless that is None."""
        self.generic_visit(node)
        if isinstance(node.value, ast.Dict) and self.outputs is not None:
            entries = zip(node.value.keys, node.value.values, strict=True)
            kept = {
                key: value for key, value in entries if ast.literal_eval(key or "") in self.outputs
            }
            node.value = ast.Dict(list(kept), list(kept.values()))
        return node


def _is_identifier(name: str) -> bool:
    """Return True if `name` is a Python identifier and not a keyword."""
    return name.isidentifier() and not iskeyword(name)


def _build_literal(value: Any) -> ast.expr:
    """Return the expression for a JSON-like `value`. Unlike `repr`, it handles NaN and infinity."""
    if isinstance(value, dict):
        keys, values = map(_build_literal, value), map(_build_literal, value.values())
        return ast.Dict(list(keys), list(values))
    if isinstance(value, list | tuple):
        return ast.List(list(map(_build_literal, value)))
    return ast.Constant(value.item() if hasattr(value, "item") else value)


def _parse(function_or_module: Callable[..., Any] | ModuleType) -> ast.Module:
    """Return the syntax tree of the source code of `function_or_module`."""
    return ast.parse(inspect.getsource(function_or_module))


def _unparse_without_annotations(module: ast.Module) -> str:
    """Return the source of `module` without its docstring, its annotations and their imports."""
    if ast.get_docstring(module):
        del module.body[0]
    source = ast.unparse(ast.fix_missing_locations(_AnnotationRemover().visit(module)))
    return _wrap_long_statements(source)


def _wrap_long_statements(source: str) -> str:
    """Return `source` with one argument or entry per line in each long call or dict."""
    lines = source.split("\n")
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Assign | ast.Return) or not node.value:
            continue
        if len(line := lines[node.lineno - 1]) <= _MAX_LINE_LENGTH:
            continue
        match node.value:
            case ast.Call(function, arguments, keywords):
                opening, closing = f"{ast.unparse(function)}(", ")"
                items = list(map(ast.unparse, [*arguments, *keywords]))
            case ast.Dict(keys, values):
                opening, closing = "{", "}"
                pairs = zip(keys, values, strict=True)
                items = [ast.unparse(ast.Dict([key], [value]))[1:-1] for key, value in pairs]
            case _:
                continue
        indent = " " * node.col_offset
        first_line = line.removesuffix(ast.unparse(node.value)) + opening
        item_lines = [f"{indent}    {item}," for item in items]
        lines[node.lineno - 1] = "\n".join([first_line, *item_lines, indent + closing])
    return "\n".join(lines)


class _AnnotationRemover(ast.NodeTransformer):
    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        """Remove an import from `__future__`, `typing` or `collections.abc`."""
        return None if node.module in ("__future__", "typing", "collections.abc") else node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """Remove the function's return annotation and the annotations inside it."""
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        """Remove the parameter's annotation."""
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        """Replace an annotated assignment with a plain one, or remove it if it has no value."""
        return ast.Assign([node.target], node.value) if node.value else None
