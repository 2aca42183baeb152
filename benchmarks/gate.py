"""Measure whether a baseline of one fault can hide a second, gross fault.

    python -m benchmarks.gate [--faults 24] [--cases 400] [--max-size 24] [NAME ...]

Each first fault gets a baseline from seed 0. Each second fault is then added to it and run against
that baseline in every way to run. It is hidden if that run passes, although it adds failures to a
run without a baseline. The table also shows how often the first fault alone passes.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.detection import build_solver_under_test, group_by_contract, load_solver_specs
from benchmarks.solvers import faulty
from lsqcheck.baseline.model import Baseline
from lsqcheck.engine.campaign import CampaignSettings, run_campaign
from lsqcheck.engine.user_data import UserProblem
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution

SECOND_FAULTS = {
    "negate always": lambda A, x: -x,
    "zeros if n = 3": lambda A, x: 0 * x if A.shape[1] == 3 else x,
    "double if square": lambda A, x: 2 * x if A.shape[0] == A.shape[1] else x,
}
PYTEST_FAULT = "double if square"
DATA_SHAPES = [(3, 3), (8, 3), (12, 5)]
PYTEST_MODULE = """
import lsqcheck
from benchmarks.gate import add_second_fault, load_first_faults

solver = add_second_fault(load_first_faults()[{name!r}], {second!r}).create_solver()

@lsqcheck.parametrize(solver, baseline={path!r}, fail_fast=True, database=False, **{options!r})
def test_solver(check):
    check()
"""


def load_first_faults():
    """Return the planted faults that have the default contract, by name."""
    specs, *_ = group_by_contract(load_solver_specs(package=faulty))
    return {spec.name: spec for spec in specs}


def add_second_fault(spec, fault_name):
    """Return `spec` with a second fault applied to its x."""
    transform = SECOND_FAULTS[fault_name]

    def create_solver():
        solve_first = spec.create_solver()

        def solve(A, b):
            result = solve_first(A, b)
            if isinstance(result, dict):
                return result | {"x": transform(A, np.asarray(result["x"]))}
            return transform(A, np.asarray(result))

        return solve

    return replace(spec, name=f"{spec.name} + {fault_name}", create_solver=create_solver)


def create_modes(case_count):
    """Return the contract fields and the campaign settings of each way to run."""
    rng = np.random.default_rng(0)
    problems = [
        Problem.from_system(rng.normal(size=(m, n)), rng.normal(size=m)) for m, n in DATA_SHAPES
    ]
    data = [
        UserProblem("table", list(map(str, range(problem.shape[1]))), ReferenceSolution(problem))
        for problem in problems
    ]
    entries = st.integers(-9, 9)
    tables = st.integers(3, 6).flatmap(
        lambda m: st.tuples(
            arrays(float, (m, 3), elements=entries), arrays(float, m, elements=entries)
        )
    )
    return {
        "same seed": ({}, {"cases": case_count}),
        "another seed": ({}, {"cases": case_count, "seed": 7}),
        "a hunt": ({}, {"cases": case_count // 2, "seed": 8, "hunt": 0.1}),
        "aimed": ({"min_rows": 2}, {"cases": case_count // 2, "seed": 9}),
        "data": ({}, {"data": data}),
        "a strategy": ({}, {"cases": 15, "strategy": tables}),
    }


def run_spec(spec, contract_fields, **settings):
    solver = build_solver_under_test(replace(spec, contract=contract_fields))
    return run_campaign([solver], CampaignSettings(database=False, **settings))[0]


def passes_under_pytest(spec, second, baseline_path, options):
    """Return True if `lsqcheck.parametrize` passes `spec` with the `second` fault."""
    module_path = baseline_path.with_name(f"test_{spec.name}.py")
    fields = {"name": spec.name, "second": second, "path": str(baseline_path), "options": options}
    module_path.write_text(PYTEST_MODULE.format(**fields))
    status = pytest.main([str(module_path), "-qq", "--tb=no", "--no-summary", "-pno:cacheprovider"])
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), status
    return status == pytest.ExitCode.OK


def measure_fault(spec, baseline_path, sizes, case_count):
    """Return counts by (mode, outcome) for one first fault, or none if the run does not show it."""
    counts = Counter()
    report = run_spec(spec, sizes, cases=case_count, save_baseline=baseline_path)
    if not report.findings:
        return counts
    baseline = Baseline.from_file(baseline_path)
    print(spec.name, [entry.cause for entry in baseline.findings], flush=True)
    for mode, (fields, settings) in create_modes(case_count).items():
        run = partial(run_spec, contract_fields=sizes | fields, triage_seconds=0, **settings)
        run_gated = partial(run, baseline=baseline, fail_fast=True)
        counts[mode, "first faults"] += 1
        counts[mode, "first passes"] += run_gated(spec).ok
        for name in SECOND_FAULTS:
            combined = add_second_fault(spec, name)
            if not run_gated(combined).ok:
                counts[mode, "red"] += 1
            elif run(combined).counts.failed > run(spec).counts.failed:
                counts[mode, "hidden"] += 1
                print(f"  HIDDEN in {mode}: {combined.name}", flush=True)
    options = sizes | {"cases": case_count}
    is_hidden = passes_under_pytest(spec, PYTEST_FAULT, baseline_path, options)
    counts["pytest", "hidden" if is_hidden else "red"] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--faults", type=int, default=24)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--max-size", type=int, default=24)
    arguments = parser.parse_args()
    specs = load_first_faults()
    names = arguments.names or np.random.default_rng(0).permutation(sorted(specs))
    sizes = dict.fromkeys(("max_rows", "max_cols"), arguments.max_size)
    counts = Counter()
    with tempfile.TemporaryDirectory() as directory:
        for name in names:
            path = Path(directory, f"{name}.json")
            counts += measure_fault(specs[name], path, sizes, arguments.cases)
            if counts["same seed", "first faults"] == arguments.faults:
                break
    print("| run | second fault fails | hidden | first fault alone passes |")
    print("| --- | --- | --- | --- |")
    for mode in [*create_modes(arguments.cases), "pytest"]:
        passes = f"{counts[mode, 'first passes']} of {counts[mode, 'first faults']}"
        print(f"| {mode} | {counts[mode, 'red']} | {counts[mode, 'hidden']} | {passes} |")


if __name__ == "__main__":
    main()
