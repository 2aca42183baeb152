"""Which detects one wrong token in LAPACK's least-squares routines: its own tests, or lsqcheck?

    apt-get install gfortran liblapack-test; apt-get source lapack
    python -m benchmarks.lapack_mutants lapack-3.11.0 [--seed S] [--sample N] [--only NAME ...]

lsqcheck kills a mutant if it fails a problem of the default run that stock LAPACK does not fail.
For drivers that take RCOND, a shorter run with --rcond follows, and its kills are counted apart.
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import signal
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.lapack_source import (
    DEBIAN_LAPACK_DIRECTORY,
    DRIVER_BY_ROUTINE,
    Mutant,
    build_library,
    list_shuffled_mutants,
)
from lsqcheck.engine.plan import DEFAULT_CASE_COUNT, generate_run
from lsqcheck.solvers.session_pool import open_session
from lsqcheck.solvers.targets import parse_target
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck.worker import lapack
from lsqcheck.worker.lapack_call import SIGNATURES
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.model.contract import Contract

RCOND = 1e-3
RCOND_CASE_COUNT = 1500
CPU_TIMEOUT_SECONDS = 20


def is_killed_by_lapack_tests(library, driver):
    """Return True if LAPACK's own tests of `driver`, at the sizes that it ships, fail."""
    directory = DEBIAN_LAPACK_DIRECTORY
    program, script = "xeigtstd", (directory / "lse.in").read_text()
    if driver != "gglse":
        lines = (directory / "dtest.in").read_text().splitlines(keepends=True)
        other_tests = [line for line in lines if re.match(r"D(?!LS)[A-Z]\w\b", line)]
        program, script = "xlintstd", "".join(line for line in lines if line not in other_tests)
    process = subprocess.run(
        ["prlimit", f"--cpu={CPU_TIMEOUT_SECONDS}", directory / program],
        input=script.encode(),
        env={**os.environ, "LD_PRELOAD": str(library), "LD_LIBRARY_PATH": str(directory)},
        capture_output=True,
    )
    has_passed = b"All tests for" in process.stdout and b"***" not in process.stdout
    return bool(process.returncode) or not has_passed


@cache
def list_references(contract):
    case_count = RCOND_CASE_COUNT if contract.rcond else DEFAULT_CASE_COUNT
    return list(generate_run(contract, 0, case_count))


def iter_results(library, driver, contract):
    """Yield the result of `driver` in `library` for each problem of the contract's run."""
    target = parse_target(f"lapack:{library}:{driver}")
    call_driver, _ = lapack.load_driver(target.text)
    illegal_call_count = ctypes.c_int.in_dll(ctypes.CDLL(library), "illegal_calls")

    def solve(A, b, **keywords):
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_TIMEOUT_SECONDS)
        illegal_call_count.value = 0
        try:
            result = call_driver(A, b, **keywords)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if illegal_call_count.value:
            raise ValueError("XERBLA was called")
        return result

    options = target.get_implied_options(contract)
    session = open_session(SolverUnderTest.from_function(solve, contract, options))
    for reference in list_references(contract):
        yield session.call(reference.problem)


def call_in_child(function):
    """Return `function()` from a forked process, or None if that crashes.

    A process can load only one LAPACK. The function is inherited, since it may not be picklable.
    """
    global _inherited_function
    _inherited_function = function
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(_call_inherited_function).result()
        except BrokenExecutor:
            return None


def _call_inherited_function():
    with np.errstate(all="ignore"):
        return _inherited_function()


def compare_with_stock(library, driver, contract, stock_results):
    """Return "killed", "differs" or "same" for a mutant's `library`, with a detail."""
    changed_count = 0
    results = iter_results(library, driver, contract)
    rows = zip(list_references(contract), results, stock_results, strict=True)
    for number, (reference, result, stock) in enumerate(rows, 1):
        if not stock.call_error and _serialize_outputs(result) != _serialize_outputs(stock):
            changed_count += 1
            verdict = judge_result(reference, result, contract)
            if verdict.failed and not judge_result(reference, stock, contract).failed:
                return "killed", f"{verdict.symptoms[0]} at problem {number}"
    return ("differs", f"on {changed_count} problems") if changed_count else ("same", "")


def _serialize_outputs(result):
    arrays = result.x, *result.auxiliary_outputs.values()
    return [array.tobytes() for array in arrays if array is not None]


def judge_mutant(library, driver, stock_library):
    """Return lsqcheck's status for a mutant, with a detail, over the runs that apply."""
    defaults = parse_target(f"lapack:{library}:{driver}").get_defaults({})
    contracts = [Contract.from_keywords(defaults.keywords)]
    if "RCOND" in SIGNATURES[driver]:
        contracts.append(contracts[0].replace(rcond=RCOND))
    comparisons = []
    for contract in contracts:
        stock_results = list_stock_results(stock_library, driver, contract)
        comparison = call_in_child(
            partial(compare_with_stock, library, driver, contract, stock_results)
        )
        status, detail = comparison or ("killed", "crashes or hangs")
        if status == "killed":
            return "killed with --rcond" if contract.rcond else "killed", detail
        comparisons.append((status, detail))
    return min(comparisons)


@cache
def list_stock_results(library, driver, contract):
    list_references(contract)  # They are cached here, so that every child inherits them.
    return call_in_child(lambda: list(iter_results(library, driver, contract)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--only", nargs="+", metavar="ROUTINE:LINE:COLUMN")
    arguments = parser.parse_args()
    source, counts = arguments.source, Counter()
    mutants = list_shuffled_mutants(source, arguments.seed)
    mutants = [mutant for mutant in mutants if not arguments.only or mutant.name in arguments.only]
    with tempfile.TemporaryDirectory() as directory:
        stock_library = build_library(source, Mutant("dgels", 1, 1, "", ""), Path(directory))
        for driver in ("gels", "gglse"):
            assert not is_killed_by_lapack_tests(stock_library, driver)
        builds = ((mutant, build_library(source, mutant, Path(directory))) for mutant in mutants)
        successful_builds = ((mutant, library) for mutant, library in builds if library)
        for mutant, library in islice(successful_builds, arguments.sample):
            driver = DRIVER_BY_ROUTINE[mutant.routine]
            lapack_status = "killed" if is_killed_by_lapack_tests(library, driver) else "missed"
            status, detail = judge_mutant(library, driver, stock_library)
            counts[lapack_status, status] += 1
            change = f"{mutant.old} to {mutant.new}"
            statuses = f"LAPACK: {lapack_status}  lsqcheck: {status} {detail}"
            print(f"{mutant.name:<16}{change:<24}{statuses}", flush=True)
    for (lapack_status, status), count in sorted(counts.items()):
        print(f"{count:4}  LAPACK: {lapack_status}  lsqcheck: {status}")


if __name__ == "__main__":
    main()
