"""Output to a pipe, in the encodings that Windows and old terminals use."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.windows

PROGRAM = "from lsqcheck.cli.streams import *; protect_streams(); print({!a})"


def print_to_pipe(text, **variables):
    """Return the bytes that `text` becomes on the program's redirected standard output."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONIOENCODING"}
    command = [sys.executable, "-c", PROGRAM.format(text)]
    return subprocess.check_output(command, env=environment | variables).strip()


def test_redirected_output_is_utf_8_in_any_locale():
    output = print_to_pipe("✓ AᵀAx", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert output.decode() == "✓ AᵀAx"


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("cp1252", r"ok ||A^Tr|| <= é² \u6708"), ("ascii", r"ok ||A^Tr|| <= e^2 \u6708")],
)
def test_a_legacy_encoding_gets_ascii_spellings(encoding, expected):
    assert print_to_pipe("✓ ‖Aᵀr‖ ≤ é² 月", PYTHONIOENCODING=encoding).decode(encoding) == expected
