"""Relaxations of a contract, and which of them would clear one failure."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.verdict import Symptom
from lsqcheck_properties.model.contract import Contract, format_flag
from lsqcheck_properties.model.reference import MODERATE_KAPPA


class Relaxation(NamedTuple):
    """A field of the contract, and a value for it that requires less of the solver."""

    field: str
    value: Any

    @property
    def flag(self) -> str:
        if isinstance(self.value, bool):
            return format_flag(self.field if self.value else f"no_{self.field}")
        value = f"{self.value:g}" if isinstance(self.value, float) else self.value
        return f"{format_flag(self.field)} {value}"


# Each inner set of relaxations is enough by itself.
Alternatives = frozenset[frozenset[Relaxation]]

_FULL_RANK, _SQUARED = Relaxation("full_rank", True), Relaxation("accuracy", "squared")
# The mildest first.
STANDARD_RELAXATIONS = (
    Relaxation("may_overwrite", True),
    *(
        Relaxation(field, False)
        for field in ("empty", "non_finite", "multi_rhs", "min_norm", "scale_invariant")
    ),
    Relaxation("history_dependent", True),
    Relaxation("tall", True),
    _FULL_RANK,
    Relaxation("accuracy", "forward"),
    _SQUARED,
)


def relax_contract(contract: Contract, relaxations: Iterable[Relaxation]) -> Contract:
    for field, value in relaxations:
        contract = contract.replace(
            **{field: (*contract.skip, value) if field == "skip" else value}
        )
    return contract


def find_clearing_relaxations(
    measurement: Measurement, symptom: Symptom, contract: Contract
) -> Alternatives:
    """Return the standard relaxations of `contract` under which `symptom` is no failure."""
    return frozenset(
        relaxations
        for relaxations, relaxed_contract in _build_relaxed_contracts(contract).items()
        if is_cleared_under(measurement, symptom, relaxed_contract)
    )


def is_cleared_under(measurement: Measurement, symptom: Symptom, contract: Contract) -> bool:
    """Return True if `contract` excludes the problem, or its verdict lacks `symptom`.

    A wrong answer to a well-conditioned problem is not cleared by becoming undecided.
    """
    if not measurement.reference.is_covered_by(contract):
        return True
    verdict = measurement.get_verdict(contract)
    is_hidden = verdict.status == "undecided" and measurement.reference.kappa <= MODERATE_KAPPA
    return symptom not in verdict.symptoms and not (is_hidden and symptom == "wrong")


@cache
def _build_relaxed_contracts(contract: Contract) -> dict[frozenset[Relaxation], Contract]:
    """Return the contract that results from each applicable standard relaxation."""
    is_applicable = {
        "accuracy": contract.dtype != ("rational",) and contract.accuracy != "squared",
        "history_dependent": contract.rolling or contract.incremental,
    }
    choices = [
        frozenset([relaxation])
        for relaxation in STANDARD_RELAXATIONS
        if getattr(contract, relaxation.field) != relaxation.value
        and is_applicable.get(relaxation.field, True)
    ]
    if is_applicable["accuracy"] and not contract.full_rank:
        # Squared accuracy also narrows what counts as full rank, so the pair clears more.
        choices.append(frozenset([_SQUARED, _FULL_RANK]))
    return {choice: relax_contract(contract, choice) for choice in choices}
