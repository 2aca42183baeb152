"""Measure whether default runs find the known bugs of released libraries.

    python -m benchmarks.public_bugs DIRECTORY [RUN ...] [--whole]

Each release is installed under DIRECTORY; python3.6, 3.11, 3.13 and npm must be on the path. A bug
is found when a failing answer satisfies its predicate, and that problem is then judged on the
release with the fix. A run stops once all its bugs are found. With --whole it continues and counts
them, and a bug is shown if a finding's shrunk example satisfies its predicate.
"""

import argparse
import re
import subprocess
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np

import lsqcheck
from benchmarks.public_bugs.bugs import RUNS, ObservedFailure
from lsqcheck.config import Config
from lsqcheck.engine.collector import Recorder
from lsqcheck.resolve import resolve_solver
from lsqcheck.solvers.session_pool import open_session
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.model.reference import ReferenceSolution


class AllBugsFoundError(Exception):
    """Ends a run early."""


def install_release(run, release, root):
    """Install `release` under `root` if need be; return the solver of `run` and its keywords."""
    version, *packages = release.split()
    directory = root / re.sub(r"\W+", "-", release)
    python, marker = directory / "bin" / "python", directory / "installed"
    if version == "npm":
        commands = [
            ["npm", "install", "--silent", "--ignore-scripts", "--prefix", directory, *packages]
        ]
    else:
        commands = [
            [f"python{version}", "-m", "venv", directory],
            [python, "-m", "pip", "-q", "install", *packages],
        ]
    if not marker.exists():
        for command in commands:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        marker.touch()
    solver = run.solver.format(
        python=python, directory=directory, source_directory=Path(__file__).parent
    )
    return solver, run.keywords | ({} if solver.startswith("cmd:") else {"python": python})


def observe_failure(measurement, contract):
    """Return the failure that `measurement` is under `contract`, or None."""
    verdict = measurement.get_verdict(contract)
    return ObservedFailure(measurement, verdict.symptoms) if verdict.failed else None


def find_failures(problems, solver, keywords):
    """Call the solver on each of `problems`, and return the failures."""
    solver_under_test, _ = resolve_solver(solver, keywords, Config(Path()))
    with closing(open_session(solver_under_test)) as session:
        measurements = [
            Measurement(ReferenceSolution(problem), session.call(problem, long_timeout=False))
            for problem in problems
        ]
    failures = (observe_failure(item, solver_under_test.contract) for item in measurements)
    return [failure for failure in failures if failure]


def iter_table_rows(run, root, is_whole):
    """Execute `run`, and yield a row of results for each of its bugs."""
    solver, keywords = install_release(run, run.release, root)
    matches = {title: {} for title in run.bugs}  # Each bug's failures, by index in the run.
    indices, record_answer, examples = count(1), Recorder.record_answer, []

    def record_and_match(recorder, sequence, features, measurement, *arguments):
        index, failure = next(indices), observe_failure(measurement, recorder.contract)
        for title, is_bug in run.bugs.items():
            if failure and is_bug(failure):
                matches[title][index] = failure
        if all(matches.values()) and not is_whole:
            raise AllBugsFoundError
        return record_answer(recorder, sequence, features, measurement, *arguments)

    with patch.object(Recorder, "record_answer", record_and_match), suppress(AllBugsFoundError):
        findings = lsqcheck.check(solver, jobs=1, database=False, **keywords).findings
        problems = [finding.example.problem.to_problem() for finding in findings]
        examples = find_failures(problems, solver, keywords)
    for title, is_bug in run.bugs.items():
        shown, fixed_status = list(filter(is_bug, examples)), ""
        if matches[title] and run.fixed:
            problems = (failure.problem for failure in shown or matches[title].values())
            smallest = min(problems, key=lambda problem: problem.size)
            still_fails = find_failures([smallest], *install_release(run, run.fixed, root))
            fixed_status = "fails" if still_fails else "passes"
        first_index = min(matches[title], default="missed")
        counts = (len(matches[title]), "yes" if shown else "no") if is_whole else ("", "")
        yield run.release.split()[1], title, first_index, fixed_status, *counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("runs", nargs="*", default=RUNS)
    parser.add_argument("--whole", action="store_true")
    arguments = parser.parse_args()
    print("| run | release | bug | first found | when fixed | times | shown |")
    print("| --- " * 7 + "|")
    with np.errstate(all="ignore"):
        for name in arguments.runs:
            for row in iter_table_rows(RUNS[name], arguments.directory.absolute(), arguments.whole):
                print("|", " | ".join(map(str, (name, *row))), "|", flush=True)


if __name__ == "__main__":
    main()
