"""Time the exact oracle and the judge beside other methods, and print Markdown tables.

    python -m benchmarks.oracle_speed [TABLE]... [--only TEXT]

Each time is CPU time on one thread: the best of several rounds, with the methods interleaved.
"""

import argparse
import time
import tracemalloc
from fractions import Fraction
from functools import partial

import numpy as np
from flint import arb_mat, ctx, fmpq, fmpq_mat, fmpz_mat
from scipy.optimize import nnls

import lsqcheck
from lsqcheck_oracle import solve

MAX_ROUNDS = 40
SECONDS_PER_FUNCTION = 1.5
SECONDS_PER_ROUND = 0.005
# One tiny entry can double the cost of a small problem, so several are averaged.
MAX_SMALL_ENTRIES, SMALL_PROBLEM_COUNT = 5000, 8


def build_problem(m, n, kind="", seed=0):
    """Return a seeded A and b, with standard normal entries unless `kind` says otherwise."""
    rng = np.random.default_rng([m, n, seed])
    A, b = rng.standard_normal((m, n)), rng.standard_normal(m)
    match kind:
        case "half rank":
            rank = min(m, n) // 2
            A = rng.integers(-9, 10, (m, rank)) * 1.0 @ rng.integers(-9, 10, (rank, n))
        case "repeated column":
            A[:, -1] = A[:, 0]
        case "kappa 1e12":
            A = A * np.logspace(0, -12, n) @ np.linalg.qr(rng.standard_normal((n, n)))[0]
    return A, b


def solve_normal_equations(A, b):
    """Return the minimum-norm solution for tall FLINT matrices of any rank."""
    transpose = A.transpose()
    G, c = transpose * A, transpose * b
    try:
        return G.solve(c)
    except ZeroDivisionError:
        echelon, *_, rank = G.rref()
        R = type(G)(echelon.tolist()[:rank])
        return R.transpose() * (R * G * R.transpose()).solve(R * c)


def solve_in_flint_rationals(A, b):
    """Solve the normal equations with each entry read as a rational."""

    def convert_array(array):
        entries = [fmpq(*entry.as_integer_ratio()) for entry in array.ravel().tolist()]
        return fmpq_mat(len(array), array.size // len(array), entries)

    return solve_normal_equations(convert_array(A), convert_array(b)).entries()


def solve_in_flint_integers(A, b):
    """Solve the normal equations after NumPy scales each column to integers."""
    (A, A_shifts), (b, (b_shift,)) = scale_to_integers(A), scale_to_integers(b[:, None])
    x = solve_normal_equations(A, b).entries()
    return [entry * fmpq(2) ** (shift - b_shift) for entry, shift in zip(x, A_shifts, strict=True)]


def scale_to_integers(matrix):
    """Return an `fmpz_mat`, and the exponent of 2 by which each column was multiplied."""
    is_integral = (np.rint(matrix) == matrix).all()
    shifts = 0 if is_integral else 53 - np.frexp(matrix)[1].min(axis=0)
    scaled = np.ldexp(matrix, shifts).ravel()
    fits_int64 = np.abs(scaled).max() < 2.0**63
    entries = scaled.astype(np.int64).tolist() if fits_int64 else list(map(int, scaled.tolist()))
    return fmpz_mat(*matrix.shape, entries), np.broadcast_to(shifts, matrix.shape[1]).tolist()


def solve_in_arb(A, b):
    """Solve the normal equations in balls, doubling the precision until each fixes its float."""
    precision = 128
    while True:
        with ctx.workprec(precision):
            M, v = arb_mat(A.tolist()), arb_mat(len(b), 1, b.tolist())
            transpose = M.transpose()
            x = (transpose * M).solve(transpose * v, nonstop=True).entries()
            floats = [float(ball.lower()) for ball in x]
            if floats == [float(ball.upper()) for ball in x] and np.isfinite(floats).all():
                return floats
        precision *= 2


def time_functions(*functions):
    """Return the minimum time of each function in seconds, and each one's result."""
    min_times, results = [], []
    for function in functions:
        start = time.process_time()
        results.append(function())
        min_times.append(time.process_time() - start)
    for round_index in range(1, MAX_ROUNDS):
        for index, function in enumerate(functions):
            if round_index * min_times[index] < SECONDS_PER_FUNCTION:
                call_count = 1 + int(SECONDS_PER_ROUND / max(min_times[index], 1e-5))
                start = time.process_time()
                for _ in range(call_count):
                    function()
                min_times[index] = min(min_times[index], (time.process_time() - start) / call_count)
    return min_times, results


def time_solvers(problems, *solvers):
    """Return each solver's mean time on `problems`, and its result for the first."""

    def solve_all(solver):
        return [solver(A, b) for A, b in problems]

    times, results = time_functions(*(partial(solve_all, solver) for solver in solvers))
    return [seconds / len(problems) for seconds in times], [result[0] for result in results]


def format_times(times):
    """Return a table cell for each time, with its ratio to the first."""
    texts = [f"{t:.3g} s" if t >= 0.9995 else f"{t * 1000:.3g} ms" for t in times]
    ratios = [f"{text} ({t / times[0]:.1f}x)" for text, t in zip(texts, times, strict=True)]
    return [texts[0], *ratios[1:]]


def measure_exact_solve(problems):
    times, (x, *others) = time_solvers(
        problems, lambda A, b: solve(A, b).x, solve_in_flint_rationals, solve_in_flint_integers
    )
    assert all(x.tolist() == [Fraction(int(v.p), int(v.q)) for v in other] for other in others)
    return format_times(times)


def measure_rounded_solve(problems):
    times, (x, other) = time_solvers(problems, lambda A, b: solve(A, b).to_numpy(), solve_in_arb)
    assert (x == other).all()
    return format_times(times)


def measure_nonnegative_solve(problems):
    times, (x, exact) = time_solvers(
        problems, lambda A, b: nnls(A, b)[0], lambda A, b: solve(A, b, nonnegative=True).x
    )
    assert np.allclose(x, exact.astype(float))
    return format_times(times)


def measure_verdict(problems):
    A, b = problems[0]
    x = np.linalg.lstsq(A, b)[0]
    times, _ = time_functions(partial(np.linalg.lstsq, A, b), partial(lsqcheck.judge, A, b, x))
    tracemalloc.start()
    lsqcheck.judge(A, b, x)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [*format_times(times), f"{peak_bytes / A.nbytes:.1f}x"]


SHAPES = [(20, 8), (1000, 50), (400, 200), (100_000, 20)]
VERDICT_CASES = [
    *[(400, 200), (400, 200, "half rank"), (400, 200, "repeated column"), (200, 400)],
    *[(4000, 400), (500, 1000), (100_000, 500), (4000, 2000)],
    *[(4000, 2000, kind) for kind in ("half rank", "repeated column", "kappa 1e12")],
]
# For each table: its headings, the function that measures a row, and the cases.
TABLES = {
    "exact": (
        [".x", "FLINT, rationals", "FLINT, integers"],
        measure_exact_solve,
        [*SHAPES, (1000, 50, "half rank")],
    ),
    "rounded": ([".to_numpy()", "Arb"], measure_rounded_solve, SHAPES),
    "nonnegative": (
        ["SciPy's nnls, inexact", ".x"],
        measure_nonnegative_solve,
        [(1000, 50), (800, 400)],
    ),
    "verdict": (["numpy.linalg.lstsq", "lsqcheck.judge", "memory"], measure_verdict, VERDICT_CASES),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", choices=TABLES)
    parser.add_argument("--only", default="", help="only the rows whose name has this text")
    arguments = parser.parse_args()
    for table in arguments.tables or TABLES:
        headings, measure_row, cases = TABLES[table]
        print(f"\n| problem | {' | '.join(headings)} |\n|{' --- |' * (len(headings) + 1)}")
        for m, n, *kind in cases:
            name = ", ".join([f"{m:,}x{n:,}", *kind])
            if arguments.only in name:
                count = SMALL_PROBLEM_COUNT if m * n <= MAX_SMALL_ENTRIES else 1
                problems = [build_problem(m, n, *kind, seed=seed) for seed in range(count)]
                print(f"| {name} | {' | '.join(measure_row(problems))} |", flush=True)


if __name__ == "__main__":
    main()
