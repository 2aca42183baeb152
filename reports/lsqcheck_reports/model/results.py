"""The results of a run, and the exit status that follows from them."""

import math
from typing import Any, Literal

from msgspec.structs import asdict

from lsqcheck_properties.checks.verdict import Status
from lsqcheck_properties.model.contract import Contract
from lsqcheck_reports.model.finding import Example, Finding
from lsqcheck_reports.model.migrations import migrate_report
from lsqcheck_reports.model.problem import Case, SolverSpec
from lsqcheck_reports.model.storage import FORMAT, Record, StoredFile

Shortfall = Literal[
    "nothing-decided", "refusals-grew", "little-judged", "too-few-answers", "accuracy-not-compared"
]

ACCURACY_CASE_PATH = "accuracy-loss.json"
DECADES_PER_BIN = 2  # Of the condition number, in a comparison.

# The count of refusals may exceed the baseline's by this fraction of the smaller of the two
# classes, plus sampling noise. Similar problems come in series, so the noise is about twice that
# of independent ones: 8 binomial standard deviations stand for 4.
_REFUSAL_MARGIN = 0.1
_REFUSAL_DEVIATIONS = 8
_REFUSAL_SLACK = 3


class Counts(Record):
    """The number of answers with each status."""

    passed: int = 0
    failed: int = 0
    undecided: int = 0

    @property
    def status(self) -> Status | Literal["untested"]:
        """The first of "fail", "pass" and "undecided" with a nonzero count, or "untested"."""
        if self.failed:
            return "fail"
        if self.passed:
            return "pass"
        return "undecided" if self.undecided else "untested"


class Coverage(Record):
    """The largest sizes and condition number among the decided answers, and the outputs judged."""

    max_rows: int
    max_cols: int
    max_condition: float
    outputs: list[str]


class Cutoff(Record):
    """The largest relative singular value `dropped`, and the smallest `kept`, at this `eps`."""

    eps: float
    dropped: float | None
    kept: float | None


class LostDigits(Record):
    """Answers with no correct digit, to problems that are well-conditioned after column scaling."""

    count: int
    example: Example


class TargetedSearch(Record):
    """The result of `--hunt`, which tried `cases` more problems.

    The answer nearest to failing was to a problem of this `shape`, where the check named by
    `signal` reached `closeness` times its bound.
    """

    seconds: float
    cases: int
    closeness: float = 0.0
    signal: str = ""
    shape: tuple[int, int] = (0, 0)


class DigitsRow(Record):
    """The correct digits of x on `count` problems, in the bin of condition numbers that ends at
    `max_condition`."""

    max_condition: float
    count: int
    median: float
    worst: float


class ErrorRatio(Record):
    """The geometric mean of the ratios of backward errors, over `count` problems of a size class.

    `lower` and `upper` are its confidence interval. `exceeded` means that `lower` is above the
    maximum ratio.
    """

    size_class: str
    count: int
    ratio: float
    lower: float
    upper: float
    exceeded: bool

    @property
    def is_significant(self) -> bool:
        """Whether the confidence interval excludes a ratio of 1."""
        return not self.lower <= 1 <= self.upper


class AccuracyExample(Record):
    """The problem where a loss of accuracy is clearest, with both backward errors."""

    example: Example
    error: float
    reference_error: float


class AccuracyComparison(Record):
    """A solver's errors relative to those of `reference`: a baseline, or another solver."""

    reference: str
    max_ratio: float | None
    ratios: list[ErrorRatio]
    example: AccuracyExample | None = None

    @property
    def exceeded_ratios(self) -> list[ErrorRatio]:
        """The ratios whose confidence interval lies above the maximum ratio."""
        return [ratio for ratio in self.ratios if ratio.exceeded]


class Coefficient(Record):
    """One coefficient of a user's problem, with its number of correct `digits`."""

    name: str
    exact: str
    returned: str
    digits: float


class DataResult(Record, kw_only=True):
    """The result for one of the user's problems. `notes` come from reading its file."""

    name: str
    shape: tuple[int, int]
    rank: int
    kappa: float | None
    scaled_kappa: float | None
    status: str
    settled: bool
    coefficients: list[Coefficient]
    notes: list[str]
    explanation: str

    @property
    def digits(self) -> float:
        """The correct digits of the worst coefficient."""
        return min((coefficient.digits for coefficient in self.coefficients), default=0.0)


class Results(
    StoredFile, kw_only=True, rename={"error_histogram": "cloud", "limit_histogram": "limits"}
):
    """The results of one solver's run, in which `cases` answers were judged.

    counts, table: these answers by status, and by family and check.
    min_cases: the number of answers that a run needs to pass, if `--max-time` stops it.
    remembered: the number of earlier failures that were tried first.
    unsupported, refusal: the number of problems that the solver refused, and its first message.
    known_refusals: the fraction that it refused in the baseline.
    single_precision: the number of wrong double-precision answers that fit in float32.
    largest: the maximum rows and columns of any problem; `coverage` has those that were decided.
    stale: the titles of the baseline's entries that did not occur.
    remedy: flags of a weaker contract that clears every new finding.
    promises: the counts for each guarantee, whether or not it is in the contract.
    cloud: (log10 kappa, log10 error of x, status, answers).
    limits: (log10 kappa, log10 error bound of x, answers).
    narrowed: in a comparison, the intersection of the solvers' contracts.
    seconds_per_solve: the median time of a call.
    """

    format: int = FORMAT
    solver: SolverSpec
    environment: dict[str, str]
    contract: Contract
    seed: int
    seconds: float
    stopped: Literal["max-time", "interrupted", "fail-fast"] | None
    cases: int
    counts: Counts
    decided: int
    unsupported: int
    refusal: str
    single_precision: int
    not_run: int
    largest: tuple[int, int]
    coverage: Coverage | None = None
    min_cases: int = 0
    remembered: int = 0
    findings: list[Finding]
    stale: list[str]
    remedy: list[str]
    promises: dict[str, Counts]
    cutoffs: list[Cutoff]
    lost_digits: LostDigits | None
    data: list[DataResult]
    table: dict[str, dict[str, Counts]]
    error_histogram: list[tuple[float, float, Status, int]]
    limit_histogram: list[tuple[float, float, int]] = []
    narrowed: Contract | None = None
    hunt: TargetedSearch | None = None
    known_refusals: float | None = None
    accuracy: AccuracyComparison | None = None
    digits: list[DigitsRow] = []
    seconds_per_solve: float | None = None

    @classmethod
    def migrate(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Return the `fields` of a report of format `version`, in the current format."""
        return migrate_report(fields, version)

    def group_errors_by_condition(self) -> dict[int, list[float]]:
        """Return log10 of each error of x, by the log10 at which its bin of kappa ends."""
        log_errors: dict[int, list[float]] = {}
        for log_kappa, log_error, _, count in sorted(self.error_histogram):
            exponent = DECADES_PER_BIN * max(math.ceil(log_kappa / DECADES_PER_BIN), 1)
            log_errors.setdefault(exponent, []).extend([log_error] * count)
        return log_errors

    @property
    def new_findings(self) -> list[Finding]:
        """The findings whose state is not "known"."""
        return [finding for finding in self.findings if finding.state != "known"]

    @property
    def has_accuracy_loss(self) -> bool:
        """Whether an accuracy comparison was made and one of its ratios exceeded the maximum."""
        return bool(self.accuracy and self.accuracy.exceeded_ratios)

    @property
    def attempted_count(self) -> int:
        """The number of problems that were judged, refused by the solver, or not run."""
        return self.cases + self.unsupported + self.not_run

    @property
    def shortfall(self) -> Shortfall | None:
        """The reason that the run is no pass even without a new finding, if there is one."""
        if not self.decided:
            return "nothing-decided"
        if self.unsupported > self._max_refusal_count:
            return "refusals-grew"
        # A baseline can accept refusals, but not problems that were never run.
        unjudged_count = self.not_run
        if self.known_refusals is None:
            unjudged_count += self.unsupported
        if self.cases < unjudged_count:
            return "little-judged"
        if self.stopped == "max-time" and self.cases < self.min_cases:
            return "too-few-answers"
        # A comparison has a maximum ratio only on request, while a baseline always has one.
        if self.narrowed and self.accuracy and self.accuracy.max_ratio and not self.accuracy.ratios:
            return "accuracy-not-compared"
        return None

    @property
    def _max_refusal_count(self) -> float:
        """The most refusals that `known_refusals` allows, with a margin; infinite if it is None."""
        fraction, count = self.known_refusals, self.attempted_count
        if fraction is None:
            return math.inf
        noise = _REFUSAL_DEVIATIONS * math.sqrt(count * fraction * (1 - fraction)) + _REFUSAL_SLACK
        return count * (fraction + _REFUSAL_MARGIN * min(fraction, 1 - fraction)) + noise

    @property
    def exit_status(self) -> int:
        """0 for a pass, 1 for a failure, 2 if too little was decided, 130 after an interrupt."""
        if self.stopped == "interrupted":
            return 130
        if self.new_findings or self.has_accuracy_loss or self.shortfall == "refusals-grew":
            return 1
        return 2 if self.shortfall or not all(result.settled for result in self.data) else 0

    @property
    def ok(self) -> bool:
        """Whether enough was decided, with no failure beyond those in the baseline."""
        return self.exit_status == 0

    def __bool__(self) -> bool:
        return self.ok

    def build_case(self, finding: Finding) -> Case:
        """Return the case file that replays the example of `finding`."""
        return Case(
            **asdict(finding.example.problem),
            before=finding.example.before,
            repeats=finding.attempt_count,
            symptom=finding.symptom,
            solver=self.solver,
            contract=self.contract,
        )
