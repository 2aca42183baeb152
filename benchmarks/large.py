"""Measure `--large`: its detection of planted faults, its false alarms, and its cost.

python -m benchmarks.large faults
python -m benchmarks.large false-alarms [--cases 500] [--max-rows N] [--seed S] [--only LABEL ...]
python -m benchmarks.large cost [--dense-columns 2000]
"""

import argparse
import time
import tracemalloc
from collections import Counter
from functools import partial
from itertools import islice

from benchmarks.solvers import large_solvers
from lsqcheck_properties.large.construction import LARGE_FAMILIES, Construction
from lsqcheck_properties.large.judge import judge_large_result
from lsqcheck_properties.large.plan import DEFAULT_CASE_COUNT, plan_large_run
from lsqcheck_properties.large.problem import LargeProblem
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract

ITERATIVE = Contract(sparse=True, min_norm=True, tolerance=large_solvers.TOLERANCE)
DENSE = Contract(min_norm=True)


def iterate_verdicts(solve, contract, seed, case_count):
    """Yield each problem of a run with the verdict on `solve`."""
    for problem in islice(plan_large_run(contract, [contract], seed), case_count):
        keywords = {"ridge": problem.construction.ridge} if contract.ridge else {}
        x = solve(problem.build_matrix(), problem.b.copy(), **keywords).astype(float)
        yield problem, judge_large_result(problem, SolverResult(x=x), contract)


def measure_detection(arguments):
    faults = [(solve, ITERATIVE) for solve in large_solvers.SPARSE_FAULTS]
    faults += [(solve, DENSE) for solve in large_solvers.DENSE_FAULTS]
    for solve, contract in faults:
        verdicts = iterate_verdicts(solve, contract, arguments.seed, DEFAULT_CASE_COUNT)
        outcome = "MISSED"
        for number, (problem, verdict) in enumerate(verdicts, 1):
            if verdict.failed:
                ratio = verdict.get_severity(verdict.symptoms[0])
                outcome = f"case {number}, {ratio:.2g} x limit: {problem.construction.describe()}"
                break
        print(f"{solve.__name__}: {outcome}", flush=True)


def measure_false_alarms(arguments):
    solvers = [
        ("sparse LU", large_solvers.solve_sparse_lu, Contract(sparse=True)),
        ("gels", large_solvers.solve_gels, Contract(full_rank=True)),
        ("gelsd", large_solvers.solve_gelsd, DENSE),
    ]
    for name, solve in (("lsqr", large_solvers.solve_lsqr), ("lsmr", large_solvers.solve_lsmr)):
        for tolerance in (1e-6, 1e-10, 1e-14):
            contract = ITERATIVE.replace(tolerance=tolerance)
            solvers.append((f"{name} {tolerance}", partial(solve, tolerance=tolerance), contract))
    for name, solve, contract in solvers:
        variants = [{}, {"dtype": ("float32",)}] if contract.tolerance in (0, 1e-6) else [{}]
        if contract.sparse:
            variants.append({"ridge": True})
        for variant in variants:
            label = " ".join([name, *variant])
            if arguments.only and label not in arguments.only:
                continue
            variant_contract = contract.replace(max_rows=arguments.max_rows, **variant)
            statuses, max_ratio = Counter(), 0.0
            for _, verdict in iterate_verdicts(
                solve, variant_contract, arguments.seed, arguments.cases
            ):
                statuses[verdict.status] += 1
                max_ratio = max(max_ratio, *(check.ratio for check in verdict.checks.values()))
            print(f"{label}: {dict(statuses)}, at most {max_ratio:.2g} x limit", flush=True)


def measure_cost(arguments):
    for name, family in LARGE_FAMILIES.items():
        if name == "deficient-hadamard":
            continue
        if family.is_dense:
            shape, solve, contract = (
                (100_000, arguments.dense_columns),
                large_solvers.solve_gels,
                DENSE,
            )
        else:
            shape = 1_000_000, min(100_000, 1_000_000 // family.rows_per_column)
            solve, contract = large_solvers.solve_lsqr, ITERATIVE
        construction = Construction(
            family=name,
            shape=shape,
            stiffness=family.stiffnesses[0],
            container="dense" if family.is_dense else "csr",
        )
        tracemalloc.start()
        start = time.process_time()
        problem = LargeProblem(construction)
        A = problem.build_matrix()
        built, peak_bytes = time.process_time(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        x = solve(A, problem.b)
        solved = time.process_time()
        verdict = judge_large_result(problem, SolverResult(x=x), contract)
        judged = time.process_time()
        A_bytes = (
            A.nbytes if family.is_dense else A.data.nbytes + A.indices.nbytes + A.indptr.nbytes
        )
        print(
            f"{construction.describe()}: {verdict.status}; generation {built - start:.2f} s, "
            f"solver {solved - built:.1f} s, verdict {judged - solved:.3f} s; "
            f"generation's peak memory {peak_bytes / A_bytes:.1f} x A",
            flush=True,
        )


def main():
    measurements = {
        "faults": measure_detection,
        "false-alarms": measure_false_alarms,
        "cost": measure_cost,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=500, help="for each solver and variant")
    parser.add_argument("--max-rows", type=int)
    parser.add_argument("--only", nargs="+", metavar="LABEL", help='such as "lsqr 1e-10 ridge"')
    parser.add_argument("--dense-columns", type=int, default=2000)
    arguments = parser.parse_args()
    measurements[arguments.measurement](arguments)


if __name__ == "__main__":
    main()
