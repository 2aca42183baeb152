"""The results of a run, as data that can be stored. Nothing here judges or renders."""

from lsqcheck_reports.model.finding import (
    CheckRow,
    Example,
    ExpectedOutput,
    Finding,
    Program,
    Reproducer,
    Workaround,
)
from lsqcheck_reports.model.problem import Case, SolverSpec, StoredProblem
from lsqcheck_reports.model.results import (
    AccuracyComparison,
    AccuracyExample,
    Coefficient,
    Counts,
    Coverage,
    Cutoff,
    DataResult,
    DigitsRow,
    ErrorRatio,
    LostDigits,
    Results,
    TargetedSearch,
)

__all__ = [
    "AccuracyComparison",
    "AccuracyExample",
    "Case",
    "CheckRow",
    "Coefficient",
    "Counts",
    "Coverage",
    "Cutoff",
    "DataResult",
    "DigitsRow",
    "ErrorRatio",
    "Example",
    "ExpectedOutput",
    "Finding",
    "LostDigits",
    "Program",
    "Reproducer",
    "Results",
    "SolverSpec",
    "StoredProblem",
    "TargetedSearch",
    "Workaround",
]
