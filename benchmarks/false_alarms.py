"""Count the failures of correct solvers, each on seeds of its own.

    python -m benchmarks.false_alarms [--answers N] [--small] [--hunt SECONDS] [PATTERN ...]

A pattern such as "weights/*" or "regression/gls/*" selects solvers by name; the default is those of
the plain problem. Any finding is written under --out, to be proved true or traced to a bug of ours.
"""

import argparse
import math
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.detection import run_solver_specs
from benchmarks.solvers import correct, correct_forms, regression
from benchmarks.solvers.spec import collect_solver_specs
from lsqcheck.output import write_report
from lsqcheck_properties.model.contract import Contract

CASES_PER_SEED = 10_000
SMALL_LIMITS = {"max_rows": 24, "max_cols": 6}
PLAIN_SPECS = collect_solver_specs(correct)
SPECS = {
    spec.name: spec
    for spec in (*PLAIN_SPECS, *correct_forms.list_specimens(), *regression.list_solver_specs())
}


def run_group(names, size_limits, **settings):
    """Run the named solvers in one campaign, and return their reports."""
    specs = [replace(SPECS[name], contract=SPECS[name].contract | size_limits) for name in names]
    return run_solver_specs(specs, **settings)


def group_by_problems(specs):
    """Return lists of the names of solvers that get the same problems, and so can share a run."""
    groups = defaultdict(list)
    for spec in specs:
        contract = Contract.from_keywords(spec.contract)
        if not (contract.full_rank or contract.tolerance):  # Else its accuracy selects problems.
            contract = Contract.from_intersection([contract])
        groups[contract].append(spec.name)
    return list(groups.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--answers", type=int, default=1_000_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("lsqcheck-out"))
    parser.add_argument("--small", action="store_true", help="at most 24x6, which is faster")
    parser.add_argument("--hunt", type=float, help="after each run")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    patterns = arguments.patterns or [spec.name for spec in PLAIN_SPECS]
    specs = [
        spec
        for name, spec in SPECS.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    ]
    round_count = math.ceil(arguments.answers / len(specs) / CASES_PER_SEED)
    case_count = math.ceil(arguments.answers / len(specs) / round_count)
    size_limits = SMALL_LIMITS if arguments.small else {}
    groups = group_by_problems(specs) * round_count
    answer_counts, failure_counts = Counter(), Counter()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        futures = [
            pool.submit(
                run_group, names, size_limits, seed=seed, cases=case_count, hunt=arguments.hunt
            )
            for seed, names in enumerate(groups, arguments.first_seed)
        ]
        for report in (report for future in as_completed(futures) for report in future.result()):
            name = report.solver.name
            answer_counts[name] += report.cases
            failure_counts[name] += report.counts.failed
            print(f"{report!r}, seed {report.seed}, {report.seconds:.0f} s", flush=True)
            if report.findings:
                write_report(report, arguments.out / f"{name}-{report.seed}")
    for name in sorted(answer_counts):
        print(f"{name:<44}{answer_counts[name]:>9,} answers{failure_counts[name]:>5} failures")
    print(f"{answer_counts.total():,} answers, {failure_counts.total()} failures")
    raise SystemExit(failure_counts.total() > 0)


if __name__ == "__main__":
    main()
