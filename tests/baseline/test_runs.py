"""Whole runs against a baseline."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from lsqcheck.baseline.model import Baseline
from lsqcheck.engine.campaign import CampaignSettings, run_campaign
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.model.contract import Contract
from lsqcheck_reports.model import SolverSpec
from tests.helpers import QUICK_FLAGS, double_when_wide, solve_correctly, write_solver_file

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("working_directory")]

PATH = Path("known.json")
WITH_TRIAGE = {"triage_seconds": math.inf}


@pytest.fixture(autouse=True)
def brief_shrinking(monkeypatch):
    monkeypatch.setattr("lsqcheck.engine.minimization.SHRINKING_BUDGET", 40)


def run_solver(function, contract=None, **settings):
    """Return the report of a short run against PATH. By default it has no diagnosis."""
    contract = Contract(**{"max_rows": 12, "max_cols": 6} | (contract or {}))
    solver = SolverUnderTest(SolverSpec(name="solver", target=None), contract, function)
    settings = {"cases": 100, "triage_seconds": 0} | settings
    baseline = Baseline.from_file(PATH, missing_ok=True)
    return run_campaign([solver], CampaignSettings(baseline=baseline, **settings))[0]


def update_baseline(function, contract=None, **settings):
    """Update PATH from a run, and give each entry a reason."""
    run_solver(function, contract, save_baseline=PATH, **settings)
    PATH.write_text(PATH.read_text().replace('"reason": ""', '"reason": "ticket 12"'))
    return Baseline.from_file(PATH)


def get_states(report):
    return {finding.state for finding in report.findings}


def scale_when(condition, factor, solve=solve_correctly):
    return lambda A, b: solve(A, b) * (factor if condition(A) else 1)


def solve_with_cutoff(cutoff):
    return lambda A, b: np.linalg.lstsq(A, b, rcond=cutoff)[0]


def round_to_24_bits(A, b):
    mantissas, exponents = np.frexp(solve_correctly(A, b))
    return np.ldexp(np.rint(mantissas * 2**24), exponents - 24)


def is_deficient(A):
    return np.linalg.matrix_rank(A) < min(A.shape)


def refuse_when(condition):
    def solve(A, b):
        if condition(A):
            raise NotImplementedError
        return solve_correctly(A, b)

    return solve


def test_known_finding_passes_and_stays_visible_on_any_seed():
    update_baseline(double_when_wide, **WITH_TRIAGE)
    for seed in (0, 5):
        report = run_solver(double_when_wide, seed=seed)
        assert (report.ok, get_states(report)) == (True, {"known"})
        assert "ticket 12" in str(report)


def test_several_causes_hold_on_other_seeds_and_in_aimed_runs():
    def solve_normal_equations(A, b):
        return np.linalg.solve(A.T @ A, A.T @ b)

    update_baseline(solve_normal_equations, cases=300, **WITH_TRIAGE)
    assert run_solver(solve_normal_equations, seed=1).ok
    assert run_solver(solve_normal_equations, {"min_rows": 8}, cases=60, seed=2).ok


TABLES = st.tuples(*(arrays(float, shape, elements=st.integers(1, 9)) for shape in ((5, 2), 5)))


@pytest.mark.parametrize(
    ("contract", "settings", "flag"),
    [
        ({}, {"hunt": 0.2, "seed": 1, "cases": 20}, "--hunt"),
        ({"min_rows": 1}, {"seed": 1, "cases": 20}, "--min-rows"),
        ({}, {"strategy": TABLES, "cases": 10}, "--strategy"),
    ],
)
def test_rare_unknown_fault_excuses_nothing_in_another_mix(contract, settings, flag):
    update_baseline(scale_when(lambda A: A[0, 0] == 3, 2), cases=20)
    # Even the widest entry must not help.
    PATH.write_text(json.dumps({**json.loads(PATH.read_text()), "findings": [
        {"symptom": "wrong", "traits": [], "rate": 1.0}
    ]}))  # fmt: skip
    report = run_solver(lambda A, b: 0 * A[0], contract, **settings)
    assert report.exit_status == 1
    assert flag in report.findings[0].baseline_note


def test_unknown_fault_excuses_only_the_recorded_data(cli):
    solver = write_solver_file("return 2 * solve_correctly(A, b)")
    Path("first.csv").write_text("x,y\n1,2\n2,3\n4,9\n")
    Path("second.csv").write_text("x,y\n1,2\n2,3\n4,8\n")
    command = "run", solver, "--baseline", PATH, "--response", "y", "--data"
    assert cli(*command, "first.csv", "--update-baseline").exit_code == 0
    assert cli(*command, "first.csv").exit_code == 0
    assert cli(*command, "second.csv").exit_code == 1


@pytest.mark.parametrize(
    ("known_fault", "condition"),
    [
        pytest.param(round_to_24_bits, lambda A: True, id="precision"),
        pytest.param(scale_when(is_deficient, 2), lambda A: A.shape == (3, 3), id="unknown"),
        pytest.param(solve_with_cutoff(1e-6), lambda A: 1e2 < np.linalg.cond(A) < 1e4, id="cutoff"),
    ],
)
def test_sign_flip_beside_a_known_fault_fails(known_fault, condition):
    update_baseline(known_fault, **WITH_TRIAGE)
    assert run_solver(known_fault).ok
    both_faults = scale_when(condition, -1, known_fault)
    for seed in (0, 7):
        assert run_solver(both_faults, cases=200, seed=seed, fail_fast=True).exit_status == 1


def test_higher_rate_on_another_seed_is_worse():
    update_baseline(double_when_wide)
    PATH.write_text(json.dumps({"format": 3, "findings": [
        {"symptom": "wrong", "traits": ["wide"], "rate": 0.05}
    ]}))  # fmt: skip
    report = run_solver(double_when_wide, seed=1)
    assert get_states(report) == {"worse"}
    assert "the entry's rate is 0.05" in report.findings[0].baseline_note


def test_higher_cutoff_is_worse_until_it_is_accepted():
    update_baseline(solve_with_cutoff(1e-8), **WITH_TRIAGE)
    report = run_solver(solve_with_cutoff(1e-4), **WITH_TRIAGE)
    assert [(finding.cause, finding.state) for finding in report.new_findings] == [
        ("cutoff", "worse")
    ]
    run_solver(solve_with_cutoff(1e-4), save_baseline=PATH, **WITH_TRIAGE)
    entries = Baseline.from_file(PATH).findings
    assert {(entry.number, entry.reason) for entry in entries} == {(1e-4, "ticket 12")}


def test_fixed_entry_is_removed_only_by_a_run_that_could_detect_it():
    entries = update_baseline(double_when_wide).findings
    assert update_baseline(solve_correctly, cases=5, **WITH_TRIAGE).findings == entries
    assert update_baseline(solve_correctly, {"min_rows": 7}, **WITH_TRIAGE).findings == entries
    assert run_solver(solve_correctly, **WITH_TRIAGE).stale == [entry.title for entry in entries]
    baseline = update_baseline(solve_correctly, **WITH_TRIAGE)
    assert (baseline.findings, baseline.resolved[0].reason) == ([], "ticket 12")


def test_repeated_update_changes_no_byte():
    update_baseline(double_when_wide)
    before = PATH.read_bytes()
    update_baseline(double_when_wide)
    assert PATH.read_bytes() == before


def test_reason_that_is_edited_during_an_update_is_kept():
    def edit_and_solve(A, b):
        PATH.write_text(edited_text)
        return double_when_wide(A, b)

    update_baseline(double_when_wide)
    edited_text = PATH.read_text().replace("ticket 12", "ticket 13")
    assert {entry.reason for entry in update_baseline(edit_and_solve).findings} == {"ticket 13"}


def test_format_1_baseline_gates_and_moves_its_reason_to_the_cause():
    old = {"symptom": "wrong", "traits": ["ill-conditioned"], "reason": "by design", "rate": 0.6}
    PATH.write_text(json.dumps({"format": 1, "findings": [old]}))
    solve = solve_with_cutoff(1e-6)
    assert run_solver(solve).ok
    assert not run_solver(scale_when(lambda A: len(A) == 1, 2, solve)).ok
    entries = update_baseline(solve, **WITH_TRIAGE).findings
    assert {(entry.cause, entry.reason) for entry in entries} == {("cutoff", "by design")}


def test_refusals_are_accepted_until_they_grow():
    update_baseline(refuse_when(lambda A: A.shape[1] > 5))
    report = run_solver(refuse_when(lambda A: A.shape[1] > 2), seed=1)
    assert (report.exit_status, report.shortfall) == (1, "refusals-grew")
    update_baseline(refuse_when(lambda A: A.shape[1] > 1))
    assert run_solver(refuse_when(lambda A: A.shape[1] > 1), seed=1).ok


def test_aimed_run_neither_compares_nor_rewrites_the_refusals():
    solve, aimed = refuse_when(is_deficient), {"only": ("low-rank", "dummies")}
    before = update_baseline(solve)
    assert run_solver(solve, aimed).shortfall != "refusals-grew"
    after = update_baseline(solve, aimed)
    assert (after.refused, after.contract) == (before.refused, before.contract)


def test_command_line_updates_only_for_the_same_solver(cli):
    solver = write_solver_file("if is_wide(A): raise ValueError('too wide')")
    flags = *QUICK_FLAGS, "--baseline", PATH
    assert "now holds 1 known finding" in cli("run", solver, *flags, "--update-baseline").output
    result = cli("run", solver, *flags)
    assert (result.exit_code, "KNOWN raises" in result.output) == (0, True)
    before = PATH.read_bytes()
    assert cli("run", "numpy", *flags, "--update-baseline").exit_code == 2
    assert PATH.read_bytes() == before
