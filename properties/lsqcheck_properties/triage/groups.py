"""The failures of one finding, and the title and facts that describe them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from lsqcheck_properties.checks.digits import RATIO_TOLERANCE, find_constant_ratio
from lsqcheck_properties.checks.verdict import SYMPTOM_TITLES, Symptom
from lsqcheck_properties.diagnosis.causes import Diagnosis
from lsqcheck_properties.diagnosis.failures import SOLUTION_SYMPTOMS, Failure, FailureSignature
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.features import Features, describe_features
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.outputs import OUTPUTS

_RATIO_SAMPLE_SIZE = 30
_MIN_RATIO_SAMPLE_SIZE = 3
# With these features the exact value is inaccurate in floats, not unique, or zero.
_FEATURES_WITHOUT_RATIO = {"ill-conditioned", "deficient", "wide", "zero-rhs"}
# Fewer failures than this could all come from one family by chance.
_MIN_FAMILY_COUNT = 4
_MAX_OUTPUTS_IN_TITLE = 3
_MAX_FEATURES_IN_NAME = 2


@dataclass(eq=False)
class FailureGroup:
    """The `failures` that were each tested against the `diagnosis` of `example`, or that share
    its signature and features if there is none.

    `untested_count` more have the signature, but were not tested for lack of time or memory.
    """

    example: Failure
    diagnosis: Diagnosis | None
    failures: list[Failure]
    untested_count: int = 0

    @property
    def count(self) -> int:
        return len(self.failures)

    @property
    def signature(self) -> FailureSignature:
        return self.example.signature

    @property
    def cause_key(self) -> str:
        return self.diagnosis.cause.key if self.diagnosis else "unknown"

    @property
    def number(self) -> float | None:
        return self.diagnosis.evidence.number if self.diagnosis else None

    @property
    def statement(self) -> str:
        return self.diagnosis.evidence.statement if self.diagnosis else ""

    @property
    def symptoms(self) -> list[Symptom]:
        symptoms = {failure.symptom for failure in self.failures}
        return [symptom for symptom in SYMPTOM_TITLES if symptom in symptoms]

    @property
    def features(self) -> Features:
        """The features that the example and every failure have."""
        return self.example.features.intersection(*(item.features for item in self.failures))

    @property
    def name(self) -> str:
        """The stem of its files' names, as in "wrong-deficient-large"."""
        return "-".join([self.example.symptom, *sorted(self.features)[:_MAX_FEATURES_IN_NAME]])

    @property
    def title(self) -> str:
        """The cause, or else the symptom and what the failing problems share."""
        symptom = _describe_symptom(self.example)
        if not self.diagnosis:
            return f"{symptom} {self._describe_shared_input()}".strip()
        title, dtype = self.diagnosis.cause.title, self.signature.dtype
        if self.example.symptom not in ("wrong", "not-shortest"):
            title = f"{title}: {symptom}"
        return title if dtype == "float64" else f"{title} ({dtype})"

    def includes(self, signature: FailureSignature) -> bool:
        """Return True if a failure with `signature` may be counted in this group."""
        return self.signature.includes(signature, any_solution_symptom=bool(self.diagnosis))

    def _describe_shared_input(self) -> str:
        problems = [failure.problem for failure in self.failures]
        shapes = frozenset.intersection(*map(find_degeneracies, [self.example.problem, *problems]))
        families = {problem.family for problem in problems} - {"given"}
        qualifiers = sorted(shapes)
        if len(families) == 1 and self.count >= _MIN_FAMILY_COUNT:
            qualifiers.append(f"family {families.pop()}")
        suffix = f"({', '.join(qualifiers)})" if qualifiers else ""
        return f"on {describe_features(self.features)} {suffix}" if self.features else suffix


def find_degeneracies(problem: Problem) -> frozenset[str]:
    """Return the special cases that `problem` is, each a reason to fail by itself."""
    (m, n), form = problem.shape, problem.to_standard_form()
    is_present = {
        "one row": m == 1,
        "one column": n == 1,
        "constant b": m > 1 and bool((problem.b == problem.b[0]).all()),
        "as many rows as unknowns": m == form.A.shape[1],
    }
    return frozenset(name for name in is_present if is_present[name])


def _describe_symptom(failure: Failure) -> str:
    if failure.symptom == "wrong-extra":
        titles = [OUTPUTS[output].title for output in failure.outputs]
        if len(titles) > _MAX_OUTPUTS_IN_TITLE:
            return f"wrong {titles[0]} and {len(titles) - 1} more outputs"
        return f"wrong {', '.join(titles)}"
    if failure.symptom == "raises":
        return f"raises {failure.result.error_type or 'an error'}"
    return SYMPTOM_TITLES[failure.symptom]


def iter_facts(group: FailureGroup, contract: Contract) -> Iterator[str]:
    """Yield statements about the failures of `group` that imply no cause."""
    if group.diagnosis:
        return
    if group.count > 1:
        shapes = (failure.problem.shape for failure in [group.example, *group.failures])
        row_counts, column_counts = zip(*shapes, strict=True)
        yield (
            f"The failures are {group.signature.dtype} problems with m {_format_range(row_counts)} "
            f"and n {_format_range(column_counts)}."
        )
    if group.example.measurement.unknowns is not None and group.example.outputs:
        sample = [item for item in group.failures if not item.features & _FEATURES_WITHOUT_RATIO]
        sample = sample[:: 1 + len(sample) // _RATIO_SAMPLE_SIZE]
        for output in group.example.outputs:
            compared = [failure for failure in sample if output in failure.outputs]
            ratios = {
                failure: ratio
                for failure in compared
                if (ratio := _compute_ratio(failure, output, contract)) is not None
            }
            if 2 * len(ratios) > len(compared) and (description := _describe_common_ratio(ratios)):
                yield (
                    f"In {len(ratios)} of {len(compared)} failures compared, {output} is "
                    f"{description} times the exact value."
                )


def _format_range(values: tuple[int, ...]) -> str:
    low, high = min(values), max(values)
    return f"= {low:,}" if low == high else f"from {low:,} to {high:,}"


def _describe_common_ratio(ratios: dict[Failure, float]) -> str:
    """Return the constant, or the formula in m and the rank k, that gives each failure's ratio."""
    if len(ratios) < _MIN_RATIO_SAMPLE_SIZE:
        return ""
    first = next(iter(ratios.values()))
    if all(_is_close(ratio, first) for ratio in ratios.values()):
        return _format_ratio(first)
    formulas = set.intersection(
        *(
            {name for name, value in _evaluate_formulas(failure) if _is_close(value, ratio)}
            for failure, ratio in ratios.items()
        )
    )
    return min(sorted(formulas), key=len, default="")


def _format_ratio(ratio: float) -> str:
    is_near_one = abs(ratio - 1) < RATIO_TOLERANCE
    return f"(1 {ratio - 1:+.3g})" if is_near_one else f"{ratio + 0:.6g}"


def _compute_ratio(failure: Failure, output: str, contract: Contract) -> float | None:
    """Return returned / exact for one output; None unless that is the same for all its entries."""
    measurement = failure.measurement
    if failure.symptom in SOLUTION_SYMPTOMS:
        assert measurement.unknowns is not None
        returned, exact = measurement.unknowns, measurement.reference.exact.to_numpy()
    else:
        comparison = measurement.compare_output(output, contract, 0)
        returned, exact = comparison.returned, comparison.exact
    return find_constant_ratio(returned, exact) if returned.any() else 0.0


def _evaluate_formulas(failure: Failure) -> Iterator[tuple[str, float]]:
    """Yield the usual mistakes in a count of observations, as factors with their values."""
    m, k = failure.problem.shape[0], failure.measurement.reference.rank
    counts = {"1": 1, "m": m, "(m - 1)": m - 1, "(m - k)": m - k, "(m - k + 1)": m - k + 1}
    counts["(m - k - 1)"] = m - k - 1
    for numerator, denominator in permutations(counts, 2):
        if counts[numerator] >= 0 and counts[denominator] > 0:
            name, value = f"{numerator} / {denominator}", counts[numerator] / counts[denominator]
            yield name, value
            yield f"sqrt({name})", math.sqrt(value)


def _is_close(value: float, ratio: float) -> bool:
    return abs(value - ratio) <= RATIO_TOLERANCE * min(abs(ratio - 1), abs(ratio))
