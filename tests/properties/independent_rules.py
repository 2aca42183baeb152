"""The rules of docs/verdicts.md written out again in mpmath, sharing no code with the judge."""

import mpmath as mp
import numpy as np


def convert_to_mpmath(array):
    return mp.matrix(np.asarray(array).tolist())


@mp.workdps(120)
def compute_expected_checks(A, b, x, accuracy="stable", tolerance=0.0, rcond=0.0, eps=2.0**-52):
    """Return {check: (defect, limit)}, relative to each check's scale, for nonzero A and b."""
    m, n = A.shape
    A, b, x = convert_to_mpmath(A), convert_to_mpmath(b), convert_to_mpmath(x)
    U, values, Vh = mp.svd(A)
    k = sum(value > values[0] * mp.mpf(10) ** -90 for value in values)
    U, Vh, norm, kappa = U[:, :k], Vh[:k, :], values[0], values[0] / values[k - 1]
    x_exact = Vh.H * mp.diag([1 / values[i] for i in range(k)]) * U.H * b
    r, min_residual = b - A * x, mp.norm(b - A * x_exact)
    b_norm, x_norm = mp.norm(b), mp.norm(x)

    delta = (256 + 4 * max(m, n)) * eps + 16 * mp.sqrt(n) * tolerance
    tau = max(rcond, tolerance, 10 * max(m, n) * eps)
    d = mp.sqrt(norm**2 * x_norm**2 + b_norm**2)
    gradient = A.H * r
    damped = A.H * A + (norm * mp.norm(r) / d) ** 2 * mp.eye(n)
    backward = mp.sqrt(abs((gradient.H * mp.lu_solve(damped, gradient))[0])) / d
    power = kappa**2 if accuracy == "squared" else kappa
    if power * tau > (0.25 if power <= 100 else 0.01):
        checks = {"backward-error": (backward, delta + 4 * mp.sqrt(n) * tau, 1)}
        if mp.norm(r) > 100 * b_norm:
            bound = checks["backward-error"][1] ** (1 if accuracy == "stable" else 0.5)
            limit = 100 * b_norm + bound * norm * min(x_norm, mp.norm(x_exact))
            checks["no-worse-than-zero"] = (mp.norm(r), limit, b_norm)
    else:
        S = (
            norm
            * min(max(x_norm, mp.norm(x_exact)), max(mp.norm(x_exact), 100 * kappa * b_norm / norm))
            + b_norm
        )
        x_scale = max(mp.norm(x_exact), b_norm / norm)
        row_space_size, null_space_size = (
            kappa * (S + kappa * min_residual) / norm,
            kappa * S / norm,
        )
        if accuracy == "squared":
            row_space_size = null_space_size = kappa**2 * S / norm
        checks = {
            "minimal-residual": (mp.norm(r) - min_residual, delta * S, b_norm),
            "normal-equations": (mp.norm(gradient), delta * norm * S, norm * b_norm),
            "projection": (mp.norm(A * (x - x_exact)), delta * (S + kappa * min_residual), b_norm),
            "coefficients": (mp.norm(Vh * (x - x_exact)), delta * row_space_size, x_scale),
            "minimum-norm": (mp.norm(x - Vh.H * Vh * x), delta * null_space_size, x_scale),
            "backward-error": (backward, delta, 1),
        }
    judged_names = (
        checks
        if accuracy == "stable"
        else checks.keys() & {"coefficients", "minimum-norm", "no-worse-than-zero"}
    )
    return {
        name: tuple(float(value / checks[name][2]) for value in checks[name][:2])
        for name in judged_names
    }
