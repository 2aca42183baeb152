"""A finding, and the example that shows it."""

from typing import Any, Literal, NamedTuple

from lsqcheck_properties.checks.verdict import CHECKS, Status, Symptom
from lsqcheck_properties.model.problem import Problem
from lsqcheck_reports.model.problem import StoredProblem
from lsqcheck_reports.model.storage import Record

# A flaky failure is given this many times the mean number of calls between its failures.
_ATTEMPT_FACTOR = 10


class CheckRow(Record):
    """One check of the right-hand side `column`: the error (`defect`) and its bound (`limit`).

    Both are relative to the check's scale. `scaled` marks a check of the column-scaled problem.
    """

    name: str
    status: Status
    defect: float
    limit: float
    column: int
    scaled: bool


class ExpectedOutput(Record):
    """The exact entries of an auxiliary output, and how far `below` and `above` each may be.

    `indices` selects them from the flattened output; None means all. An exact NaN means that the
    entry is undefined, and must not be finite.
    """

    exact: list[Any]
    below: list[Any]
    above: list[Any]
    indices: list[int] | None = None


class Example(Record, kw_only=True):
    """One problem, its exact solution, and the solver's result for the right-hand side `column`.

    Exact numbers are text: fractions where they are short, otherwise 20 digits or more. A problem
    with NaN or infinity has no `rank` and no `exact` solution.

    before: the problem of the previous call, if the failure depends on it.
    step: for a stream, the step that all fields from `rank` on describe: the first wrong one.
    step_errors: (step, relative error of x, its bound), for a sample of the stream's steps.
    fitted: (row, Ax, Pb) for the rows where these differ most.
    intercept, residuals: (returned, exact).
    extras: (returned, exact) as text, for each failed check of an auxiliary output.
    expected: the values against which a reproducer compares these outputs.
    ratios: returned / exact, for "x" and for these checks, where it is the same for all entries.
    ranks: the minimum and maximum correct rank, if the returned rank is wrong.
    acceptance: if no x was returned, the checks that a reproducer applies to any x that is.
    error, traceback: the exception's class or the signal, and the last frames, innermost last.
    waited: the seconds after which the call timed out.
    confirmed: whether mpmath agrees with the exact solution; None if it was not computed.
    """

    problem: StoredProblem
    before: StoredProblem | None
    rank: int | None
    kappa: float
    well_posed: bool
    singular_values: list[float]
    cutoff: float
    column: int
    exact: list[Any]
    returned: list[Any] | None
    fitted: list[tuple[int, str, str]]
    extras: dict[str, tuple[str, str]]
    checks: list[CheckRow]
    equivalence: str
    message: str
    intercept: tuple[Any, Any] | None = None
    residuals: tuple[str, str] | None = None
    expected: dict[str, ExpectedOutput] = {}
    ratios: dict[str, float] = {}
    ranks: tuple[int, int] | None = None
    acceptance: list[CheckRow] = []
    error: str = ""
    traceback: list[str] = []
    warning: str = ""
    waited: float = 0.0
    confirmed: bool | None = None
    step: int | None = None
    step_errors: list[tuple[int, float, float]] = []

    def build_judged_problem(self) -> Problem:
        """Return the problem that `exact` solves: for a stream, the rows of its `step`."""
        problem = self.problem.to_problem()
        return problem if self.step is None else problem.select_step(self.step)


class Workaround(Record):
    """Options for the solver, under which all of the `tried` failures pass."""

    options: dict[str, Any]
    tried: int


class Finding(Record, kw_only=True):
    """A group of failures with one cause: `failures` of the `out_of` problems with these `traits`.

    symptom: the example's symptom, one of the group's `symptoms`.
    repeats: (failures, calls) when the example was called again.
    state, reason: the result of matching the baseline, and the reason that its entry gives.
    baseline_note: why the baseline did not excuse it.
    remedy: flags of a weaker contract, under which these failures pass or do not occur.
    case, reproducer: paths relative to the report.
    cause, diagnosis, number: the cause's name, its description, and any value that it measured.
    experiment: the experiment on the example that confirmed the cause.
    facts: statements about the failures that imply no cause.
    outputs: the keys of the wrong outputs, "x" among them.
    untested: the number of further failures with this symptom that were not tested for the cause.
    error: the exception's class or the signal.
    wants: the flag of a form that the solver solves instead.
    """

    id: str
    title: str
    symptom: Symptom
    traits: list[str]
    checks: list[str]
    shape: tuple[int, int]
    failures: int
    out_of: int
    repeats: tuple[int, int]
    state: Literal["new", "known", "worse"]
    reason: str
    baseline_note: str = ""
    remedy: list[str]
    case: str
    reproducer: str
    example: Example
    cause: str = "unknown"
    diagnosis: str = ""
    experiment: str = ""
    facts: list[str] = []
    outputs: list[str] = []
    untested: int = 0
    number: float | None = None
    symptoms: list[Symptom] = []
    error: str = ""
    cure: Workaround | None = None
    wants: str = ""

    @property
    def issue_path(self) -> str:
        """The path of the issue text, relative to the report."""
        return f"{self.id}.md"

    @property
    def attempt_count(self) -> int:
        """The number of calls that it may take for the example to fail."""
        failure_count, call_count = self.repeats
        if failure_count < call_count:
            return _ATTEMPT_FACTOR * call_count // max(failure_count, 1)
        if self.cause == "state" and not self.example.before:
            return call_count  # A new process has clean memory, so its first call may pass.
        return 1

    def list_failed_checks(self) -> list[CheckRow]:
        """Return the example's failed checks that show the symptom, in the order of `CHECKS`."""
        rows = {row.name: row for row in self.example.checks if row.status == "fail"}
        return [
            rows[name]
            for name, check in CHECKS.items()
            if name in rows and check.symptom == self.symptom
        ]


class Program(NamedTuple):
    """An example's input as literals of `language`, with the library's call if that is known.

    If `checks_result` is True, `text` is a whole program, whose exit status shows the fault.
    """

    text: str
    language: str
    checks_result: bool


class Reproducer(NamedTuple):
    """The `text` of a file that `command` runs, to show a finding in the function `called`.

    For a Python solver it is a script, which may import the user's file `wrapper_name`. For an
    external one it is a request of the line protocol, and `program` is the same in its language.
    """

    called: str
    text: str
    language: str
    command: str
    wrapper_name: str = ""
    wrapper_source: str = ""
    program: Program | None = None
