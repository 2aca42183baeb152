"""Streaming fits: detection of planted faults, false alarms, and the cost of a long stream."""

import argparse
import time
from collections import Counter
from fnmatch import fnmatch
from itertools import count

import numpy as np

from benchmarks.solvers.streaming import CORRECT_SOLVERS, FAULTY_SOLVERS
from lsqcheck.engine.plan import generate_run, get_default_case_count
from lsqcheck.solvers.conversion import build_request, convert_reply
from lsqcheck.worker.calling import SolverCaller
from lsqcheck.worker.loading import adapt_solver
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.checks.streams import StepStatus
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.reference import ReferenceSolution


def iterate_measurements(spec, contract, seed):
    """Yield the measurement of each answer of a default run, with no diagnosis."""
    caller = SolverCaller(adapt_solver(spec.create_solver(), contract.forms).function)
    for reference in generate_run(contract, seed, get_default_case_count(contract)):
        reply = caller.call(build_request(reference.problem), {})
        yield Measurement(reference, convert_reply(reply, reference.problem))


def measure_detection(specs, seed):
    """Print the index of each faulty solver's first failure in a default run."""
    caught_count = 0
    for spec in specs:
        contract = Contract.from_keywords(spec.contract)
        verdicts = (
            item.get_verdict(contract) for item in iterate_measurements(spec, contract, seed)
        )
        index = next((index for index, verdict in enumerate(verdicts, 1) if verdict.failed), None)
        caught_count += index is not None
        print(f"{spec.name:24} {index or 'missed'}", flush=True)
    print(f"{caught_count} of {len(specs)} caught")


def measure_false_alarms(specs, first_seed, step_count):
    """Print the statuses of at least `step_count` judged steps of each correct solver."""
    for spec in specs:
        contract, counts, failed_count = Contract.from_keywords(spec.contract), Counter(), 0
        runs = (iterate_measurements(spec, contract, seed) for seed in count(first_seed))
        for measurement in (measurement for run in runs for measurement in run):
            verdict = measurement.get_verdict(contract)
            if verdict.failed:
                failed_count += 1
                print(measurement.reference.problem.shape, verdict, flush=True)
            if measurement.stream is None:
                counts[verdict.status] += 1
            elif measurement.result.x is not None:
                statuses = measurement.stream.get_step_results(contract).statuses
                counts.update(StepStatus(status).name.lower() for status in statuses if status)
            if counts.total() >= step_count:
                break
        print(f"{spec.name:24} {failed_count} false alarms; steps: {dict(counts)}", flush=True)


def measure_speed(step_count, column_count=5, window=50):
    """Print the CPU time to judge one long stream, beside that to recompute it with NumPy."""
    generator = np.random.default_rng(0)
    A, b = generator.standard_normal((step_count, column_count)), generator.random(step_count)
    x, start = np.full(A.shape, np.nan), time.process_time()
    for end in range(window, step_count + 1):
        x[end - 1] = np.linalg.lstsq(A[end - window : end], b[end - window : end])[0]
    numpy_seconds, start = time.process_time() - start, time.process_time()
    reference = ReferenceSolution(build_problem({"A": A, "b": b, "window": window}))
    verdict = Measurement(reference, SolverResult(x=x)).get_verdict(Contract(rolling=True))
    judge_seconds = time.process_time() - start
    print(f"NumPy {numpy_seconds:.2f} s, judge {judge_seconds:.2f} s: {verdict.status}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["detection", "false-alarms", "speed"])
    parser.add_argument("names", nargs="?", default="*", help="a glob of the solvers' names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=100_000)
    arguments = parser.parse_args()
    specs = FAULTY_SOLVERS if arguments.measure == "detection" else CORRECT_SOLVERS
    specs = [spec for spec in specs if fnmatch(spec.name, arguments.names)]
    if arguments.measure == "detection":
        measure_detection(specs, arguments.seed)
    elif arguments.measure == "false-alarms":
        measure_false_alarms(specs, arguments.seed, arguments.steps)
    else:
        measure_speed(arguments.steps)


if __name__ == "__main__":
    main()
