"""Merging the baseline of one run into a file, without losing what is in it."""

from collections.abc import Collection, Iterable
from os.path import normpath
from pathlib import Path
from typing import NamedTuple

from filelock import SoftFileLock, Timeout
from msgspec.structs import replace

from lsqcheck.baseline.model import Baseline, BaselineEntry
from lsqcheck.baseline.snapshot import MAX_RECORDED_PROBLEMS, decode_snapshot, encode_snapshot
from lsqcheck.errors import UsageError
from lsqcheck.files import write_atomically
from lsqcheck_reports.model.storage import encode_json

_LOCK_TIMEOUT_SECONDS = 60


class BaselineUpdate(NamedTuple):
    """What a run has to add to a baseline, and what it may remove.

    `measured` is the baseline of that run alone. It has a contract only if the run is complete: fit
    to replace the file's contract, rates and entries. `fixed_keys` identify the entries whose
    fault is gone, and `loaded_keys` those of all the entries that the run started with.
    """

    measured: Baseline
    fixed_keys: Collection[str] = ()
    loaded_keys: Collection[str] = ()


def check_solver(baseline: Baseline, solver: str | None, path: Path) -> None:
    """Raise UsageError if `baseline` belongs to another solver than `solver`."""
    if baseline.solver and normpath(baseline.solver) != normpath(solver or ""):
        raise UsageError(
            f"{path} is the baseline of {baseline.solver}, not of {solver}, so it was not updated: "
            'give each solver its own --baseline, or edit "solver" in the file after a rename'
        )


def update_baseline_file(path: Path, update: BaselineUpdate) -> None:
    """Merge `update` into the file as it is now, which may differ from when the run began."""
    target = path.resolve()
    lock_path = target.with_name(f".{target.name}.lock")
    try:
        # Unlike FileLock, it leaves no file behind in the user's repository.
        with SoftFileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS):
            current = Baseline.from_file(path, missing_ok=True)
            check_solver(current, update.measured.solver, path)
            write_atomically(target, encode_json(merge_baselines(current, update)))
    except Timeout:
        raise UsageError(f"{path} is locked; if no update is running, delete {lock_path}") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def merge_baselines(current: Baseline, update: BaselineUpdate) -> Baseline:
    """Return `current` after `update`. A removed entry leaves its reason behind."""
    measured = update.measured
    is_complete = measured.contract is not None
    is_new_contract = is_complete and current.contract not in (None, measured.contract)
    entries = {entry.key: entry for entry in measured.findings}
    added = [key for key in entries if key not in {old.key for old in current.findings}]
    kept, resolved = [], list(current.resolved)
    for old in current.findings:
        successors = [key for key in added if _is_successor(entries[key], old)]
        if old.key in entries:
            entries[old.key] = _merge_entries(old, entries[old.key], is_complete)
        elif old.key in update.fixed_keys:
            if old.reason:
                resolved.append(replace(old, counterexample=None))
        elif successors and is_complete and old.key in update.loaded_keys:
            for key in successors:
                reason = _join_reasons([entries[key].reason, old.reason])
                entries[key] = replace(entries[key], reason=reason)
        else:
            kept.append(replace(old, rate=None, out_of=0) if is_new_contract else old)

    snapshot = {**decode_snapshot(current.snapshot), **decode_snapshot(measured.snapshot)}
    is_too_large = len(snapshot) > MAX_RECORDED_PROBLEMS
    reference = measured if is_complete else current
    return Baseline(
        solver=measured.solver,
        refused=current.refused if measured.refused is None else measured.refused,
        findings=sorted([*kept, *entries.values()], key=lambda entry: entry.key),
        resolved=resolved,
        seed=reference.seed,
        cases=reference.cases,
        contract=reference.contract,
        snapshot=measured.snapshot if is_too_large else encode_snapshot(snapshot),
    )


def _merge_entries(old: BaselineEntry, new: BaselineEntry, is_complete: bool) -> BaselineEntry:
    """Return `new` with the reason of `old`. After an incomplete run, it covers all of `old`."""
    merged = replace(new, reason=_join_reasons([new.reason, old.reason]))
    if not is_complete:
        merged.other_symptoms = sorted({*old.other_symptoms, *new.other_symptoms})
        if (new.rate or 0) <= (old.rate or 0):
            merged.rate, merged.out_of = old.rate, old.out_of
    return merged


def _is_successor(new: BaselineEntry, old: BaselineEntry) -> bool:
    """Return True if `new` describes the failures of `old`, with other features or with a cause."""
    if not new.symptoms & old.symptoms:
        return False
    if old.has_cause and new.has_cause:
        return new.cause == old.cause
    new_features, old_features = set(new.features), set(old.features)
    return new_features <= old_features or old_features <= new_features


def _join_reasons(reasons: Iterable[str]) -> str:
    """Return the distinct nonempty `reasons`, in order, joined by semicolons."""
    return "; ".join(dict.fromkeys(filter(None, reasons)))
