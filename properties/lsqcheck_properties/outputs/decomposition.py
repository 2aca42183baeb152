"""The outputs of a LAPACK driver: the rank, the singular values and the residual sum of squares.

Libraries differ on which matrix a rank or a singular value belongs to when there is an intercept, a
penalty or a constraint, and on whether rss includes a penalty. There only impossible values fail.
"""

import math

import numpy as np

from lsqcheck_properties.model.dtypes import Array
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.spectrum import normalize_array
from lsqcheck_properties.outputs.fit import Fit
from lsqcheck_properties.outputs.spec import MAX_FLOAT, NOT_JUDGED, Expectation, OutputSpec

# BLAS does not accelerate long doubles, so only this many of their products are computed.
_MAX_LONG_DOUBLE_PRODUCTS = 20_000


def _has_unambiguous_matrix(reference: ReferenceSolution) -> bool:
    """Return True if the standard form's matrix is just the weighted A."""
    standard_form = reference.standard_form
    return not (
        standard_form.free_column_count
        or not standard_form.is_unbiased
        or standard_form.error_covariance is not None
    )


def _compute_rank_expectation(fit: Fit, returned: Array) -> Expectation:
    """Return the range of ranks that `fit` allows; a fractional `returned` always fails."""
    min_rank, max_rank = _compute_rank_range(fit)
    exact = min(max(fit.reference.rank, min_rank), max_rank)
    if not float(returned).is_integer():
        return Expectation(float(exact), 0.0, 0.0)
    below, above = float(exact - min_rank), float(max_rank - exact)
    return Expectation(float(exact), below, above, is_sharp=min_rank == max_rank)


def _compute_rank_range(fit: Fit) -> tuple[int, int]:
    """Return the minimum and the maximum rank that a correct solver may report."""
    reference, contract = fit.reference, fit.contract
    if _has_unambiguous_matrix(reference):
        if reference.is_well_posed(contract):
            return reference.rank, reference.rank
        if contract.rcond and not contract.scale_invariant and contract.accuracy != "squared":
            # The cutoff still decides every singular value that is far from it.
            values = reference.spectrum.relative_values
            safe_cutoff = reference.compute_safe_cutoff(contract)
            negligible_value = contract.rcond**2 / safe_cutoff
            return (
                int(np.count_nonzero(values > safe_cutoff + fit.delta)),
                int(np.count_nonzero(values > negligible_value - fit.delta)),
            )
    return 0, min(reference.m + reference.constraint_count, reference.n)


def _compute_rss_expectation(fit: Fit, _: Array) -> Expectation:
    """Return the exact residual sum of squares of `fit`, and its error bounds."""
    reference = fit.reference
    is_decidable = fit.is_well_posed and not reference.standard_form.penalty_row_count
    if is_decidable and not reference.eps:
        return Expectation(np.ravel(reference.exact.rss)[[fit.rhs_index]], 0.0, 0.0)
    root, root_bound = fit.residual_norm, 0.0
    max_root = math.sqrt(fit.float_info.max)
    if is_decidable:
        # A square leaves the range of floats long before its root does, which is not a fault.
        root_bound = fit.residual_norm_bound
        underflows = fit.b_norm and root_bound < math.sqrt(reference.m * float(fit.float_info.tiny))
        is_decidable = root + root_bound <= max_root and fit.b_unit > 0 and not underflows

    term_size = (fit.errors.x_norm + fit.errors.b_norm) * fit.b_unit
    if not max(term_size, root) < max_root / 2 and not is_decidable:
        return NOT_JUDGED
    # Only rss = bᵀb - xᵀAᵀb can be negative, and only by its cancellation error.
    cancellation = fit.delta if fit.contract.accuracy == "squared" else fit.delta**2
    exact, scale = root * root, fit.b_norm * fit.b_norm
    below = exact + cancellation * term_size * term_size
    if not is_decidable:
        return Expectation(exact, below, MAX_FLOAT, scale, is_sharp=False)
    bound = root_bound * (2 * root + root_bound)
    return Expectation(exact, min(bound, below), bound, scale)


def _compute_singular_value_expectation(fit: Fit, returned: Array) -> Expectation:
    """The leading values may be returned alone, and zeros may follow the min(m, n) that A has."""
    reference, float_info = fit.reference, fit.float_info
    norm = float(reference.spectrum.norm)
    is_sharp = (
        _has_unambiguous_matrix(reference)
        and reference.standard_form.abscissae is None  # Libraries scale the powers' columns.
        and fit.contract.accuracy != "squared"
        and bool(reference.eps)  # Singular values are irrational, so no solver has them exactly.
        and norm <= float(float_info.max) / 2
        and not 0 < norm * reference.eps < float_info.tiny
    )
    if is_sharp:
        values = _refine_singular_values(reference)
    elif not reference.rank or fit.has_squares_in_range(norm):
        values = reference.spectrum.relative_values[: reference.rank] * norm
    else:
        return NOT_JUDGED
    exact = np.concatenate([values, np.zeros(len(returned))])[: len(returned)]
    if not is_sharp:
        return Expectation(exact, exact, MAX_FLOAT, norm, is_sharp=False)
    bound = fit.delta * norm
    return Expectation(exact, np.minimum(exact, bound), bound, norm)


def _refine_singular_values(reference: ReferenceSolution) -> Array:
    """Return the nonzero singular values, for a small A to more than double precision.

    A float SVD would share its error with the solver's. The error of ‖Av‖ is of second order.
    """
    spectrum, rank = reference.spectrum, reference.rank
    if reference.m * reference.n * rank > _MAX_LONG_DOUBLE_PRODUCTS:
        return spectrum.relative_values[:rank] * float(spectrum.norm)
    A, exponent = normalize_array(reference.A)
    V = spectrum.Vh[:rank].conj().T.astype(np.result_type(A, np.longdouble))
    values = np.sqrt((np.abs(A @ V) ** 2).sum(axis=0) / (np.abs(V) ** 2).sum(axis=0))
    return np.asarray(np.ldexp(np.sort(values)[::-1], exponent))


SPECS = (
    OutputSpec("rank", "rank", "difference from the exact rank", (), _compute_rank_expectation),
    OutputSpec(
        "rss",
        "residual sum of squares",
        "error over ‖b‖²",
        ("rhs",),
        _compute_rss_expectation,
        value_type="exact",
    ),
    OutputSpec(
        "singular_values",
        "singular values",
        "largest error, over ‖A‖",
        None,
        _compute_singular_value_expectation,
        is_sorted=True,
    ),
)
