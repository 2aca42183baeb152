"""An independent check of an exact solution, by orthogonalization in mpmath.

It shares no code with the oracle: no input reader, no Gram matrix and no FLINT. It checks Theorem 1
directly: x is feasible, no step lowers the sum of squares, and x is in the row space.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from lsqcheck_oracle.arithmetic.floating_point import with_default_floating_point

_MAX_PRODUCT_COUNT = 12_000
_MIN_PRECISION_BITS, _MAX_PRECISION_BITS = 400, 40_000
# The precision allows for minors of up to this order.
_MAX_MINOR_ORDER = 6
_NUMERIC_KEYWORDS = {
    *("weights", "ridge", "intercept", "degree", "nonnegative"),
    *("lower", "upper", "C", "d", "error_covariance"),
}


@with_default_floating_point
def confirm(A: Any, b: Any, x: Any, **keywords: Any) -> bool | None:
    """Return whether mpmath agrees that x is the exact solution, or None if A is too large.

    The arguments are those of `solve`, and x is its `.x`.
    """
    import mpmath

    arguments = {"A": A, "b": b, "x": x, **keywords}
    arguments = {name: v for name, v in arguments.items() if v is not None and v is not False}
    if "missing" in arguments:
        arguments = _drop_missing_rows(arguments)
    degree, m = arguments.get("degree"), len(arguments["A"])
    shape = np.shape(arguments["A"]) if degree is None else (m, int(degree) + 1)
    rhs_count = np.size(arguments["b"]) // max(m, 1)
    product_count = shape[0] * shape[1] * (min(shape) + 4) * rhs_count
    if arguments.keys() & {"fixed_effects", "error_covariance"}:
        product_count += m**3
    if not 0 < product_count <= _MAX_PRODUCT_COUNT:
        return None
    mp = mpmath.mp.clone()
    names = arguments.keys() & {"A", "b", *_NUMERIC_KEYWORDS}
    entries = [entry for name in names for entry in _to_mpmath_array(mp, arguments[name]).flat]
    exponents = [mp.mag(entry) for entry in entries if entry and mp.isfinite(entry)] or [0]
    # A nonzero minor can be as small as the range of the entries allows, once for each row.
    range_bits = (max(exponents) - min(exponents) + 64) * (1 + int(degree or 0) // 2)
    mp.prec = _MIN_PRECISION_BITS + 4 * range_bits * min(*shape, _MAX_MINOR_ORDER)
    if mp.prec > _MAX_PRECISION_BITS:
        return None
    data = {name: _to_mpmath_array(mp, arguments[name]) for name in {"x", *names}}
    if "fixed_effects" in arguments:
        factors = np.asarray(arguments["fixed_effects"]).reshape(m, -1).T
        data["free"] = [factor == level for factor in factors for level in np.unique(factor)]
    elif "intercept" in arguments:
        data["free"] = [np.ones(m, bool)]
    return all(_confirm_column(mp, data, shape, rhs_index) for rhs_index in range(rhs_count))


def _drop_missing_rows(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments without the rows that have a NaN or None in A, b or the weights."""
    names = arguments.keys() & {"A", "b", "weights", "fixed_effects", "error_covariance"}
    arrays = {name: np.asarray(arguments[name], dtype=object) for name in names}
    table = np.column_stack([arrays[name] for name in names & {"A", "b", "weights"}])
    is_kept = np.array([all(v is not None and v == v for v in row) for row in table], dtype=bool)
    kept = {name: array[is_kept] for name, array in arrays.items()}
    if "error_covariance" in kept:
        kept["error_covariance"] = kept["error_covariance"][:, is_kept]
    return arguments | kept


def _to_mpmath_array(mp: Any, values: Any) -> Any:
    """Return an object array of numbers in the mpmath context `mp`."""

    def convert_real(value: Any) -> Any:
        """Return the float or rational `value` as an `mpf` at the working precision."""
        if isinstance(value, float):
            return mp.mpf(value)
        ratio = Fraction(value)
        return mp.fdiv(ratio.numerator, ratio.denominator)

    def convert_number(value: Any) -> Any:
        """Return `value` as an `mpc`, or as an `mpf` if its imaginary part is zero."""
        value = value.item() if isinstance(value, np.generic) else value
        if getattr(value, "imag", 0):
            return mp.mpc(convert_real(value.real), convert_real(value.imag))
        return convert_real(getattr(value, "real", value))

    array = np.asarray(values, dtype=object)
    return np.array(list(map(convert_number, array.flat)), dtype=object).reshape(array.shape)


def _confirm_column(mp: Any, data: dict[str, Any], shape: tuple[int, ...], rhs_index: int) -> bool:
    """Return True if column `rhs_index` of x satisfies the optimality conditions."""
    (m, n), tolerance = shape, mp.ldexp(1, -mp.prec // 2)
    A = data["A"][:, None] ** np.arange(n, dtype=object) if "degree" in data else data["A"]
    b, x = data["b"].reshape(m, -1)[:, rhs_index], data["x"].reshape(n, -1)[:, rhs_index]
    table, magnitudes = _whiten_and_demean(mp, data, np.column_stack([A, b]), tolerance)
    A, b, A_magnitudes, b_magnitudes = table[:, :n], table[:, n], *np.hsplit(magnitudes, [n])
    ridge = data.get("ridge", mp.zero) * 1
    descent = np.conj(A).T @ (b - A @ x) - x * ridge
    residual_magnitudes = b_magnitudes[:, 0] + A_magnitudes @ abs(x)
    descent_error = (A_magnitudes.T @ residual_magnitudes + abs(x) * ridge) * tolerance
    if data.keys() & {"nonnegative", "lower", "upper"}:
        lower = np.broadcast_to(data.get("lower", -mp.inf), n)
        lower = np.maximum(lower, 0) if "nonnegative" in data else lower
        upper = np.broadcast_to(data.get("upper", mp.inf), n)
        rows = zip(x, descent, descent_error, lower, upper, strict=True)
        return all(
            low <= entry <= high and (abs(slope) <= error or entry == (high if slope > 0 else low))
            for entry, slope, error, low, high in rows
        )
    C = data.get("C", np.zeros((0, n), object))
    if len(C):
        d = data["d"] if data["d"].ndim == 1 else data["d"][:, rhs_index]
        if np.any(abs(C @ x - d) > (abs(C) @ abs(x)) * tolerance):
            return False
    basis = _extend_orthonormal_basis(mp, [], np.conj(C), abs(C), tolerance)
    if mp.norm(_orthogonalize_vector(mp, basis, descent)) > mp.norm(descent_error):
        return False
    if ridge:  # The minimizer is unique.
        return True
    basis = _extend_orthonormal_basis(mp, basis, np.conj(A), A_magnitudes, tolerance)
    return bool(mp.norm(_orthogonalize_vector(mp, basis, x)) <= tolerance * mp.norm(x))


def _whiten_and_demean(
    mp: Any, data: dict[str, Any], table: Any, tolerance: Any
) -> tuple[Any, Any]:
    """Return the [A b] of the equivalent unweighted problem without free columns.

    The second result bounds each entry's magnitude before cancellation, to scale rounding errors.
    """
    free = [mask.astype(object) for mask in data.get("free", [])]
    table, magnitudes = np.column_stack([table, *free]), abs(np.column_stack([table, *free]))
    if "weights" in data:
        roots = np.array([[mp.sqrt(weight)] for weight in data["weights"]], dtype=object)
        table, magnitudes = roots * table, roots * magnitudes
    elif "error_covariance" in data:
        factor = mp.cholesky(mp.matrix(data["error_covariance"].tolist()), tol=0)
        whitening = np.array(mp.inverse(factor).tolist(), dtype=object)
        table, magnitudes = whitening @ table, abs(whitening) @ magnitudes
    size = table.shape[1] - len(free)
    basis = _extend_orthonormal_basis(mp, [], table.T[size:], magnitudes.T[size:], tolerance)
    columns = [_orthogonalize_vector(mp, basis, column) for column in table.T[:size]]
    magnitudes = magnitudes[:, :size]
    for unit in basis:
        magnitudes = magnitudes + np.outer(abs(unit), abs(unit) @ magnitudes)
    return np.column_stack(columns), magnitudes


def _extend_orthonormal_basis(
    mp: Any, basis: list[Any], vectors: Any, magnitudes: Any, tolerance: Any
) -> list[Any]:
    """Return `basis` extended to span `vectors`, by Gram-Schmidt.

    A component under `tolerance` times the norm of the vector's `magnitudes` counts as zero.
    """
    for vector, magnitude in zip(vectors, magnitudes, strict=True):
        if len(basis) < len(vector):
            component = _orthogonalize_vector(mp, basis, vector)
            if (norm := mp.norm(component)) > tolerance * mp.norm(magnitude):
                basis = [*basis, component / norm]
    return basis


def _orthogonalize_vector(mp: Any, basis: list[Any], vector: Any) -> Any:
    """Return the component of `vector` that is orthogonal to the orthonormal `basis`."""
    for unit in basis:
        vector = vector - unit * mp.fdot(vector, unit, conjugate=True)
    return vector
