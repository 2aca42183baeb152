"""The three rules, on hand-made failures. No campaign runs here."""

import math
from dataclasses import replace

import numpy as np
import pytest

from lsqcheck.baseline.gate import Excuse, Gate, is_rate_exceeded
from lsqcheck.baseline.model import Baseline, BaselineEntry
from lsqcheck.baseline.snapshot import (
    ProblemRecord,
    RecordedFailure,
    compute_problem_digest,
    decode_snapshot,
    encode_snapshot,
)
from lsqcheck_properties.diagnosis.failures import Failure, FailureSignature
from lsqcheck_properties.model.call import InputFormat, SolverResult
from lsqcheck_properties.model.problem import CallSequence, Problem
from lsqcheck_properties.triage.accuracy import quantize

PROBLEM = Problem.from_system(np.eye(2), np.ones(2))
FAILED, NEARLY_FAILED, PASSED, UNRECORDED = range(1, 5)  # Digests.
SIGNATURE = FailureSignature("float64", "wrong", "", ("x",), -1)
UNKNOWN = BaselineEntry(
    symptom="wrong",
    dtype="float64",
    outputs=("x",),
    magnitude=-1,
    features=["wide"],
    rate=0.1,
    out_of=1000,
    reason="ticket 12",
)
CUTOFF = BaselineEntry(cause="cutoff", number=1e-6, symptom="wrong", features=["ill-conditioned"])


def make_failure(digest, severity=1e6, features=("wide",), **signature):
    return Failure(
        CallSequence(PROBLEM),
        SolverResult(),
        SIGNATURE._replace(**signature),
        frozenset(features),
        severity,
        frozenset(),
        kappa=1.0,
        has_null_space=False,
        digest=digest,
    )


def make_gate(*entries, mix_difference=""):
    snapshot = {
        FAILED: ProblemRecord(None, (RecordedFailure("wrong", quantize(1e6), UNKNOWN.key),)),
        NEARLY_FAILED: ProblemRecord(30, (RecordedFailure("wrong", quantize(0.5)),)),
        PASSED: ProblemRecord(0),
    }
    baseline = Baseline(findings=list(entries), snapshot=encode_snapshot(snapshot))
    return Gate(baseline, mix_difference)


def verify_nothing(failure, causes):
    return None


def verify_first(failure, causes):
    return causes[0]


@pytest.mark.parametrize(
    ("failure", "expected_rule"),
    [
        (make_failure(FAILED), "snapshot"),
        (make_failure(FAILED, severity=2e7), "snapshot"),
        (make_failure(FAILED, severity=1e8), None),
        (make_failure(FAILED, severity=math.inf, symptom="non-finite"), None),
        (make_failure(NEARLY_FAILED, severity=3), "snapshot"),
        (make_failure(NEARLY_FAILED, severity=100), None),
        (make_failure(PASSED, severity=1.1), None),
        (make_failure(UNRECORDED), "rate"),
        (make_failure(UNRECORDED, features=["wide", "large"], magnitude=-2), "rate"),
        (make_failure(UNRECORDED, features=["large"]), None),
        (make_failure(UNRECORDED, magnitude=0), None),
        (make_failure(UNRECORDED, dtype="int64"), None),
        (make_failure(UNRECORDED, symptom="wrong-extra", outputs=("rank",)), None),
    ],
)
def test_unknown_entry_excuses_by_snapshot_or_rate(failure, expected_rule):
    excuse = make_gate(UNKNOWN).find_excuse(failure, verify_first)
    assert (excuse and excuse.rule) == expected_rule


def test_other_mix_leaves_only_the_snapshot():
    gate, failure = make_gate(UNKNOWN, mix_difference="--hunt"), make_failure(UNRECORDED)
    assert gate.find_excuse(make_failure(FAILED), verify_nothing) == Excuse(0, "snapshot")
    assert gate.find_excuse(failure, verify_nothing) is None
    match = gate.explain_rejection("unknown", [failure])
    assert match.state == "new"
    assert "with --hunt it excuses only" in match.note


@pytest.mark.parametrize("digest", [FAILED, PASSED, UNRECORDED])
def test_cause_excuses_any_problem_only_if_verified(digest):
    gate, failure = make_gate(CUTOFF, mix_difference="--data"), make_failure(digest)
    assert gate.find_excuse(failure, verify_first) == Excuse(0, "cause")
    assert gate.find_excuse(failure, verify_nothing) is None
    assert gate.explain_rejection("cutoff", [failure]).state == "worse"


@pytest.mark.parametrize(
    ("number", "dtype", "digest", "expected"),
    [
        (None, "float32", UNRECORDED, True),
        (None, "float32", PASSED, True),
        (1e-6, "float32", UNRECORDED, False),
        (1e-6, "int64", PASSED, True),
    ],
)
def test_cause_extends_to_another_precision_only_if_it_has_no_number(
    number, dtype, digest, expected
):
    entry = BaselineEntry(
        cause="scale", number=number, symptom="wrong", dtype="float64", features=[]
    )
    excuse = make_gate(entry).find_excuse(make_failure(digest, dtype=dtype), verify_first)
    assert bool(excuse) == expected


def test_cause_does_not_excuse_a_new_exception():
    failure = make_failure(UNRECORDED, symptom="raises", error="Singular matrix", outputs=())
    assert make_gate(CUTOFF).find_excuse(failure, verify_first) is None


def test_deleting_an_entry_revokes_its_recorded_failures():
    other = BaselineEntry(symptom="wrong", features=["large"])
    assert make_gate(other).find_excuse(make_failure(FAILED), verify_nothing) is None


def test_entry_without_a_rate_excuses_no_unrecorded_problem():
    entry = BaselineEntry(symptom="wrong", features=[], rate=None)
    assert make_gate(entry).find_excuse(make_failure(UNRECORDED), verify_nothing) is None


def test_regression_on_a_recorded_problem_is_worse_and_keeps_the_reason():
    match = make_gate(UNKNOWN).explain_rejection("unknown", [make_failure(PASSED)])
    assert (match.state, match.reason) == ("worse", "ticket 12")


@pytest.mark.parametrize(
    ("failure_count", "problem_count", "expected"),
    [(100, 1000, False), (170, 1000, False), (200, 1000, True), (3, 10, False), (10, 10, True)],
)
def test_rate_allows_for_chance(failure_count, problem_count, expected):
    assert is_rate_exceeded(UNKNOWN, failure_count, problem_count) == expected


@pytest.mark.parametrize(
    ("mix_difference", "problem_count", "expected"),
    [("", 200, True), ("", 190, False), ("--only", 5000, False)],
)
def test_detecting_an_entry_takes_enough_comparable_problems(
    mix_difference, problem_count, expected
):
    gate = make_gate(UNKNOWN, mix_difference=mix_difference)
    assert gate.could_detect(UNKNOWN, problem_count) == expected


def test_snapshot_round_trips_in_under_five_bytes_a_problem():
    rng = np.random.default_rng(0)
    digests, levels = rng.integers(2**32, size=8000).tolist(), rng.integers(-16, 16, 8000).tolist()
    snapshot = dict(zip(digests, map(ProblemRecord, levels), strict=True))
    snapshot[7] = ProblemRecord(None, (RecordedFailure("raises", quantize(math.inf), "key"),))
    data = encode_snapshot(snapshot)
    assert decode_snapshot(data) == snapshot
    assert len(data) < 5 * len(snapshot)


def test_digest_depends_on_values_shape_and_layout_but_not_on_the_family():
    variants = [
        PROBLEM,
        PROBLEM.replace_arrays(b=[1, 2]),
        PROBLEM.replace_arrays(b=[[1], [1]]),
        replace(PROBLEM, input_format=InputFormat("f")),
    ]
    assert len(set(map(compute_problem_digest, variants))) == len(variants)
    assert compute_problem_digest(replace(PROBLEM, family="x")) == compute_problem_digest(PROBLEM)
