"""Survey every preset, example adapter and LAPACK build, and write docs/findings.md.

    python -m benchmarks.field [--python PACKAGE=EXE ...] [--lapack NAME=LIBRARY ...]
        [--only PATTERN ...] [--flags="--cases 1000 --dtype float64"]

benchmarks/field.toml has further runs, and says what each finding means. The page lists any finding
that it does not cover.
"""

import argparse
import shlex
import subprocess
import sys
import tomllib
from contextlib import chdir
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.field_page import write_page
from lsqcheck.config import find_config
from lsqcheck.worker.lapack import DRIVERS
from lsqcheck.worker.presets import PRESETS

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
SURVEY = tomllib.loads(Path(__file__).with_name("field.toml").read_text(encoding="utf-8"))


def list_adapters():
    with chdir(EXAMPLES):
        return list(find_config().solvers)


def list_runs(pythons, lapack_builds):
    """Return the arguments of `lsqcheck run` for each run of the survey, by its name."""
    runs = {name: [name] for name in [*PRESETS, *list_adapters()] if name not in SURVEY["skip"]}
    for build, library in lapack_builds.items():
        runs |= {f"{build}-{driver}": [f"lapack:{library}:{driver}"] for driver in DRIVERS}
    runs |= {name: shlex.split(arguments) for name, arguments in SURVEY["runs"].items()}
    for arguments in runs.values():
        package = PRESETS[arguments[0]].package if arguments[0] in PRESETS else None
        if package and (python := pythons.get(package, pythons.get("all"))):
            arguments += ["--python", python]
    return runs


def run_solver(arguments, output_directory):
    """Run one campaign, and return the first line of its summary, or else its error."""
    command = [sys.executable, "-m", "lsqcheck", "run", *arguments]
    command += ["--no-database", "--out", str(output_directory)]
    completed = subprocess.run(command, cwd=EXAMPLES, capture_output=True, text=True)
    return completed.stdout.partition("\n")[0] or completed.stderr


def parse_pair(text):
    name, _, value = text.partition("=")
    return name, value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    pairs = {"nargs": "+", "type": parse_pair}
    parser.add_argument("--python", default=[], metavar="PACKAGE=EXE", help="or all=EXE", **pairs)
    parser.add_argument(
        "--lapack", default=[("openblas", "scipy")], metavar="NAME=LIBRARY", **pairs
    )
    parser.add_argument("--only", nargs="*", default=["*"], help="patterns; none writes the page")
    parser.add_argument("--flags", type=shlex.split, default=[], help="for each run, as one string")
    parser.add_argument("--out", type=Path, default=ROOT / "lsqcheck-out" / "field")
    options = parser.parse_args()
    runs = list_runs(dict(options.python), dict(options.lapack))
    output_directory = options.out.resolve()
    selected = [name for name in runs if any(fnmatch(name, pattern) for pattern in options.only)]
    if not selected or any(name in list_adapters() for name in selected):
        subprocess.run(["make", "--silent", "-C", EXAMPLES], check=True)
    for name in selected:
        headline = run_solver([*runs[name], *options.flags], output_directory / name)
        print(f"{name}: {headline}", flush=True)
    if not selected or options.only == ["*"]:
        write_page(runs, output_directory, SURVEY, ROOT / "docs")


if __name__ == "__main__":
    main()
