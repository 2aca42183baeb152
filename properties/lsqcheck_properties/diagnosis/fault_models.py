"""Causes under which x solves another problem.

A fault model maps an answer to the problem that the solver would have solved by one mistake. The
judge then decides whether x solves that problem. To add one, add a line to `FAULT_MODELS`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import Verdict
from lsqcheck_properties.diagnosis.experiments import Cause, Evidence, Experiments, estimate_cost
from lsqcheck_properties.diagnosis.failures import CONCLUSIVE_SEVERITY, Failure
from lsqcheck_properties.diagnosis.variants import (
    extend_to_overdetermined,
    randomize_problem,
    randomize_rhs,
)
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.dtypes import Array, as_columns, to_double
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.spectrum import normalize_array
from lsqcheck_properties.model.standard_form import StandardForm

# From a problem and the solver's unknowns z: the mistaken problem and the z to judge against it.
# None means that the mistake has no meaning for this problem.
FaultModel = Callable[[StandardForm, Array], tuple[StandardForm, Array] | None]

_CONTROL_COUNT = 6
_MIN_FAILING_CONTROLS = 2
# With fewer columns, several models have the same solution, and a fitted penalty matches any x.
_MIN_CONTROL_COLUMNS = 3
_MAX_EXAMPLE_COST = 8


def _change_weights(change: Callable[[Array], Array], of_penalty: bool = False) -> FaultModel:
    """Return the model that applies `change` to the weights of the data rows, or of the penalty."""

    def apply_model(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
        if form.weights is None:
            return None
        weights = to_double(form.weights).copy()
        is_changed = (np.arange(len(weights)) >= form.data_row_count) == of_penalty
        weights[is_changed] = change(weights[is_changed])
        return (
            None if np.array_equal(weights, form.weights) else (replace(form, weights=weights), z)
        )

    return apply_model


def _append_penalty(form: StandardForm, rows: Array, penalty: float) -> StandardForm:
    weights = np.ones(len(form.A)) if form.weights is None else form.weights
    return replace(
        form,
        A=np.vstack([form.A, rows.astype(form.A.dtype)]),
        b=np.concatenate([form.b, np.zeros((len(rows), *form.b.shape[1:]), form.b.dtype)]),
        weights=np.append(weights, np.full(len(rows), penalty)),
        penalty_row_count=form.penalty_row_count + len(rows),
    )


def _estimate_penalty(form: StandardForm, z: Array) -> float:
    """Return the λ for which AᴴW(b - Ax) = λx comes closest to holding."""
    A, b = (to_double(array[: form.data_row_count]) for array in form.apply_weights())
    gradient, x = (
        (A.conj().T @ (b - A @ z))[form.free_column_count :],
        z[form.free_column_count :],
    )
    return float(np.vdot(x, gradient).real / np.vdot(x, x).real)


def _fit_penalty(
    has_penalty: bool, form: StandardForm, z: Array
) -> tuple[StandardForm, Array] | None:
    if form.is_constrained or bool(form.penalty_row_count) != has_penalty:
        return None
    if not 0 < (penalty := _estimate_penalty(form, z)) < np.inf:
        return None
    if has_penalty:
        return _change_weights(lambda weights: 0 * weights + penalty, of_penalty=True)(form, z)
    return _append_penalty(form, np.eye(len(z))[form.free_column_count :], penalty), z


def _penalize_intercept(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
    if not (form.has_intercept and form.penalty_row_count) or form.weights is None:
        return None
    return _append_penalty(form, np.eye(1, len(z)), form.weights[-1]), z


def _subtract_means(
    has_intercept: bool, form: StandardForm, z: Array
) -> tuple[StandardForm, Array] | None:
    """Subtract unweighted means from A and b, in place of any intercept."""
    if (
        form.free_column_count != has_intercept
        or form.has_intercept != has_intercept
        or form.is_constrained
    ):
        return None
    A, b = to_double(form.A[:, int(has_intercept) :]).copy(), to_double(form.b).copy()
    for data in (A[: form.data_row_count], b[: form.data_row_count]):
        data -= data.mean(axis=0)
    return StandardForm(A, b, form.weights), z[int(has_intercept) :]


def _drop_constraints(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
    return (replace(form, bounds=None, equality=None), z) if form.is_constrained else None


def _undo_clipping(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
    """Put the unconstrained solution's entries where clipping it would give those of z."""
    if not form.bounds:
        return None
    unconstrained = replace(form, bounds=None)
    exact = unconstrained.solve().to_numpy()
    clipped = np.clip(exact.T, *map(to_double, form.bounds)).T
    return unconstrained, np.where(z == clipped, exact, z)


def _add_nonnegativity(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
    if form.is_constrained or z.dtype.kind == "c" or (z[form.free_column_count :] < 0).any():
        return None
    lower = np.where(np.arange(len(z)) < form.free_column_count, -np.inf, 0)
    return replace(form, bounds=(lower, np.full(len(z), np.inf))), z


def _conjugate_data(of_A: bool, of_b: bool) -> FaultModel:
    def apply_model(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
        if z.dtype.kind != "c":
            return None
        A, b = form.A.conj() if of_A else form.A, form.b.conj() if of_b else form.b
        return replace(form, A=A, b=b), z

    return apply_model


def _transpose_without_conjugate(in_gram: bool, in_product: bool) -> FaultModel:
    def apply_model(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
        if z.dtype.kind != "c":
            return None
        A, b = map(to_double, form.apply_weights())
        left, right = (A.T if is_plain else A.conj().T for is_plain in (in_gram, in_product))
        return StandardForm(left @ A, right @ b), z

    return apply_model


def _select_used_rows(form: StandardForm, z: Array) -> Array:
    """Return the mask of the leading rows, the trailing rows or all but one that z fits best."""
    A, b = map(to_double, form.apply_weights())
    terms = A.conj() * as_columns(b - A @ z)[:, :1]
    leading, total = np.cumsum(terms, axis=0), terms.sum(axis=0)
    gradients = np.abs([leading, total - leading, total - terms]).max(axis=2)
    m, n = form.data_row_count, len(z)
    gradients[0, : n - 1] = gradients[1, max(m - n, 0) :] = gradients[:, m:] = np.inf
    choice, row = np.unravel_index(np.argmin(gradients), gradients.shape)
    rows = np.arange(len(A))
    return np.asarray((rows <= row, rows > row, rows != row)[choice] | (rows >= m))


def _drop_rows(form: StandardForm, z: Array) -> tuple[StandardForm, Array] | None:
    if form.is_constrained:
        return None
    is_used = _select_used_rows(form, z)
    # Rows that leave x free in some direction would match any x that satisfies them.
    if np.linalg.matrix_rank(normalize_array(form.A[is_used])[0]) < len(z):
        return None
    weights = None if form.weights is None else form.weights[is_used]
    return replace(form, A=form.A[is_used], b=form.b[is_used], weights=weights), z


def _describe_dropped_rows(form: StandardForm, z: Array) -> str:
    first, last = np.flatnonzero(~_select_used_rows(form, z))[[0, -1]]
    return f"without row {first}" if first == last else f"without rows {first} to {last}"


def _describe_penalty(form: StandardForm, z: Array) -> str:
    return f"with a ridge penalty of {_estimate_penalty(form, z):.3g}"


def _judge_under_model(
    model: FaultModel, failure: Failure, experiments: Experiments, factor: float = 1
) -> Verdict | None:
    """Return the verdict on `factor` times x, under the model; None if that does not apply."""
    reference, z = failure.measurement.reference, failure.measurement.unknowns
    if z is None or failure.outputs != ("x",) or reference.is_empty or not reference.eps:
        return None
    if not (mistaken := model(reference.standard_form, to_double(z))):
        return None
    form, z = mistaken[0], factor * mistaken[1]
    result = SolverResult(z[form.free_column_count :], z[0] if form.has_intercept else None)
    measurement = Measurement(ReferenceSolution(failure.problem, standard_form=form), result)
    return measurement.get_verdict(experiments.contract.replace(scale_invariant=False))


def _create_cause(
    name: str,
    title: str,
    description: str | Callable[[StandardForm, Array], str],
    model: FaultModel,
    suggested_flag: str = "",
    needs_structure: bool = False,
) -> Cause:
    """Return the cause for `model`. `description` completes "x is the solution ...".

    The controls of a model that `needs_structure` keep the example's A.
    """

    def passes(failure: Failure, experiments: Experiments) -> bool:
        """Return True if x passes under the model, whose bounds are tight enough to fail -x."""
        verdict = _judge_under_model(model, failure, experiments)
        if verdict is None or verdict.status != "pass":
            return False
        negated = _judge_under_model(model, failure, experiments, factor=-1)
        return negated is not None and negated.failed

    def matches(failure: Failure, _: float | None, experiments: Experiments) -> bool:
        verdict = _judge_under_model(model, failure, experiments)
        return verdict is not None and not verdict.failed

    def confirm(failure: Failure, experiments: Experiments) -> Evidence | None:
        problem, z = failure.problem, failure.measurement.unknowns
        is_affordable = needs_structure or estimate_cost(problem) <= _MAX_EXAMPLE_COST
        is_conclusive = failure.severity >= CONCLUSIVE_SEVERITY
        if z is None or not (is_conclusive and is_affordable and passes(failure, experiments)):
            return None
        contract = experiments.contract
        tall = extend_to_overdetermined(problem, contract, _MIN_CONTROL_COLUMNS)
        controls = [
            randomize_rhs(problem, seed)
            if needs_structure
            else randomize_problem(tall, contract, seed)
            for seed in range(_CONTROL_COUNT)
        ]
        failing = [*filter(None, map(partial(experiments.reproduce_failure, failure), controls))]
        if sum(passes(control, experiments) for control in failing) < _MIN_FAILING_CONTROLS:
            return None
        if not all(matches(control, None, experiments) for control in failing):
            return None
        form = failure.measurement.reference.standard_form
        text = description if isinstance(description, str) else description(form, to_double(z))
        return Evidence(
            f"x is the solution {text}.",
            "The example's x passes every check as the answer to that problem. The same mistake "
            f"explains {len(failing)} of {len(failing)} failures on randomised copies.",
        )

    return Cause(name, title, confirm, matches, suggested_flag=suggested_flag)


_WEIGHT_MISTAKES: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "squared": ("squared", np.square),
    "rooted": ("under a square root", np.sqrt),
    "inverted": ("inverted", lambda weights: (weights > 0) / np.where(weights, weights, 1)),
    "ignored": ("ignored", np.ones_like),
}
_RIDGE_MISTAKES: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "squared": _WEIGHT_MISTAKES["squared"],
    "rooted": _WEIGHT_MISTAKES["rooted"],
    "ignored": ("ignored", np.zeros_like),
}
_CONJUGATE_MISTAKES = {
    "in-both": ("of AᵀAx = Aᵀb", _transpose_without_conjugate(True, True)),
    "in-gram": ("of AᵀAx = Aᴴb", _transpose_without_conjugate(True, False)),
    "in-product": ("of AᴴAx = Aᵀb", _transpose_without_conjugate(False, True)),
    "of-a": ("for the conjugate of A", _conjugate_data(True, False)),
    "of-b": ("for the conjugate of b", _conjugate_data(False, True)),
    "of-x": ("for the conjugates of A and b", _conjugate_data(True, True)),
}

FAULT_MODELS = [
    *(
        _create_cause(
            f"{array}-{name}",
            f"ignores the {array}" if name == "ignored" else f"uses the {array} {text}",
            f"with the {array} {text}",
            _change_weights(change, of_penalty=mistakes is _RIDGE_MISTAKES),
        )
        for array, mistakes in (("weights", _WEIGHT_MISTAKES), ("ridge", _RIDGE_MISTAKES))
        for name, (text, change) in mistakes.items()
    ),
    _create_cause(
        "intercept-penalised",
        "penalises the intercept",
        "with the ridge penalty on the intercept too",
        _penalize_intercept,
    ),
    _create_cause(
        "means-unweighted",
        "centres without the weights",
        "after centring by means that ignore the weights",
        partial(_subtract_means, True),
    ),
    _create_cause(
        "ridge-scaled", "scales the ridge", _describe_penalty, partial(_fit_penalty, True)
    ),
    _create_cause(
        "constraints-ignored", "ignores the constraints", "with no constraints", _drop_constraints
    ),
    _create_cause(
        "clipped",
        "clips the unconstrained solution",
        "with no bounds, clipped to them afterwards",
        _undo_clipping,
    ),
    *(
        _create_cause(f"conjugate-{name}", "forgets a conjugate", text, model)
        for name, (text, model) in _CONJUGATE_MISTAKES.items()
    ),
    _create_cause(
        "fits-intercept",
        "fits an intercept",
        "with an intercept, which it does not return",
        partial(_subtract_means, False),
        "--intercept",
    ),
    _create_cause(
        "nonnegative", "keeps x non-negative", "under x >= 0", _add_nonnegativity, "--nonnegative"
    ),
    _create_cause(
        "adds-ridge", "adds a ridge", _describe_penalty, partial(_fit_penalty, False), "--ridge"
    ),
]
ROWS_LEFT_OUT = _create_cause(
    "rows-left-out", "leaves rows out", _describe_dropped_rows, _drop_rows, needs_structure=True
)
