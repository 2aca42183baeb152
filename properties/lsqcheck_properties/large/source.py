"""The source code by which a standalone reproducer rebuilds a large problem and checks x."""

import inspect

from lsqcheck_properties.large import builders
from lsqcheck_properties.large.construction import LARGE_FAMILIES, Construction
from lsqcheck_properties.large.problem import LargeProblem

_IMPORTS = """\
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg"""
_CONVERSIONS = {
    "dense": "matrix.copy()",
    "csr": "matrix.copy()",
    "csc": "matrix.tocsc()",
    "coo": "matrix.tocoo(copy=True)",
    "operator": "scipy.sparse.linalg.aslinearoperator(matrix)",
}
_ERRORS = {
    "minimal-residual": "(np.hypot(residual_norm, image_norm) - residual_norm) / b_norm",
    "normal-equations": "np.linalg.norm(gradient) / (A_norm * b_norm)",
    "projection": "image_norm / b_norm",
    "coefficients": "np.hypot(np.linalg.norm(row_error), intercept_error) / x_scale",
    "minimum-norm": "np.linalg.norm(null_error) / x_scale",
}


def get_construction_source(construction: Construction) -> str:
    """Return top-level statements that define A, b, x_exact and any `ridge`."""
    family, n = LARGE_FAMILIES[construction.family], construction.shape[1]
    names = [*reversed(family.functions), "pad_base", "expand_base", "assemble_matrix"]
    arguments = construction.get_expansion_arguments()
    keywords = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    intercept, dtype = construction.exact_intercept, construction.dtype
    statements = [
        f"rng = np.random.default_rng({construction.seed})",
        f"base = pad_base({family.functions[0]}(rng, {n}, {construction.stiffness}), {n})",
        f"indices, signs, b, x_exact = expand_base(\n    rng, base, {keywords}\n)",
        f"matrix = assemble_matrix(base[0], indices, signs, {intercept}, {dtype!r})",
        f"A, b = {_CONVERSIONS[construction.container]}, b.astype({dtype!r})",
    ]
    if construction.ridge:
        statements.append(f"ridge = {construction.ridge!r}")
    sources = [inspect.getsource(getattr(builders, name)).rstrip() for name in names]
    return "\n\n\n".join([_IMPORTS, *sources, "\n".join(statements)]) + "\n"


def get_check_source(construction: Construction, check_name: str, limit: float) -> str:
    """Return top-level statements that exit with a failure unless `x` and `intercept` pass."""
    problem = LargeProblem(construction)
    A_norm, ridge = problem.singular_value_bounds[1], construction.ridge
    lines = [
        f"A_norm, b_norm = {A_norm!r}, {problem.b_norm!r}  # A_norm is an upper bound.",
        f"x_exact_norm = np.hypot(np.linalg.norm(x_exact), {construction.exact_intercept})",
        "x_scale = max(x_exact_norm, b_norm / A_norm)",
        "row_error, null_error = x - x_exact, np.zeros(len(x_exact))",
    ]
    if problem.rank < len(problem.x_exact) + construction.intercept:
        lines += [
            "N = base[2]  # An orthogonal basis of the null space.",
            "null_error = N @ (N.T @ row_error / np.ravel(abs(N).sum(axis=0)))",
            "row_error -= null_error",
        ]
    intercept_error = f"intercept - {construction.exact_intercept} + null_error[0]"
    lines += [
        f"intercept_error = {intercept_error if construction.intercept else 0}",
        "image = matrix @ row_error + intercept_error",
    ]
    if ridge:
        lines.append("image_norm = np.sqrt(image @ image + ridge * (row_error @ row_error))")
    else:
        lines.append("image_norm = np.linalg.norm(image)")
    if check_name == "minimal-residual":
        lines.append(f"residual_norm = {problem.residual_norm!r}  # That of the exact solution.")
    elif check_name == "normal-equations":
        gradient = "matrix.T @ image + ridge * row_error" if ridge else "matrix.T @ image"
        if construction.intercept:
            gradient = f"np.append({gradient}, image.sum())"
        lines.append(f"gradient = {gradient}")
    lines += [
        f"error = {_ERRORS[check_name]}",
        f"limit = {limit!r}  # The largest relative error that the contract allows.",
        f'print(f"{check_name}: error {{error:.3g}}, limit {{limit:.3g}}")',
        "if not error <= limit:",
        '    raise SystemExit("FAIL: the error exceeds the limit")',
    ]
    return "\n".join(lines) + "\n"
