"""Reading, converting and updating baseline files. No campaign runs here."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from lsqcheck.baseline.model import Baseline, BaselineEntry
from lsqcheck.baseline.snapshot import ProblemRecord, decode_snapshot, encode_snapshot
from lsqcheck.baseline.update import BaselineUpdate, merge_baselines, update_baseline_file
from lsqcheck.errors import UsageError
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.features import FEATURE_ADJECTIVES

pytestmark = pytest.mark.usefixtures("working_directory")

PATH = Path("known.json")
WIDE = BaselineEntry(symptom="wrong", features=["wide"], rate=0.5, out_of=100)
EXPLAINED = replace(WIDE, reason="ticket 12")
RAISES = BaselineEntry(symptom="raises", error="no", features=[], rate=0.1, out_of=500)
CURRENT = Baseline(solver="f", refused=0.2, findings=[EXPLAINED], cases=500, contract=Contract())


def make_update(*entries, contract=None, fixed_keys=(), **fields):
    measured = Baseline(**{"solver": "f"} | fields, findings=list(entries), contract=contract)
    return BaselineUpdate(measured, fixed_keys, loaded_keys={WIDE.key})


def test_complete_update_remeasures_an_entry_and_keeps_its_reason():
    update = make_update(replace(WIDE, rate=0.3), contract=Contract())
    assert merge_baselines(CURRENT, update).findings == [replace(EXPLAINED, rate=0.3)]


def test_incomplete_update_only_adds():
    merged = merge_baselines(CURRENT, make_update(replace(WIDE, rate=None, out_of=0), RAISES))
    assert merged == replace(CURRENT, findings=[RAISES, EXPLAINED], snapshot=merged.snapshot)


def test_reason_moves_to_the_entry_that_names_the_cause():
    cutoff = BaselineEntry(cause="cutoff", symptom="wrong", features=[])
    merged = merge_baselines(CURRENT, make_update(cutoff, RAISES, contract=Contract()))
    assert merged.findings == [replace(cutoff, reason="ticket 12"), RAISES]


def test_reason_of_a_fixed_entry_moves_to_resolved():
    merged = merge_baselines(CURRENT, make_update(contract=Contract(), fixed_keys={WIDE.key}))
    assert (merged.findings, merged.resolved) == ([], [EXPLAINED])


def test_new_contract_voids_the_rates_that_it_did_not_measure():
    merged = merge_baselines(CURRENT, make_update(contract=Contract(tall=True)))
    assert merged.findings == [replace(EXPLAINED, rate=None, out_of=0)]


def test_snapshots_merge_and_the_newer_record_wins():
    old = encode_snapshot({1: ProblemRecord(1), 2: ProblemRecord(2)})
    new = encode_snapshot({2: ProblemRecord(20), 3: ProblemRecord(30)})
    merged = merge_baselines(replace(CURRENT, snapshot=old), make_update(snapshot=new))
    assert [record.error_level for record in decode_snapshot(merged.snapshot).values()] == [
        1,
        20,
        30,
    ]


def test_concurrent_updates_keep_each_others_entries():
    entries = [replace(RAISES, features=[feature]) for feature in sorted(FEATURE_ADJECTIVES)]
    updates = [make_update(entry, contract=Contract()) for entry in entries]
    with ThreadPoolExecutor(len(updates)) as threads:
        list(threads.map(update_baseline_file, [PATH] * len(updates), updates))
    assert Baseline.from_file(PATH).findings == entries
    assert list(Path().iterdir()) == [PATH]


def test_update_writes_through_a_symbolic_link():
    update_baseline_file(Path("shared/real.json"), make_update(EXPLAINED))
    PATH.symlink_to("shared/real.json")
    update_baseline_file(PATH, make_update(RAISES))
    assert PATH.is_symlink()
    assert Baseline.from_file(Path("shared/real.json")).findings == [RAISES, EXPLAINED]


def test_update_refuses_the_file_of_another_solver():
    update_baseline_file(PATH, make_update(EXPLAINED))
    before = PATH.read_bytes()
    with pytest.raises(UsageError, match="baseline of f, not of numpy"):
        update_baseline_file(PATH, make_update(solver="numpy"))
    assert PATH.read_bytes() == before


def load_baseline(version, *entries):
    PATH.write_text(json.dumps({"format": version, "findings": entries}))
    return Baseline.from_file(PATH)


def test_format_1_entry_becomes_unknown_with_a_wider_rate():
    old = {"symptom": "wrong", "traits": ["wide"], "reason": "by design", "rate": 0.1}
    (entry,) = load_baseline(1, old).findings
    assert (entry.cause, entry.reason, entry.rate) == ("unknown", "by design", 0.2)
    assert entry.title == "wrong answer on wide problems"


def test_format_2_missed_rank_still_covers_its_exception():
    old = {"cause": "missed-rank", "symptom": "wrong", "other_symptoms": ["raises"], "traits": []}
    old |= {"reason": "by design", "out_of": 40, "problems": "0a1b", "families": {"dummies": 3}}
    baseline = load_baseline(2, old)
    assert [(entry.cause, entry.reason) for entry in baseline.findings] == [
        ("missed-rank", "by design"),
        ("rank-deficiency", "by design"),
    ]
    assert (baseline.format, baseline.cases) == (3, 40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no baseline"),
        ("{", "not a usable baseline"),
        ('{"format": 99}', "format 99"),
        ('{"format": 1, "findings": [{"symptom": "wrong", "traits": ["tal"]}]}', "'tal'"),
        ('{"format": 2, "findings": [{"cause": "x", "symptom": "wrong", "traits": []}]}', "'x'"),
        ('{"format": 2, "findings": [7]}', "findings"),
        ('{"format": 1, "finding": []}', "unknown key `finding`"),
        ('{"format": 3, "snapshot": "AAAA"}', "`snapshot` is damaged"),
    ],
)
def test_bad_baseline_is_named_and_left_alone(cli, text, message):
    flags = []
    if text:
        PATH.write_text(text)
        flags.append("--update-baseline")
    result = cli("run", "numpy", "--baseline", PATH, *flags)
    assert result.exit_code == 2
    assert message in result.output
    assert not text or PATH.read_text() == text
