"""A ridge penalty: minimise ‖r‖² + λ‖x‖². That is a row of the identity, of weight λ, per xⱼ."""

from dataclasses import replace
from typing import Any

import numpy as np

from lsqcheck_properties.model.dtypes import PRECISIONS, get_max_exponent
from lsqcheck_properties.model.problem import (
    Arrays,
    ArraySpec,
    Form,
    Objective,
    Problem,
    ReproducerStep,
    Units,
)
from lsqcheck_properties.model.random_source import RandomSource, rotate_rows
from lsqcheck_properties.model.standard_form import StandardForm

_PENALTY_STEP = """\
identity = np.eye(len(x)){{ "[%d:]" % intercept_size if intercept_size }}
penalty = to_exact(float(ridge) ** 0.5 * identity)
A, b = np.vstack([A, penalty]), np.append(b, 0 * penalty[:, 0])
"""


def _generate_ridge(source: RandomSource, problem: Problem) -> dict[str, Any]:
    """Return a random `ridge`, usually scaled to A², and rarely new data for a wide `problem`."""
    (m, n), bits = problem.shape, source.mantissa_bits
    if "A" in problem.arrays and 3 <= m <= n and problem.b.ndim == 1 and source.draw_boolean(0.08):
        return _generate_ill_conditioned_dual(source, m, n)
    standard_form = problem.to_standard_form()
    gram_exponent = 2 * get_max_exponent(standard_form.apply_weights()[0])
    # The ridge times A must be in range, so an A whose Gram matrix overflows needs a fixed ridge.
    product_exponent = gram_exponent + get_max_exponent(standard_form.A)
    is_out_of_range = abs(product_exponent) > PRECISIONS[problem.dtype].exponent_range
    if source.draw_boolean(0.22) or is_out_of_range:
        return {"ridge": source.choose((1.0, 0.0, 1.0, 0.1, 0.0, 1e-3, 10.0))}
    # From far under the square of the least singular value to far over that of the largest.
    max_drop = source.choose((6, 6, bits // 2, bits, bits, 2 * bits + 4))
    if source.draw_boolean(0.12):
        shift = source.draw_integer(0, bits + 7)
    else:
        shift = 4 - source.draw_integer(0, max_drop)
    mantissa = source.choose((1, 1 + float(source.draw_uniform())))
    return {"ridge": np.ldexp(mantissa, gram_exponent + shift)}


def _generate_ill_conditioned_dual(source: RandomSource, m: int, n: int) -> dict[str, Any]:
    """Return a wide A with singular values 1, sqrt(λ) and 0, and b along the first and the last."""
    root = 2.0 ** -source.draw_integer(2, source.mantissa_bits // 3)
    A = rotate_rows(source, np.eye(n, m) * np.pad([1, root], (0, m - 2))).T
    augmented = rotate_rows(source, np.column_stack([A, np.isin(np.arange(m), (0, m - 1))]))
    return {"A": augmented[:, :-1], "b": augmented[:, -1], "ridge": root**2}


def _add_penalty_rows(standard_form: StandardForm, arrays: Arrays) -> StandardForm:
    """Return `standard_form` with identity rows of weight `ridge` appended, unless it is 0."""
    ridge, A, b, weights = arrays["ridge"], standard_form.A, standard_form.b, standard_form.weights
    if ridge < 0:
        raise ValueError(f"ridge must not be negative, but is {ridge}")
    if not ridge:
        return standard_form
    penalty = np.eye(A.shape[1], dtype=A.dtype)[standard_form.free_column_count :]
    if weights is None:
        weights = np.ones(len(A), ridge.dtype)
    return replace(
        standard_form,
        A=np.vstack([A, penalty]),
        b=np.concatenate([b, np.zeros((len(penalty), *b.shape[1:]), b.dtype)]),
        weights=np.concatenate([weights, np.full(len(penalty), ridge)]),
        penalty_row_count=len(penalty),
    )


FORM = Form(
    "ridge",
    {"ridge": ArraySpec((), "real", Units(A=2, weights=1))},
    _generate_ridge,
    lambda _: {"ridge": 0.0},
    _add_penalty_rows,
    Objective(penalty="ridge ‖x‖²"),
    ReproducerStep(on_fractions=_PENALTY_STEP),
    max_column_count=130,
)
