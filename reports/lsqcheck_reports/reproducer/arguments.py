"""Statements that repeat a call, with the memory layout and container of each argument."""

from collections.abc import Mapping
from keyword import iskeyword
from typing import Any, Literal, NamedTuple

import numpy as np

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.problem import Problem
from lsqcheck_reports.messages.problem import list_incremental_calls
from lsqcheck_reports.reproducer.source import format_assignment, format_literal

# The suffix of the variables that belong to the previous call.
PREVIOUS = "_previous"

# The value of the memory around a view, which a solver must not read.
_PADDING = 77


class Call(NamedTuple):
    """A problem, and its `arguments` as the solver received them."""

    problem: Problem
    arguments: dict[str, Any]


class CallCode(NamedTuple):
    """`assignments` define a problem's arrays. After `statements`, `expression` is its result.

    `array_arguments` has the dense value of each array that the solver could modify.
    """

    assignments: list[str]
    statements: list[str]
    expression: str
    array_arguments: dict[str, str]


class ArgumentCode(NamedTuple):
    """`expressions` has one for each argument, which is valid after `statements`."""

    statements: list[str]
    expressions: dict[str, str]

    def assign_variables(self, suffix: str = "") -> ArgumentCode:
        """Return the same code with a variable for each argument, so that it outlives the call."""
        statements, variables = list(self.statements), dict(self.expressions)
        for name, expression in self.expressions.items():
            if not expression.isidentifier():
                variables[name] = _get_variable(name + suffix)
                statements.append(f"{variables[name]} = {expression}")
        return ArgumentCode(statements, variables)

    def format_call(self, options: Mapping[str, Any]) -> str:
        """Return the call of `solve`, with the first two arguments by position."""
        (_, first), (_, second), *keywords = self.expressions.items()
        return _format_solve_call([first, second], dict(keywords), options)


def build_call_code(
    call: Call,
    options: Mapping[str, Any],
    suffix: str = "",
    keeps_arguments: bool = False,
    previous_arguments: Mapping[str, Any] | None = None,
    last_step: int | None = None,
) -> CallCode:
    """Return the code of `call`, whose variables end in `suffix`.

    If `keeps_arguments` is True, each argument gets a variable. An incremental problem ends at
    `last_step`, if that is given.
    """
    if call.problem.has_form("incremental"):
        return _build_incremental_code(call.problem, options, suffix, last_step)
    arrays = call.problem.get_arguments()
    code = build_argument_code(call.arguments, suffix, previous_arguments)
    if keeps_arguments:
        code = code.assign_variables(suffix)
    array_arguments = {
        name: code.expressions[name] + (".toarray()" if hasattr(value, "nnz") else "")
        for name, value in call.arguments.items()
        if hasattr(value, "nnz") or isinstance(value, np.ndarray)
    }
    assignments = [format_assignment(name + suffix, array) for name, array in arrays.items()]
    return CallCode(assignments, code.statements, code.format_call(options), array_arguments)


def _build_incremental_code(
    problem: Problem, options: Mapping[str, Any], suffix: str, last_step: int | None
) -> CallCode:
    """Return the calls of an incremental problem, over arrays of only the rows that it adds."""
    assert problem.schedule
    is_added, arrays = problem.schedule.is_added, problem.get_arguments()
    del arrays["calls"]
    row_arrays = {
        name: arrays.pop(name)[is_added] for name in ("A", "b", "weights") if name in arrays
    }
    assignments = [
        format_assignment(name + suffix, array) for name, array in (row_arrays | arrays).items()
    ]
    keywords = {name: name + suffix for name in arrays}
    constructor = _format_solve_call([str(problem.shape[1])], keywords, options)
    rows = f"rows{suffix}"
    statements = [f"{rows} = A{suffix}.copy()", f"solver = {constructor}"]
    for step, method, row in list_incremental_calls(problem.schedule):
        arguments = []
        if row is not None:
            index = np.count_nonzero(is_added[:row])
            arguments = [f"{rows}[{index}]", f"b{suffix}[{index}]"]
            if "weights" in row_arrays:
                arguments.append(f"weight=weights{suffix}[{index}]")
        statements.append(f"solver.{method}({', '.join(arguments)})")
        if step == last_step:
            break
    return CallCode(assignments, statements[:-1], statements[-1], {"A": rows})


def _format_solve_call(
    positionals: list[str], keywords: Mapping[str, str], options: Mapping[str, Any]
) -> str:
    """Return a call with these expressions, in which users' `options` appear only through repr."""
    literals = {name: format_literal(value) for name, value in options.items()}
    terms = [
        f"{name}={value}"
        if name.isidentifier() and not iskeyword(name)
        else f"**{{{name!r}: {value}}}"
        for name, value in (*keywords.items(), *literals.items())
    ]
    return f"solve({', '.join([*positionals, *terms])})"


def build_argument_code(
    arguments: Mapping[str, Any], suffix: str = "", previous: Mapping[str, Any] | None = None
) -> ArgumentCode:
    """Return code that builds `arguments` from variables with their names plus `suffix`.

    `previous` holds the arguments of the previous call, whose arrays this one may reuse.
    """
    (matrix_name, A), (rhs_name, b), *_ = arguments.items()
    statements: list[str] = []
    expressions: dict[str, str] = {}
    if getattr(A, "base", None) is not None and A.base is b.base:
        statements, expressions = _build_shared_buffer(matrix_name, rhs_name, suffix, A[:1].size)
    for name, value in arguments.items():
        if previous and value is previous.get(name) and isinstance(value, np.ndarray):
            expressions[name] = _get_variable(name + PREVIOUS)
            statements.append(f"{expressions[name]}[...] = {name}  # The same array, refilled.")
        elif name not in expressions:
            new_statements, expressions[name] = _build_argument(name + suffix, value)
            statements += new_statements
    return ArgumentCode(statements, {name: expressions[name] for name in arguments})


def _get_variable(source: str) -> str:
    """Return the name of the variable for the argument that is built from `source`."""
    return f"{source}_argument"


def _build_argument(source: str, value: Any) -> tuple[list[str], str]:
    """Return statements and an expression that build `value` from the variable `source`."""
    variable = _get_variable(source)
    if hasattr(value, "nnz"):
        return _build_sparse_array(source, value)
    if hasattr(value, "matvec"):
        products = f"{source}.dot, {source}.conj().T.dot"
        return [], f"LinearOperator({source}.shape, {products}, dtype={source}.dtype)"
    if not isinstance(value, np.ndarray):
        return [], repr(value) if isinstance(value, tuple) else source
    if (base := value.base) is not None and value.size:
        order = "" if base.flags.c_contiguous else ', order="F"'
        buffer = f"np.full({base.shape}, {_PADDING}, {source}.dtype{order})"
        view = f"{variable} = {buffer}[{_format_slices(value, base)}]"
        return [view, f"{variable}[...] = {source}"], variable
    copy = f"{source}.copy()" if value.flags.c_contiguous else f'{source}.copy(order="F")'
    if value.flags.writeable:
        return [], copy
    return [f"{variable} = {copy}", f"{variable}.flags.writeable = False"], variable


def _build_shared_buffer(
    matrix_name: str, rhs_name: str, suffix: str, matrix_width: int
) -> ArgumentCode:
    """Return code for a matrix and a right-hand side that are views of one table."""
    table, A, b = f"table{suffix}", matrix_name + suffix, rhs_name + suffix
    return ArgumentCode(
        [f"{table} = np.hstack([{A}.reshape(len({A}), -1), {b}.reshape(len({b}), -1)])"],
        {
            matrix_name: f"{table}[:, :{matrix_width}].reshape({A}.shape)",
            rhs_name: f"{table}[:, {matrix_width}:].reshape({b}.shape)",
        },
    )


def _format_slices(view: Array, base: Array) -> str:
    """Return the slices that select `view` from `base`."""
    order: Literal["C", "F"] = "C" if base.flags.c_contiguous else "F"
    offset = (view.ctypes.data - base.ctypes.data) // base.itemsize
    slices = []
    for axis, start in enumerate(np.unravel_index(offset, base.shape, order)):
        step = view.strides[axis] // base.strides[axis] or 1
        stop = start + step * view.shape[axis]
        bounds = f"{start or ''}:{stop if 0 <= stop < base.shape[axis] else ''}"
        slices.append(bounds if step == 1 else f"{bounds}:{step}")
    return ", ".join(slices)


def _build_sparse_array(source: str, matrix: Any) -> tuple[list[str], str]:
    """Return code for the stored arrays of `matrix`, which may be unsorted or hold duplicates."""
    index_names = ("row", "col") if matrix.format == "coo" else ("indices", "indptr")
    statements = [
        format_assignment(f"{source}_{name}", getattr(matrix, name))
        for name in ("data", *index_names)
    ]
    indices = ", ".join(f"{source}_{name}" for name in index_names)
    if matrix.format == "coo":
        indices = f"({indices})"
    return statements, f"sparse.{matrix.format}_array(({source}_data, {indices}), {source}.shape)"
