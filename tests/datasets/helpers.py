import json
from decimal import Decimal

from click.testing import CliRunner

from lsqcheck.cli import main
from lsqcheck.datasets import FileOptions, load_dataset
from lsqcheck.datasets.exact import to_exact_array


def load_exact(path, rhs=None, **options):
    """Return the exact A and b of a file, as nested lists."""
    dataset = load_dataset(path, rhs, FileOptions(**options))
    return to_exact_array(dataset.A).tolist(), to_exact_array(dataset.b).tolist()


def run_solve(*arguments):
    return CliRunner().invoke(main, ["solve", *map(str, arguments)], catch_exceptions=False)


def solve_to_json(*arguments):
    """Return the decoded output of a successful `lsqcheck solve --json`."""
    result = run_solve(*arguments, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout, parse_float=Decimal)


def get_error_line(*arguments):
    """Return the one line with which `lsqcheck solve` rejects `arguments`."""
    result = run_solve(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    return line
