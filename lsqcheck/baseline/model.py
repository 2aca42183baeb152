"""The baseline file: readable entries, and the snapshot beneath them."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from lsqcheck.baseline.snapshot import decode_snapshot
from lsqcheck.errors import UsageError
from lsqcheck.files import read_stored_file
from lsqcheck_properties.checks.verdict import SYMPTOM_TITLES, Symptom
from lsqcheck_properties.diagnosis.causes import CAUSES, KnownCause
from lsqcheck_properties.diagnosis.failures import SOLUTION_SYMPTOMS, Failure
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Dtype
from lsqcheck_properties.model.features import (
    FEATURE_ADJECTIVES,
    FEATURE_QUALIFIERS,
    describe_features,
)
from lsqcheck_reports.model import StoredProblem
from lsqcheck_reports.model.storage import FORMAT, Record, StoredFile

Proportion = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]

UNKNOWN_CAUSE = "unknown"
# Integers are solved in float64, so a cause in either dtype is a cause in both.
_DOUBLE_DTYPES: tuple[Dtype, ...] = ("float64", "int64")


class BaselineEntry(Record, kw_only=True):
    """One known finding.

    `rate` is the fraction that failed of the `out_of` problems with these `features`, under the
    baseline's contract; None if no such run has measured it. `dtype`, `outputs` and `magnitude`
    are those of the failures' signature. If they are None, or `error` is empty, any value matches.
    """

    title: str = ""
    cause: str = UNKNOWN_CAUSE
    reason: str = ""
    diagnosis: str = ""
    number: Annotated[float, msgspec.Meta(ge=0)] | None = None
    symptom: Symptom
    other_symptoms: list[Symptom] = msgspec.field(default_factory=list)
    error: str = ""
    dtype: Dtype | None = None
    outputs: tuple[str, ...] | None = None
    magnitude: int | None = None
    features: list[str] = msgspec.field(name="traits")
    rate: Proportion | None = 1.0
    out_of: Count = 0
    counterexample: StoredProblem | None = msgspec.field(default=None, name="witness")

    def __post_init__(self) -> None:
        """Raise ValueError for an unknown feature or cause, and generate a missing `title`."""
        if unknown := set(self.features) - {*FEATURE_ADJECTIVES, *FEATURE_QUALIFIERS}:
            raise ValueError(f"unknown trait {min(unknown)!r}")
        if self.has_cause and self.cause not in CAUSES:
            raise ValueError(f"unknown cause {self.cause!r}")
        problems = describe_features(frozenset(self.features))
        self.title = self.title or f"{SYMPTOM_TITLES[self.symptom]} on {problems}"

    @property
    def key(self) -> str:
        """What identifies the entry, in the snapshot and from one update to the next."""
        signature = self.symptom, self.error, self.dtype, self.outputs, self.magnitude
        decade = round(math.log10(self.number)) if self.number else None
        return repr((self.cause, decade, *signature, sorted(self.features)))

    @property
    def has_cause(self) -> bool:
        """Whether `cause` is anything but `UNKNOWN_CAUSE`."""
        return self.cause != UNKNOWN_CAUSE

    @property
    def known_cause(self) -> KnownCause:
        """The entry's `cause` and `number` as a `KnownCause`."""
        return KnownCause(self.cause, self.number)

    @property
    def symptoms(self) -> set[Symptom]:
        """The set of `symptom` and `other_symptoms`."""
        return {self.symptom, *self.other_symptoms}

    def has_symptom_of(self, failure: Failure, any_dtype: bool = False) -> bool:
        """Return True if `failure` has the entry's symptom, error, dtype and wrong outputs."""
        symptoms, signature = self.symptoms, failure.signature
        dtypes = {None, signature.dtype}
        if self.has_cause and signature.dtype in _DOUBLE_DTYPES:
            dtypes.update(_DOUBLE_DTYPES)
        if self.has_cause and symptoms.intersection(SOLUTION_SYMPTOMS):
            symptoms.update(SOLUTION_SYMPTOMS)
        return (
            signature.symptom in symptoms
            and (not signature.error or self.error in ("", signature.error))
            and (any_dtype or self.dtype in dtypes)
            and (self.outputs is None or set(signature.outputs) <= set(self.outputs))
        )

    def is_similar_to(self, failure: Failure) -> bool:
        """Return True if `failure` has the entry's symptom and features, and no greater error."""
        return (
            self.has_symptom_of(failure)
            and failure.features.issuperset(self.features)
            and (self.magnitude is None or failure.signature.magnitude <= self.magnitude)
        )


class Baseline(StoredFile, kw_only=True):
    """The known findings of `solver`.

    `refused` is the fraction of problems that it refused in a run of `cases` generated problems
    from `seed`, under `contract`. `resolved` keeps the fixed entries that had a reason.
    """

    format: int = FORMAT
    solver: str | None = None
    refused: Proportion | None = None
    findings: list[BaselineEntry] = msgspec.field(default_factory=list)
    resolved: list[BaselineEntry] = msgspec.field(default_factory=list)
    seed: int | None = None
    cases: Count = 0
    contract: Contract | None = None
    snapshot: bytes = b""

    @classmethod
    def from_file(cls, path: Path, missing_ok: bool = False) -> Self:
        """Return the baseline in `path`, or raise UsageError if it is invalid or missing.

        If `missing_ok`, a missing file gives an empty baseline.
        """
        if not path.exists():
            if missing_ok:
                return cls()
            raise UsageError(f"there is no baseline {path}; --update-baseline creates it")
        baseline = read_stored_file(path, cls, "baseline")
        try:
            decode_snapshot(baseline.snapshot)
            for entry in baseline.findings:
                if entry.counterexample:
                    entry.counterexample.to_problem()
        except ValueError as error:
            raise UsageError(f"{path} is not a usable baseline: {error}") from None
        return baseline

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert the entries of format 1 or 2. Neither format has a snapshot or a contract."""
        entries = fields.get("findings")
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            return fields  # Validation names what is wrong.
        lengths = [length for entry in entries if type(length := entry.get("out_of")) is int]
        findings = [new for old in entries for new in _migrate_entry(old)]
        return fields | {"findings": findings, "cases": max(lengths, default=0)}


def _migrate_entry(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the entries of format 3 that stand for one entry of format 1 or 2."""
    entry = {key: value for key, value in fields.items() if key not in ("problems", "families")}
    if not entry.get("cause"):
        entry["cause"] = UNKNOWN_CAUSE
        # Format 1 measured its rates on other problem generators, so they get a wide margin.
        if isinstance(rate := entry.get("rate"), float):
            entry["rate"] = min(2 * rate, (1 + rate) / 2)
    if entry["cause"] == "scale":  # One entry covered both overflow and underflow.
        entry["number"] = None
    # In format 2, these causes also covered an exception or NaN on a singular matrix.
    symptoms = str([entry.get("symptom"), entry.get("other_symptoms")])
    has_no_answer = "raises" in symptoms or "non-finite" in symptoms
    if entry["cause"] in ("missed-rank", "conditioning") and has_no_answer:
        return [entry, entry | {"cause": "rank-deficiency", "number": None}]
    return [entry]
