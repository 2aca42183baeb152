"""Does the targeted search catch more rare faults than sampling does in the same time?

    python -m benchmarks.targeted_search [--seconds 10] [--seed 0]

Each shortcut's threshold is lowered until a default run just misses it. That threshold and two
thirds of it make two faults. Each then gets a targeted search, and an equal time of sampling.
"""

import argparse

import numpy as np

import lsqcheck
from benchmarks.solvers.rare_faults import SHORTCUTS, create_solver
from lsqcheck.engine.plan import generate_run
from lsqcheck.solvers.conversion import parse_result
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.model.contract import Contract

SIZE_LIMITS = {"max_rows": 24, "max_cols": 8}


def find_highest_missed_threshold(shortcut, references):
    """Return about the highest threshold at which `shortcut` fails on none of `references`."""
    threshold, failures = 1e4, references

    def is_failure(reference):
        result = create_solver(shortcut, threshold)(*reference.problem)
        return judge_result(reference, parse_result(result, reference.problem), Contract()).failed

    while failures := list(filter(is_failure, failures)) or list(filter(is_failure, references)):
        threshold *= 0.9
    return threshold


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    seconds, seed = vars(parser.parse_args()).values()
    references = list(generate_run(Contract(**SIZE_LIMITS), seed))
    options, caught_counts = {**SIZE_LIMITS, "database": False}, np.zeros(2, int)
    for shortcut in SHORTCUTS:
        with np.errstate(all="ignore"):
            highest = find_highest_missed_threshold(shortcut, references)
        for threshold in (highest, highest * 2 / 3):
            solve = create_solver(shortcut, threshold)
            targeted = lsqcheck.check(solve, seed=seed, hunt=seconds, **options)
            sampled = lsqcheck.check(
                solve, seed=seed + 1000, cases=10**7, max_time=seconds, **options
            )
            caught_counts += [bool(targeted.findings), bool(sampled.findings)]
            print(
                f"{shortcut.__name__:<32}{threshold:>8.3g}"
                f"  targeted: {targeted.counts.failed:>4} of {targeted.hunt.cases:,}"
                f"  sampling: {sampled.counts.failed:>4} of {sampled.cases:,}",
                flush=True,
            )
    print(
        f"of {2 * len(SHORTCUTS)} faults, the targeted search caught {caught_counts[0]} "
        f"and sampling {caught_counts[1]}"
    )


if __name__ == "__main__":
    main()
