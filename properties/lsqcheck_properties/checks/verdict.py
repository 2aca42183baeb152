"""The registry of checks, and the verdict that their results make up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lsqcheck_properties.outputs import OUTPUTS

Status = Literal["pass", "fail", "undecided"]
Symptom = Literal[
    "wrong",
    "not-shortest",
    "non-finite",
    "raises",
    "crashes",
    "hangs",
    "overruns",
    "bad-shape",
    "mutates",
    "wrong-extra",
]

SYMPTOM_TITLES: dict[Symptom, str] = {
    "wrong": "wrong answer",
    "not-shortest": "not the minimum-norm solution",
    "non-finite": "NaN or infinity",
    "raises": "raises an error",
    "crashes": "crashes",
    "hangs": "hangs",
    "overruns": "writes outside its arrays",
    "bad-shape": "malformed answer",
    "mutates": "overwrites its input",
    "wrong-extra": "wrong auxiliary output",
}
_STATUS_ORDER: dict[Status, int] = {"pass": 0, "undecided": 1, "fail": 2}
STATUS_MARKS: dict[Status, str] = {"pass": "✓", "fail": "✗", "undecided": "?"}


class CheckSpec(NamedTuple):
    """A check's title, what its defect measures, and the symptom and explanation of its failure.

    `snippet` is a Jinja template of the statements by which a reproducer sets `error` to the
    defect. They see the standard form as real arrays of Fractions (A, b, x and x_exact), and
    `limit`, `norm`, `to_exact`, `sigma`, `V`, `norm_A`, `b_scale` and `x_scale`. The check of an
    auxiliary output needs no snippet, and has its key of `OUTPUTS` as `output`.
    """

    title: str
    measure: str
    symptom: Symptom | None
    explanation: str
    snippet: str = ""
    output: str | None = None


# Of several failed checks, a report explains the first in this order.
CHECKS = {
    "feasibility": CheckSpec(
        "feasibility",
        "relative distance of x from its constraints",
        "wrong",
        "The returned x violates its constraints by more than rounding can explain.",
        "error = violation / x_scale",
    ),
    "minimal-residual": CheckSpec(
        "minimal residual",
        "(‖b - Ax‖ - ‖b - Pb‖) / ‖b‖",
        "wrong",
        "The returned x is not a least-squares solution: another x has a smaller residual, by "
        "more than rounding can explain.",
        "error = (norm(b - A @ x) - norm(b - A @ x_exact)) / b_scale",
    ),
    "no-worse-than-zero": CheckSpec(
        "no worse than x = 0",
        "‖b - Ax‖ / ‖b‖",
        "wrong",
        "The residual of the returned x is far larger than that of x = 0.",
        "error = norm(b - A @ x) / b_scale",
    ),
    "projection": CheckSpec(
        "fitted values (Ax = Pb)",
        "‖Ax - Pb‖ / ‖b‖",
        "wrong",
        "The fitted values Ax differ from those of the exact solution by more than rounding can "
        "explain.",
        "error = norm(A @ (x - x_exact)) / b_scale",
    ),
    "coefficients": CheckSpec(
        "coefficients",
        "relative error of x in the row space",
        "wrong",
        "The returned x is further from the exact solution than the accuracy in the contract "
        "allows at this condition number.",
        """\
{% if is_unique or not rank %}
error = norm(x - x_exact) / x_scale
{% else %}
error = norm(V[:{{ rank }}] @ (x - x_exact)) / x_scale  # Only the row space counts.
{% endif %}
""",
    ),
    "normal-equations": CheckSpec(
        "normal equations",
        "‖Aᵀ(b - Ax)‖ / (‖A‖ ‖b‖)",
        "wrong",
        "The residual is not orthogonal to the columns of A, even allowing for rounding.",
        "error = norm(A.T @ (b - A @ x)) / (norm_A * b_scale)",
    ),
    "optimality": CheckSpec(
        "optimality",
        "the projected gradient, over ‖A‖ ‖b‖",
        "wrong",
        "The returned x is not optimal: a step within the bounds lowers the residual.",
        """\
# A projected gradient step does not move an optimal x.
step = A.T @ (b - A @ x) / Fraction(norm_A) ** 2
error = norm(to_exact(np.clip(x + step, lower, upper)) - x) * norm_A / b_scale
""",
    ),
    "backward-error": CheckSpec(
        "backward error",
        "relative change to A and b that x solves",
        "wrong",
        "The returned x solves no problem within rounding error of this one.",
        """\
# The estimate of Karlson and Walden.
residual, size = b - A @ x, Fraction(norm(np.append(sigma[0] * x, b)))
damping = sigma[0] * Fraction(norm(residual)) / size
damped_sigma = to_exact([norm(np.array([value, damping])) or 1 for value in sigma])
error = norm(V @ (A.T @ residual) / damped_sigma / size)
""",
    ),
    "cutoff": CheckSpec(
        "cutoff",
        "a singular value that x ignores, over ‖A‖",
        "wrong",
        "The returned x ignores a singular value that is well above the cutoff.",
        """\
# The smallest singular value that is well above the cutoff, and its right singular vector.
count = np.count_nonzero(sigma > Fraction(limit) * sigma[0])
value, vector = sigma[count - 1], V[count - {{ 2 if is_complex else 1 }} : count]
fitted, unfitted = norm(vector @ x * value), norm(vector @ (A.T @ (b - A @ x)) / value)
error = float(value / sigma[0]) if fitted < unfitted / 100 else 0
""",
    ),
    "digits": CheckSpec(
        "correct digits",
        "largest relative error of a coefficient",
        "wrong",
        "A coefficient has fewer correct digits than min_digits requires.",
        """\
{% if not is_unique and not min_norm %}
x_exact = x - V[:{{ rank }}].T @ (V[:{{ rank }}] @ (x - x_exact))  # The solution nearest to x.
{% endif %}
errors = [norm(entry) for entry in (x - x_exact).reshape(-1, {{ 2 if is_complex else 1 }})]
sizes = [norm(entry) for entry in x_exact.reshape(-1, {{ 2 if is_complex else 1 }})]
error = max(entry / (size or max(sizes) or 1) for entry, size in zip(errors, sizes))
""",
    ),
    "minimum-norm": CheckSpec(
        "minimum norm",
        "relative part of x in the null space",
        "not-shortest",
        "The returned x fits, but it is not the minimum-norm solution: it has a component in "
        "the null space of A.",
        """\
{% if is_rational or not rank %}
error = norm(x - x_exact) / x_scale
{% else %}
difference = x - x_exact
{% if intercept_size %}
difference[:{{ intercept_size }}] = 0  # The intercept is no part of the norm.
{% endif %}
error = norm(difference - V[:{{ rank }}].T @ (V[:{{ rank }}] @ difference)) / x_scale
{% endif %}
""",
    ),
    **{
        spec.check_name: CheckSpec(
            spec.title,
            spec.measure,
            "wrong-extra",
            f"The returned x is correct, but the output {name} is not.",
            output=name,
        )
        for name, spec in OUTPUTS.items()
    },
    "all-steps": CheckSpec(
        "all steps decided",
        "no step of the stream is undecided",
        None,
        "Some steps of the stream are too ill-conditioned to judge.",
    ),
    "behaviour": CheckSpec(
        "behaviour",
        "returns a finite x in time, inputs untouched",
        None,
        "The call did not return a finite x of the right shape, or it modified its arguments.",
    ),
}
THEOREM_1_CHECKS = ("minimal-residual", "normal-equations", "projection")
# A pass of any of these shows that a feasible x is right. A small backward error alone does not.
_CONCLUSIVE_CHECKS = (*THEOREM_1_CHECKS, "coefficients", "digits")


class CheckResult(NamedTuple):
    """A defect beside the limit that rounding explains, both relative to the check's scale."""

    name: str
    status: Status
    defect: float = 0.0
    limit: float = 0.0
    rhs_index: int = 0
    is_column_scaled: bool = False

    @property
    def ratio(self) -> float:
        """The defect over the limit: above 1 fails."""
        if self.limit:
            return self.defect / self.limit
        return math.inf if self.status == "fail" else 0.0


def get_severity_key(result: CheckResult) -> tuple[int, float]:
    """Return a sort key for `result`: its status, then its ratio of defect to limit."""
    return _STATUS_ORDER[result.status], result.ratio


def select_worst_results(results: Iterable[CheckResult]) -> dict[str, CheckResult]:
    """Return the most severe result for each check name."""
    worst_results: dict[str, CheckResult] = {}
    for result in results:
        previous = worst_results.get(result.name)
        if previous is None or get_severity_key(result) > get_severity_key(previous):
            worst_results[result.name] = result
    return worst_results


@dataclass(frozen=True)
class Verdict:
    """`status` is "pass" only if every check of x passed and no other check failed."""

    status: Status | Literal["unsupported"]
    checks: dict[str, CheckResult]
    symptoms: tuple[Symptom, ...] = ()
    message: str = ""

    @property
    def failed(self) -> bool:
        return self.status == "fail"

    @property
    def is_decided(self) -> bool:
        """Whether any check of x passed or failed."""
        return self.is_conclusive or self.get_check_status("backward-error") == "pass"

    @property
    def is_conclusive(self) -> bool:
        """Whether x was shown to be right or wrong."""
        if self.status in ("pass", "fail"):
            return True
        if "feasibility" in self.checks and self.checks["feasibility"].status == "undecided":
            return False
        return any(self.get_check_status(name) == "pass" for name in _CONCLUSIVE_CHECKS)

    @property
    def equivalence(self) -> Literal["all hold", "all fail", "split", "undecided"]:
        """The combined status of Theorem 1's three statements."""
        statuses = {self.get_check_status(name) for name in THEOREM_1_CHECKS}
        if statuses == {"pass"}:
            return "all hold"
        if statuses == {"fail"}:
            return "all fail"
        return "split" if {"pass", "fail"} <= statuses else "undecided"

    def get_check_status(self, name: str) -> Status:
        """Return the status of the check `name`, or "undecided" if it was not run."""
        return self.checks[name].status if name in self.checks else "undecided"

    def get_failed_checks(self, symptom: Symptom) -> list[CheckResult]:
        """Return the failed checks that show `symptom`."""
        failures = [result for result in self.checks.values() if result.status == "fail"]
        matches = [result for result in failures if CHECKS[result.name].symptom == symptom]
        return matches or [result for result in failures if result.name == "behaviour"]

    def get_severity(self, symptom: Symptom) -> float:
        """Return the largest ratio of defect to limit behind `symptom`, or 0 if it is absent."""
        if symptom not in self.symptoms:
            return 0.0
        return max(result.ratio for result in self.get_failed_checks(symptom))

    def describe_symptom(self, symptom: Symptom) -> str:
        """Return the symptom's title, or name the wrong outputs: "wrong rank and leverage"."""
        if symptom != "wrong-extra":
            return SYMPTOM_TITLES[symptom]
        *titles, last = (CHECKS[result.name].title for result in self.get_failed_checks(symptom))
        return f"wrong {', '.join(titles)} and {last}" if titles else f"wrong {last}"

    def __bool__(self) -> bool:
        """Return True only for "pass": an undecided or unsupported verdict is false."""
        return self.status == "pass"

    def __str__(self) -> str:
        headline = ", ".join(map(self.describe_symptom, self.symptoms)) or self.status
        lines = [f"{headline}: {self.message}" if self.message else headline]
        if any(name in self.checks for name in THEOREM_1_CHECKS):
            lines.append(f"  Theorem 1: {self.equivalence} (of its equivalent conditions, below)")
        for name, result in self.checks.items():
            if result.defect or result.limit:
                suffix = " (columns scaled)" if result.is_column_scaled else ""
                lines.append(
                    f"  {STATUS_MARKS[result.status]} {CHECKS[name].title:<24}"
                    f" defect {result.defect:<9.2g} allowed {result.limit:.2g}{suffix}"
                )
        return "\n".join(lines)
