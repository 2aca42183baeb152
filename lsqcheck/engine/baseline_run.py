"""A baseline through one run: which of its rules apply, and what an update may replace."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import asdict, replace

from lsqcheck.baseline.gate import Gate
from lsqcheck.baseline.model import Baseline, BaselineEntry
from lsqcheck.baseline.snapshot import encode_snapshot
from lsqcheck.baseline.update import BaselineUpdate, update_baseline_file
from lsqcheck.engine.assessment import Assessment
from lsqcheck_properties.model.contract import Contract, format_flag
from lsqcheck_reports.report import Report

_AIMING_FIELDS = ("only", "min_rows", "min_cols")


@dataclass(frozen=True)
class BaselineRun:
    """`baseline` as it was loaded, for a run under `contract` that updates `update_path`, if set.

    `source_flag` is the flag that chooses the problems, or empty if they are the generated ones.
    """

    baseline: Baseline
    contract: Contract
    source_flag: str
    update_path: Path | None

    @property
    def loaded_gate(self) -> Gate:
        return Gate(self.baseline, self._describe_mix_difference())

    def create_task_gate(self, case_count: int) -> Gate:
        """Return the gate that excuses failures in a run of `case_count` problems."""
        if self._is_complete_update(case_count):  # It measures every finding afresh.
            return Gate(Baseline())
        # The gate is sent with each task, and a witness can be large.
        entries = [replace(entry, counterexample=None) for entry in self.baseline.findings]
        return Gate(replace(self.baseline, findings=entries), self._describe_mix_difference())

    def write_update(
        self,
        report: Report,
        assessment: Assessment,
        fixed_entries: Sequence[BaselineEntry],
        case_count: int,
    ) -> None:
        """Merge the results of `case_count` problems into the file at `update_path`."""
        assert self.update_path
        is_complete = self._is_complete_update(case_count)
        has_valid_rates = is_complete or not self._describe_mix_difference()
        measured = Baseline(
            solver=report.solver.name,
            findings=assessment.measure_entries(has_valid_rates),
            snapshot=encode_snapshot(assessment.complete_snapshot()),
        )
        if is_complete:
            measured.seed, measured.cases, measured.contract = (
                report.seed,
                case_count,
                self.contract,
            )
        if is_complete or report.shortfall == "refusals-grew":
            measured.refused = float(f"{report.unsupported / report.attempted_count:.3g}")
        fixed_keys = {entry.key for entry in fixed_entries}
        loaded_keys = {entry.key for entry in self.baseline.findings}
        update_baseline_file(self.update_path, BaselineUpdate(measured, fixed_keys, loaded_keys))

    def _is_complete_update(self, case_count: int) -> bool:
        """Return True if an update with `case_count` problems replaces contract and rates."""
        baseline = self.baseline
        if not self.update_path or self.source_flag or case_count < baseline.cases:
            return False
        is_empty = not baseline.findings and baseline.refused is None
        return is_empty or self.contract == baseline.contract or not self._get_aiming_flags()

    def _describe_mix_difference(self) -> str:
        """Return what makes the run's problems differ in kind from the baseline's, or ""."""
        if self.source_flag:
            return self.source_flag
        if self.baseline.contract is None:
            return " and ".join(self._get_aiming_flags())
        recorded = asdict(self.baseline.contract)
        names = [name for name, value in asdict(self.contract).items() if value != recorded[name]]
        return f"another contract ({', '.join(map(format_flag, names))})" if names else ""

    def _get_aiming_flags(self) -> list[str]:
        return [format_flag(name) for name in _AIMING_FIELDS if getattr(self.contract, name)]
