"""The flags of a weaker contract under which a finding's failures go away."""

from collections.abc import Sequence
from itertools import combinations

from lsqcheck_properties.diagnosis.causes import contain_errors
from lsqcheck_properties.diagnosis.relaxations import (
    STANDARD_RELAXATIONS,
    Alternatives,
    Relaxation,
    find_clearing_relaxations,
    is_cleared_under,
    relax_contract,
)
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.triage.groups import FailureGroup

_MAX_FLAG_COUNT = 4
_SAMPLE_SIZE = 40
# The fraction of the problems that each flag excludes. A few failures could lie there by chance.
_EXCLUDED_FRACTIONS = {"tall": 0.3, "full_rank": 0.5, "multi_rhs": 0.3}
_MAX_CHANCE = 0.01


def suggest_flags(groups: Sequence[FailureGroup], contract: Contract) -> list[str]:
    """Return the fewest and mildest flags that clear every failure of `groups`, if any do."""
    with contain_errors("the search for a weaker contract"):
        return _select_flags(
            {item for group in groups for item in _list_requirements(group, contract)}
        )
    return []


def _select_flags(requirements: set[Alternatives]) -> list[str]:
    """Return the fewest and mildest flags that include one choice from each requirement."""
    offered = {item for alternatives in requirements for choice in alternatives for item in choice}
    ranked = [relaxation for relaxation in STANDARD_RELAXATIONS if relaxation in offered]
    ranked += sorted(offered.difference(ranked), key=str)
    for count in range(1, _MAX_FLAG_COUNT + 1):
        for chosen in map(frozenset, combinations(ranked, count)):
            fields = [relaxation.field for relaxation in chosen if relaxation.field != "skip"]
            if len(fields) == len(set(fields)) and all(
                any(choice <= chosen for choice in alternatives) for alternatives in requirements
            ):
                return [relaxation.flag for relaxation in sorted(chosen, key=str)]
    return []


def _list_requirements(group: FailureGroup, contract: Contract) -> set[Alternatives]:
    """Return, for the example and each failure, the choices of which any one clears it."""
    example = group.example
    observed = {failure.clearing_relaxations for failure in group.failures}
    observed.add(find_clearing_relaxations(example.measurement, example.symptom, contract))
    by_cause = group.diagnosis.evidence.relaxation if group.diagnosis else None
    allows_accuracy = by_cause is not None and by_cause.field == "accuracy"
    cause_choices = set()
    if by_cause and not allows_accuracy and _clears_sample(group, by_cause, contract):
        cause_choices.add(frozenset([by_cause]))

    def is_reliable(relaxation: Relaxation) -> bool:
        """Return True if it can be expected to clear the failures of another run too."""
        if relaxation.field == "accuracy":
            return allows_accuracy
        return _EXCLUDED_FRACTIONS.get(relaxation.field, 0) ** group.count < _MAX_CHANCE

    return {
        frozenset(cause_choices | {item for item in alternatives if all(map(is_reliable, item))})
        for alternatives in observed
    }


def _clears_sample(group: FailureGroup, relaxation: Relaxation, contract: Contract) -> bool:
    """Return True if `relaxation` clears the example, and the failures with fewest features."""
    relaxed_contract = relax_contract(contract, [relaxation])
    sample = sorted(
        group.failures,
        key=lambda failure: (
            len(failure.features & {"extreme-scale", "layout"}),
            failure.problem.size,
        ),
    )
    return all(
        is_cleared_under(failure.measurement, failure.symptom, relaxed_contract)
        for failure in [group.example, *sample[:_SAMPLE_SIZE]]
    )
