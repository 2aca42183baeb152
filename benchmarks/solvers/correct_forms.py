"""Correct solvers of the other forms and input formats. Any finding is a false alarm.

Each kernel solves one kind of standard form. `build_solver` reduces the forms to it.
"""

from collections import defaultdict

import numpy as np
from scipy import linalg

from benchmarks.solvers import correct
from benchmarks.solvers.correct_kernels import (
    conjugate_transpose,
    get_cutoff,
    get_eps,
    get_max_exponent,
    scale_by_power_of_two,
    solve_by_truncated_svd,
)
from benchmarks.solvers.spec import SolverSpec

REAL_DTYPES = ("float64", "float64", "float32", "int64")
ALL_DTYPES = ("float64", "float32", "complex128", "complex64", "int64")
svd, orthogonal, householder, cholesky = (
    spec.create_solver()
    for spec in (correct.svd, correct.complete_orthogonal, correct.householder, correct.cholesky)
)


def build_stacked_system(A, b, intercept, weights=None, ridge=0, degree=None):
    """Return the A and b of the equivalent unweighted problem, in the working precision."""
    A, b = (array.astype(np.result_type(A, b, np.float32)) for array in (A, b))
    if degree is not None:
        A = np.vander(A, degree + 1, increasing=True).astype(A.dtype)
    if intercept:
        A = np.column_stack([np.ones(len(A), A.dtype), A])
    if weights is not None:
        A, b = ((array.T * np.sqrt(weights)).T.astype(A.dtype) for array in (A, b))
    if ridge:
        penalty = np.eye(A.shape[1], dtype=A.dtype)[intercept:] * float(ridge) ** 0.5
        A, b = np.vstack([A, penalty]), np.concatenate([b, 0 * b[:1].repeat(len(penalty), 0)])
    return A, b


def build_solver(kernel, intercept=False, nonnegative=False, **_):
    """Return a solver that reduces its forms, and calls `kernel` on the result."""

    def solve(A, b, lower=None, upper=None, C=None, d=None, **forms):
        M, y = build_stacked_system(A, b, intercept, **forms)
        n = M.shape[1] - intercept
        if nonnegative:
            lower, upper = np.zeros(n), np.full(n, np.inf)
        if lower is not None:
            box = np.r_[[-np.inf] * intercept, lower], np.r_[[np.inf] * intercept, upper]
            z = solve_each_rhs(kernel, M, y, np.array(box, M.dtype))
        elif C is not None:
            z = solve_each_rhs(kernel, M, y, d, np.insert(C, [0] * intercept, 0, axis=1))
        else:
            z = kernel(M, y)
        return {"x": z[1:], "intercept": z[0]} if intercept else {"x": z}

    return solve


def solve_each_rhs(kernel, A, b, *constraints):
    """Call a constrained kernel on each right-hand side, with A scaled to a size near 1."""
    shift = get_max_exponent(A)
    solutions = [
        kernel(scale_by_power_of_two(A, -shift), scale_by_power_of_two(rhs, -shift), *constraints)
        for rhs in b.reshape(len(b), -1).T
    ]
    return np.column_stack(solutions).reshape(-1, *b.shape[1:])


def compute_norm(v):
    return linalg.norm(v, check_finite=False) if v.size else 0.0


def solve_by_active_set(A, b, box):
    """Solve by Lawson and Hanson's method with two bounds, freeing the column that gains most."""
    (lower, upper), n = box, A.shape[1]
    x, free, tried_columns = np.clip(np.zeros(n, A.dtype), lower, upper), [], defaultdict(list)
    min_norm = get_cutoff(A) * linalg.norm(A, 2)
    for _ in range(30 * n + 30):
        Q = linalg.qr(A[:, free], mode="economic")[0] if free else A[:, :0]
        remainder = np.column_stack([A, b - A @ x])
        for _ in range(2):
            remainder -= Q @ (Q.T @ remainder)
        norms = np.linalg.norm(remainder[:, :n], axis=0)
        gains = remainder[:, -1] @ (remainder[:, :n] / np.where(norms > min_norm, norms, np.inf))
        gains[((gains > 0) & (x >= upper)) | ((gains < 0) & (x <= lower))] = 0
        # Rounding can fake a gain, so no column is tried twice from the same active set.
        excluded = tried_columns[frozenset(free), np.delete(x, free).tobytes()]
        gains[(lower < x) & (x < upper) & (norms > min_norm)] = np.inf
        gains[free + excluded] = 0
        j = int(np.abs(gains).argmax())
        if abs(gains[j]) <= get_eps(A) * compute_norm(b):
            break
        excluded.append(j)
        unit_columns = A[:, [*free, j]] / np.linalg.norm(A[:, [*free, j]], axis=0)
        if len(free) == len(A):
            continue
        _, values, Vh = linalg.svd(unit_columns, full_matrices=False, lapack_driver="gesvd")
        if values[-1] <= get_cutoff(A):
            # The dependence may be among the free columns. Then one of them stays where it is.
            dependent_index = int(np.abs(Vh[-1]).argmax())
            if dependent_index == len(free):
                continue
            del free[dependent_index]
        free.append(j)
        while free:
            active = np.setdiff1d(np.arange(n), free)
            target = householder(A[:, free], b - A[:, active] @ x[active])
            clipped = np.clip(target, lower[free], upper[free])
            if (clipped == target).all():
                x[free] = target
                break
            with np.errstate(all="ignore"):
                fractions = np.where(
                    clipped != target, (clipped - x[free]) / (target - x[free]), np.inf
                )
            k = int(fractions.argmin())
            x[free] = np.clip(x[free] + fractions[k] * (target - x[free]), lower[free], upper[free])
            x[free.pop(k)] = clipped[k]
    return x


def solve_by_principal_pivoting(A, b, box):
    """Solve the normal equations by Murty's method: move the last variable that violates KKT."""
    lower, upper = box
    G, c = A.T @ A, A.T @ b
    side = np.where(lower == upper, -1, np.where(lower > 0, -1, np.where(upper < 0, 1, 0)))
    for step in range(1000):
        x, free = np.where(side < 0, lower, np.where(side > 0, upper, 0)).astype(A.dtype), side == 0
        x[free] = np.linalg.solve(G[np.ix_(free, free)], (c - G @ x)[free])
        slack = 4 * get_eps(A) * (np.abs(G) @ np.abs(x) + np.abs(c)) * (1 + step // 30)
        should_move = (side * (c - G @ x) < -slack) & (lower < upper)
        violations = np.flatnonzero(should_move | (x < lower) | (x > upper))
        if not violations.size:
            break
        if step >= 6:  # Moving all at once is faster, but can cycle.
            violations = violations[-1:]
        side[violations] = np.where(free, np.where(x < lower, -1, 1), 0)[violations]
    return np.clip(x, lower, upper)


def solve_by_null_space(A, b, d, C):
    """Return a solution of Cx = d, plus the best step within the null space of C."""
    C, d = (
        scale_by_power_of_two(array.astype(A.dtype), -get_max_exponent(C.astype(A.dtype)))
        for array in (C, d)
    )
    Q, R = linalg.qr(conjugate_transpose(C))
    p = len(C)
    x = Q[:, :p] @ linalg.solve_triangular(R[:p], d, trans="C")
    return x if p == len(x) else x + Q[:, p:] @ svd(A @ Q[:, p:], b - A @ x)


def solve_by_elimination(A, b, d, C):
    """Solve the constraints for the variables that pivoting picks, and substitute them."""
    C, d = (
        scale_by_power_of_two(array.astype(A.dtype), -get_max_exponent(C.astype(A.dtype)))
        for array in (C, d)
    )
    Q, R, order = linalg.qr(C, pivoting=True)
    p, x = len(C), np.zeros(A.shape[1], A.dtype)
    T = linalg.solve_triangular(R[:, :p], np.column_stack([R[:, p:], conjugate_transpose(Q) @ d]))
    solved, remainder = order[:p], order[p:]
    if remainder.size:
        x[remainder] = householder(
            A[:, remainder] - A[:, solved] @ T[:, :-1], b - A[:, solved] @ T[:, -1]
        )
    x[solved] = T[:, -1] - T[:, :-1] @ x[remainder]
    return x


def solve_by_centring(A, b, weights=None, ridge=0):
    """Subtract the means twice, and return the minimum-norm x of the centred data."""
    A, b = (array.astype(np.result_type(A, b, np.float32)) for array in (A, b))
    fractions = np.ones(len(A)) if weights is None else weights / weights.max()
    fractions, means = (fractions / fractions.sum()).astype(A.real.dtype), [0, 0]
    M = build_stacked_system(A, b, True, weights, ridge)[0]
    for _ in range(2):
        means = [total + fractions @ array for total, array in zip(means, (A, b), strict=True)]
        A, b = A - fractions @ A, b - fractions @ b
    A, b = build_stacked_system(A, b, False, weights, ridge)
    shift = get_max_exponent(M)
    A, norm = scale_by_power_of_two(A, -shift), linalg.norm(scale_by_power_of_two(M, -shift), 2)
    rcond = get_cutoff(M) * norm / max(linalg.norm(A, 2), get_eps(A) * norm)
    x = scale_by_power_of_two(
        solve_by_truncated_svd(A, b.reshape(len(b), -1), rcond), -shift
    ).reshape(-1, *b.shape[1:])
    return {"x": x, "intercept": means[1] - means[0] @ x}


def solve_dual_ridge(A, b, ridge):
    """Solve whichever of the primal and the dual system is smaller."""
    if len(A) > A.shape[1] or not ridge:
        return svd(*build_stacked_system(A, b, False, ridge=ridge))
    A, b = build_stacked_system(A, b, False)
    shift = max(get_max_exponent(A), np.frexp(ridge)[1] // 2)
    A, ridge = scale_by_power_of_two(A, -shift), np.ldexp(ridge, -2 * shift)
    K = A @ conjugate_transpose(A) + (ridge * np.eye(len(A))).astype(A.dtype)
    return scale_by_power_of_two(conjugate_transpose(A) @ np.linalg.solve(K, b), -shift)


def accept_any_input_format(solve):
    """Return `solve` extended to any container, batches, empty arrays and non-finite entries."""

    def solve_any(A, b, **forms):
        if not isinstance(A, np.ndarray):
            A = A.toarray() if hasattr(A, "toarray") else A @ np.eye(A.shape[1], dtype=A.dtype)
        if A.ndim == 3:
            members = (
                solve_any(
                    A[k],
                    b[k],
                    **{key: array[k] if np.ndim(array) else array for key, array in forms.items()},
                )
                for k in range(len(A))
            )
            return np.array(list(members))
        if not (A.size and b.size):
            return np.zeros((A.shape[1], *b.shape[1:]))
        return solve(np.asarray_chkfinite(A), np.asarray_chkfinite(b), **forms)["x"]

    return solve_any


# One for each form, by its name, for runs from the command line.
weights = ridge = polynomial = build_solver(svd)
intercept, equality = build_solver(svd, intercept=True), build_solver(solve_by_null_space)
bounds, nonnegative = (
    build_solver(solve_by_active_set),
    build_solver(solve_by_active_set, nonnegative=True),
)

UNIQUE = {"full_rank": True, "tall": True}
SQUARED = {**UNIQUE, "accuracy": "squared"}
UNCONSTRAINED_KERNELS = {
    "svd": (svd, {}),
    "orthogonal": (orthogonal, {}),
    "cholesky": (cholesky, SQUARED),
}
BOUNDED_KERNELS = {
    "active_set": (solve_by_active_set, {}),
    "pivoting": (solve_by_principal_pivoting, SQUARED),
}
EQUALITY_KERNELS = {
    "null_space": (solve_by_null_space, {}),
    "elimination": (solve_by_elimination, {}),
}
REGRESSION = "intercept weights ridge"
KERNELS = {
    **dict.fromkeys(
        ["weights", "ridge", "intercept", "polynomial", REGRESSION], UNCONSTRAINED_KERNELS
    ),
    **dict.fromkeys(["nonnegative", "bounds", f"{REGRESSION} bounds"], BOUNDED_KERNELS),
    **dict.fromkeys(["equality", f"{REGRESSION} equality"], EQUALITY_KERNELS),
    "polynomial weights ridge": UNCONSTRAINED_KERNELS,
}
INPUT_FORMATS = [
    "sparse operator weights",
    "batched weights ridge",
    "batched",
    "empty non_finite full_range",
]


def list_specimens():
    """Yield the spec of each correct solver, named by its flags and its kernel."""

    def create_spec(flags, name, solve, **contract):
        contract = {
            "dtype": ALL_DTYPES,
            "multi_rhs": True,
            **dict.fromkeys(flags.split(), True),
            **contract,
        }
        return SolverSpec(f"{flags.replace(' ', '+')}/{name}", lambda: solve, contract)

    for flags, kernels in KERNELS.items():
        forms, dtype = (
            dict.fromkeys(flags.split(), True),
            REAL_DTYPES if kernels is BOUNDED_KERNELS else ALL_DTYPES,
        )
        for name, (kernel, contract) in kernels.items():
            yield create_spec(flags, name, build_solver(kernel, **forms), dtype=dtype, **contract)
    for flags in ("intercept", REGRESSION):
        yield create_spec(flags, "centring", solve_by_centring, min_norm=True)
    yield create_spec("ridge", "dual", solve_dual_ridge, accuracy="squared", full_rank=True)
    for flags in INPUT_FORMATS:
        for name in ("svd", "orthogonal"):
            yield create_spec(
                flags,
                name,
                accept_any_input_format(build_solver(UNCONSTRAINED_KERNELS[name][0])),
                min_norm=True,
            )
