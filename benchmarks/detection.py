"""Measure whether a default run catches every planted fault, and names its cause.

    python -m benchmarks.detection [--seeds 0 1 2] [--kind rank state ...] [NAME ...]

Solvers with the same contract share one campaign, as in `lsqcheck compare`: each gets exactly the
problems of its own default run, and the oracle's work is done once.
With --until-caught, a solver that fails often on the first problems of that run skips the rest,
so its counts cover only those problems.
"""

import argparse
import importlib
import math
import pkgutil
import statistics
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks import solvers
from benchmarks.solvers import faulty
from benchmarks.solvers.spec import collect_solver_specs
from lsqcheck.engine.campaign import CampaignSettings, run_campaign
from lsqcheck.engine.plan import PREFIX_CASE_COUNT
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.model.contract import Contract
from lsqcheck_reports import model

_EARLY_STOP_FAILURE_COUNT = 5


class Score(NamedTuple):
    name: str
    seed: int
    failure_count: int
    causes: list[str]  # One for each finding.
    entry_count: int  # Of A, in the smallest example.


def load_solver_specs(*prefixes, package=solvers):
    """Return the solvers in the modules of `package` whose names start with one of `prefixes`."""
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    selected = [name for name in names if name.startswith(prefixes or "")]
    return collect_solver_specs(
        *(importlib.import_module(f"{package.__name__}.{name}") for name in selected)
    )


def build_solver_under_test(spec):
    return SolverUnderTest(
        model.SolverSpec(name=spec.name, target=None),
        Contract.from_keywords(spec.contract),
        spec.create_solver(),
    )


def run_solver_specs(specs, **settings):
    """Return a report for each of `specs`, which must all cover the same problems."""
    solvers_under_test = [build_solver_under_test(spec) for spec in specs]
    return run_campaign(solvers_under_test, CampaignSettings(database=False, **settings))


def group_by_contract(specs):
    """Return `specs` in lists that share a contract, the longest first."""
    groups = defaultdict(list)
    for spec in specs:
        groups[Contract.from_keywords(spec.contract)].append(spec)
    return sorted(groups.values(), key=len, reverse=True)


def compute_scores(names, seed, until_caught, case_count, triage_seconds):
    """Run the faulty solvers with these `names` in one campaign, and return their scores."""
    specs = [spec for spec in load_solver_specs(package=faulty) if spec.name in names]
    reports, settings = [], {"seed": seed, "triage_seconds": triage_seconds}
    if until_caught:
        reports = [
            report
            for report in run_solver_specs(specs, cases=PREFIX_CASE_COUNT, **settings)
            if report.counts.failed >= _EARLY_STOP_FAILURE_COUNT
        ]
        caught_names = {report.solver.name for report in reports}
        specs = [spec for spec in specs if spec.name not in caught_names]
    if specs:
        reports += run_solver_specs(specs, cases=case_count, **settings)
    return [score_report(report) for report in reports]


def score_report(report):
    sizes = (finding.shape[0] * finding.shape[1] for finding in report.findings)
    causes = [finding.cause for finding in report.findings]
    return Score(
        report.solver.name, report.seed, report.counts.failed, causes, min(sizes, default=0)
    )


def summarize_scores(scores, specs):
    """Return one line of totals. A cause is false if it is not among the fault's true causes."""
    true_causes = {spec.name: {spec.cause, *spec.other_causes} - {"unknown"} for spec in specs}
    labelled_names = {spec.name for spec in specs if spec.cause != "unknown"}
    caught = [score for score in scores if score.failure_count]
    false_names = [
        score.name for score in caught if set(score.causes) - true_causes[score.name] - {"unknown"}
    ]
    labelled = [score for score in caught if score.name in labelled_names]
    named_count = sum(
        score.name not in false_names and not true_causes[score.name].isdisjoint(score.causes)
        for score in labelled
    )
    median_entry_count = statistics.median([score.entry_count for score in caught] or [0])
    return (
        f"caught {len(caught)} of {len(scores)}; "
        f"one finding for {sum(len(score.causes) == 1 for score in caught)}; "
        f"true cause named for {named_count} of the {len(labelled)} that have one; "
        f"false cause for {false_names or 'none'}; "
        f"median entries in the smallest A: {median_entry_count:g}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--kind", nargs="+", default=[])
    parser.add_argument("--until-caught", action="store_true")
    parser.add_argument("--no-triage", action="store_true", help="measure detection alone")
    parser.add_argument("--cases", type=int)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    specs = load_solver_specs(*arguments.kind, package=faulty)
    if arguments.names:
        specs = [spec for spec in specs if spec.name in arguments.names]
    scores = []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        futures = [
            pool.submit(
                compute_scores,
                [spec.name for spec in group],
                seed,
                arguments.until_caught,
                arguments.cases,
                0 if arguments.no_triage else math.inf,
            )
            for group in group_by_contract(specs)
            for seed in arguments.seeds
        ]
        for score in (score for future in futures for score in future.result()):
            print(*score, file=sys.stderr)
            scores.append(score)
    for name, seed, failure_count, causes, _ in sorted(
        scores, key=lambda score: score.failure_count
    ):
        print(f"{name:<44}seed {seed}{failure_count:>7} failures  {' '.join(causes)}")
    for seed in arguments.seeds:
        seed_scores = [score for score in scores if score.seed == seed]
        print(f"seed {seed}: {summarize_scores(seed_scores, specs)}")
    raise SystemExit(not all(score.failure_count for score in scores))


if __name__ == "__main__":
    main()
