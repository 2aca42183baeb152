"""`cmd:` solvers, through small adapters in Python that make one mistake at a time."""

import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from lsqcheck.errors import UsageError
from lsqcheck.solvers import protocol
from lsqcheck.solvers.adapter_check import check_adapter
from lsqcheck.solvers.conversion import build_request
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem
from tests.helpers import ROOT, read_saved_report, solve_correctly
from tests.solvers.helpers import FEW_CASES, TALL, WIDE, build_solver, open_solver

pytestmark = pytest.mark.usefixtures("working_directory")

VERSION_1_ADAPTER = """
import struct, sys
print("lsqcheck/1 0 library mine 1.2")
print("lsqcheck/1 0 function fit")
import numpy as np
for line in sys.stdin:
    tag, request_id, _, _, m, n, _, *tokens = line.split()
    m, n = int(m), int(n)
    values = np.array([struct.unpack(">d", bytes.fromhex(token))[0] for token in tokens])
    A, b = values[: m * n].reshape(m, n), values[m * n :]
    x = np.linalg.lstsq(A, b, rcond=1e-14)[0]
    print("other output", end="")
    print(tag, request_id, "ok", *(struct.pack(">d", entry).hex() for entry in x), flush=True)
"""
VERSION_2_ADAPTER = """
import sys
import numpy as np
for line in sys.stdin:
    tag, request_id, _, _, _, *tokens = line.split()
    arrays = {}
    while tokens:
        name, dtype, shape, *tokens = tokens
        shape = [] if shape == "scalar" else list(map(int, shape.split("x")))
        entries, tokens = tokens[: int(np.prod(shape))], tokens[int(np.prod(shape)) :]
        if dtype == "float64":
            arrays[name] = np.frombuffer(bytes.fromhex("".join(entries)), ">f8").reshape(shape)
    A, b, scales = arrays["A"], arrays["b"], np.sqrt(arrays["weights"])
    z = np.linalg.lstsq(np.c_[scales, scales[:, None] * A], scales * b, rcond=1e-14)[0]
    intercept, *x = z.astype(">f8").tobytes().hex(" ", 8).split()
    print(tag, request_id, "ok", *x, "intercept", intercept, flush=True)
"""


def write_adapter(old="", new="", source=VERSION_1_ADAPTER):
    """Write `source` with `old` replaced by `new`, and return its SOLVER argument."""
    assert old in source
    Path("my adapter.py").write_text(source.replace(old, new))
    return f"cmd:\"{sys.executable}\" -E 'my adapter.py'"


def test_the_documented_requests_are_those_that_are_sent():
    documentation = (ROOT / "docs" / "protocol.md").read_text(encoding="utf-8")
    unweighted = build_problem({"A": [[1.0], [2]], "b": [2.0, 4]})
    weighted = build_problem({"A": [[1.0], [1]], "b": [0.0, 4], "weights": [1, 3]})
    for problem, contract in [(unweighted, Contract()), (weighted, Contract(weights=True))]:
        assert protocol.encode_request_line(7, problem, contract).decode() in documentation


@pytest.mark.parametrize(
    "values",
    [
        np.array([-0.0, 5e-324, np.nan, -np.inf, np.pi]),
        np.array([0.1 - 2j, complex(-0.0, 1e-40)]),
        np.array([Fraction(-1, 3), Fraction(10**50), np.inf]),
    ],
    ids=["real", "complex", "rational"],
)
def test_numbers_keep_every_bit(values):
    decoded = protocol.decode_numbers(protocol.encode_numbers(values), values.dtype)
    assert repr(decoded.tolist()) == repr(values.tolist())


def test_a_reply_has_outputs_in_any_order_and_a_warning():
    one = "3ff0000000000000"
    text = f'ok {one} {one} rss {one} rank 2 {{"warning": "ill-conditioned"}}\r\n'
    reply = protocol.decode_reply(text, build_request(TALL))
    outputs = {key: values.tolist() for key, values in reply.outputs.items()}
    assert (outputs, reply.warning) == ({"x": [1, 1], "rss": [1], "rank": [2]}, "ill-conditioned")


@pytest.mark.parametrize(
    ("text", "kind", "type_name"),
    [
        ("error singular", "raises", ""),
        ("unsupported wide", "unsupported", ""),
        ("fine", "bad-shape", "GarbledReply"),
        ("ok 1.5 2.5", "bad-shape", "GarbledReply"),
        ("ok 3ff0000000000000", "bad-shape", "Malformed"),
        ("ok 3ff0000000000000 3ff0000000000000 rnk 1", "bad-shape", "WrongKeys"),
    ],
)
def test_a_reply_without_a_solution_is_a_typed_error(text, kind, type_name):
    error = protocol.decode_reply(text, build_request(TALL)).error
    assert (error.kind, error.type_name) == (kind, type_name)


@pytest.mark.windows
def test_a_correct_adapter_passes_and_names_its_library(cli):
    assert cli("run", write_adapter(), *FEW_CASES).exit_code == 0
    environment = read_saved_report()["environment"]
    assert (environment["library"], environment["function"]) == ("mine 1.2", "fit")


@pytest.mark.windows
def test_an_adapter_may_print_while_a_large_request_is_written():
    echo = "for line in iter(lambda: print('x' * 10**6) or sys.stdin.readline(), ''):"
    problem = Problem.from_system(np.vander(np.linspace(0, 1, 9000), 2), np.ones(9000))
    with open_solver(write_adapter("for line in sys.stdin:", echo)) as session:
        assert session.call(problem).x == pytest.approx(solve_correctly(*problem))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reshape(m, n)", "reshape(n, m).T", "transposed"),
        pytest.param("flush=True", "flush=False", "flush", marks=pytest.mark.slow),
        ("in sys.stdin:", "in [input()]:", "must answer every request"),
        pytest.param("(tag, request_id,", "(tag, 1,", "its own ID", marks=pytest.mark.slow),
        ("(tag, request_id,", "(request_id,", "starts with lsqcheck/1"),
        ('">d", entry', '">d", float(f"{entry:.15g}")', "15 significant digits"),
        ('">d", entry', '">d", float(f"{entry:f}")', "6 decimal places"),
        ("reshape(m, n)", "reshape(m, n).astype('f')", "float32"),
        ('">d", entry', '"<d", entry', "bytes in reverse"),
        ('unpack(">d"', 'unpack("<d"', "bytes in reverse"),
        ('">d"', '"<d"', "bytes in reverse"),
        (".hex()", '.hex().lstrip("0") or "0"', "16 hex digits"),
        ("for entry in x)", "for entry in b)", "7 numbers for x, not 3"),
        ("x), flush", "x), 'rnk 1', flush", "unknown key 'rnk'"),
        ("import struct", "import nothing", "No module named"),
    ],
)
def test_the_mistake_of_an_adapter_is_named(old, new, message):
    with pytest.raises(UsageError, match=message):
        check_adapter(build_solver(write_adapter(old, new)))


@pytest.mark.slow
def test_closing_standard_output_is_a_crash():
    statement = "    if m < n: import os, time; os.close(1); time.sleep(60)\n"
    with open_solver(write_adapter("    x =", f"{statement}    x =")) as session:
        assert session.call(WIDE).message.startswith("closed its output without answering")


def test_an_adapter_of_version_1_is_told_what_a_form_needs():
    with pytest.raises(UsageError, match="not version 2, which --weights needs"):
        check_adapter(build_solver(write_adapter(), weights=True))


def test_an_adapter_of_version_2_receives_the_arrays_of_forms():
    problem = build_problem(
        {"A": [[0.0], [1], [2]], "b": [1.0, 3, 4], "weights": [1, 2, 1], "intercept": True}
    )
    solver = write_adapter(source=VERSION_2_ADAPTER)
    with open_solver(solver, weights=True, intercept=True) as session:
        result = session.call(problem)
    assert [*result.intercept, *result.x] == pytest.approx([1.25, 1.5])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"intercept", intercept, ', "", "no 'intercept'"),
        (".reshape(shape)", '.reshape(shape, order="F")', "transposed"),
    ],
)
def test_the_mistake_of_an_adapter_of_version_2_is_named(old, new, message):
    solver = build_solver(write_adapter(old, new, VERSION_2_ADAPTER), weights=True, intercept=True)
    with pytest.raises(UsageError, match=message):
        check_adapter(solver)
