"""CPU time and peak memory of `lsqcheck solve` on long CSV files, beside floating-point routes.

Each figure is for a whole process on one thread, start-up included. Needs pandas, and Linux.

    python -m benchmarks.csv_scaling [ROWS ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

COLUMN_COUNT = 10
DEFAULT_ROW_COUNTS = [100_000, 1_000_000]
# A file is written in chunks, because a child's peak memory starts from its parent's.
CHUNK_ROW_COUNT = 10_000
NUMBER_FORMATS = ["%.4f", "%.17g"]
FIT = "; np.linalg.lstsq(np.c_[np.ones(len(M)), M[:, :-1]], M[:, -1])"
ROUTES = {
    "lsqcheck solve": "from lsqcheck.cli import main; main(['solve', FILE, '--response', 'y'])",
    "loadtxt + lstsq": "import numpy as np; M = np.loadtxt(FILE, delimiter=',', skiprows=1)" + FIT,
    "read_csv + lstsq": "import numpy as np, pandas; M = pandas.read_csv(FILE).to_numpy()" + FIT,
}


def write_table(path: Path, row_count: int, number_format: str) -> None:
    """Write a CSV file of random numbers, whose last column is named y."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        print(*(f"x{j}" for j in range(1, COLUMN_COUNT)), "y", sep=",", file=file)
        for start in range(0, row_count, CHUNK_ROW_COUNT):
            values = 100 * rng.normal(size=(min(CHUNK_ROW_COUNT, row_count - start), COLUMN_COUNT))
            np.savetxt(file, values, fmt=number_format, delimiter=",")


def measure_route(code: str, path: Path) -> str:
    """Run `code` in a child process with FILE set to `path`, and return its time and memory."""
    command = [sys.executable, "-c", f"FILE = {str(path)!r}; {code}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed with wait status {status}: {code}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    row_counts = list(map(int, sys.argv[1:])) or DEFAULT_ROW_COUNTS
    print("| numbers | rows |", " | ".join(ROUTES), "|")
    print("| --- " * (2 + len(ROUTES)) + "|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for number_format in NUMBER_FORMATS:
            for row_count in row_counts:
                write_table(path, row_count, number_format)
                figures = " | ".join(measure_route(code, path) for code in ROUTES.values())
                print(f"| `{number_format}` | {row_count:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
