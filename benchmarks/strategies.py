"""How often does `find` on `problems()` reach SciPy's missed rank, and how small does it get?

    python -m benchmarks.strategies [--seeds 10] [--first-seed 0] [--examples 1000]

`scipy.linalg.lstsq` cuts singular values at eps, so on a few matrices of deficient rank it inverts
a rounding error.
"""

import argparse
from random import Random

import scipy.linalg
from hypothesis import Phase, find, settings
from hypothesis.errors import NoSuchExample

import lsqcheck
from lsqcheck.strategies import problems

PHASES = (Phase.generate, Phase.shrink)
MAX_SMALL_SIZE = 8
MAX_SMALL_ENTRY = 99


def has_missed_rank(problem):
    """Return True if SciPy reports a rank above the exact one, and its x fails the checks."""
    A, b = problem
    x, _, rank, _ = scipy.linalg.lstsq(A, b)
    return rank > lsqcheck.solve(A, b).rank and lsqcheck.judge(A, b, x).failed


def find_missed_rank(seed, max_examples):
    """Return the shrunk problem on which SciPy misses the rank, or None if none is found."""
    options = settings(max_examples=max_examples, database=None, deadline=None, phases=PHASES)
    try:
        return find(problems(), has_missed_rank, settings=options, random=Random(seed))
    except NoSuchExample:
        return None


def is_small(A):
    """Return True if A has few entries, all of them small integers."""
    return (
        A.size <= MAX_SMALL_SIZE and (A.clip(-MAX_SMALL_ENTRY, MAX_SMALL_ENTRY).round() == A).all()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=1000)
    arguments = parser.parse_args()
    matrices = []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        problem = find_missed_rank(seed, arguments.examples)
        print(f"seed {seed}: {problem.A.tolist() if problem else 'not found'}", flush=True)
        if problem:
            matrices.append(problem.A)
    print(
        f"found on {len(matrices)} of {arguments.seeds} seeds; "
        f"shrunk to at most {MAX_SMALL_SIZE} small integers on {sum(map(is_small, matrices))}"
    )


if __name__ == "__main__":
    main()
