"""What a solver is passed, and how its result is read, through the worker's transport."""

import ctypes
import ctypes.util
import io
import platform
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from threading import Barrier

import numpy as np
import pytest

from lsqcheck.errors import UsageError
from lsqcheck.solvers.conversion import build_request, convert_reply
from lsqcheck.solvers.in_process import use_default_float_modes
from lsqcheck.worker.arguments import Request
from lsqcheck.worker.calling import SolverCaller, intercept_warnings
from lsqcheck.worker.transport import encode_message, read_message
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.problem import Batch, Problem
from tests.helpers import solve_correctly, write_solver_file
from tests.solvers.helpers import TALL, open_solver

A, b = TALL
WITH_INTERCEPT = build_problem({"A": A, "b": b, "intercept": True})


def transmit(arrays):
    """Return `arrays` after a round trip through the transport's encoding."""
    stream = io.BytesIO(b"".join(encode_message({}, arrays)))
    return read_message(stream.readline(), stream).arrays


def call_through_transport(function, problem):
    request = build_request(problem)
    reply = SolverCaller(function).call(request._replace(arrays=transmit(request.arrays)), {})
    return convert_reply(reply._replace(outputs=transmit(reply.outputs)), problem)


@pytest.mark.parametrize(
    "array",
    [
        np.array([[-0.0, 5e-324], [np.nan, -np.inf], [np.pi, 1.7976931348623157e308]]).T,
        np.array([[0.1, 1e-45]], dtype=np.float32),
        np.array([[0.1 - 2j], [complex(-0.0, 1e-40)]], dtype=np.complex64),
        np.array([[2**62 + 1, -7]]),
        np.array([Fraction(-1, 3), Fraction(10**50), np.inf]),
        np.array(True),
        np.zeros((0, 2)),
        np.zeros((0, 2), dtype=object),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_the_transport_keeps_every_bit(array):
    received = transmit({"A": array})["A"]
    assert (received.dtype, received.shape) == (array.dtype, array.shape)
    assert repr(received.tolist()) == repr(array.tolist())


def test_the_transport_takes_integers_beyond_the_limit_for_decimal_text():
    assert transmit({"x": np.array([Fraction(1, 10**5000)])})["x"][0].denominator == 10**5000


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    "container", [pytest.param("csr", marks=pytest.mark.windows), "coo", "operator"]
)
def test_a_sparse_matrix_of_a_million_rows_is_not_densified(container):
    import scipy.sparse

    size = 10**6
    request = Request(
        {"A": 2 * scipy.sparse.eye_array(size, format="csr"), "b": np.arange(size, dtype=float)},
        (size,),
        container=container,
    )
    with open_solver(write_solver_file("return A.T @ b / 4"), sparse=True) as session:
        reply = session.call_request(request)
    assert (reply.error, reply.mutated) == (None, "")
    np.testing.assert_array_equal(reply.outputs["x"], np.arange(size) / 2)


@pytest.mark.usefixtures("working_directory")
def test_a_change_to_a_large_uncopied_matrix_is_detected():
    request = Request({"A": np.zeros((2**12, 2**11)), "b": np.zeros(2**12)}, (2**11,))
    with open_solver(write_solver_file("A[-1, -1] = 1; return A[0]")) as session:
        assert session.call_request(request).mutated == "A"
    assert not request.arrays["A"].any()


@pytest.mark.parametrize(("dtype", "scalar_type"), [("float32", float), ("rational", Fraction)])
def test_the_arrays_of_a_form_are_passed_by_name_and_its_scalars_as_numbers(dtype, scalar_type):
    bounds = {"lower": [-np.inf, 0], "upper": [Fraction(1, 3), np.inf]}
    arrays = {"t": [0, 1], "b": [1, 2], "degree": 1, "weights": [2, 3], "ridge": 4, **bounds}
    problem, received = build_problem(arrays, dtype), {}
    call_through_transport(lambda t, b, **keywords: received.update(keywords), problem)
    assert (type(received.pop("degree")), type(received.pop("ridge"))) == (int, scalar_type)
    assert {name: array.tolist() for name, array in received.items()} == {
        name: problem.arrays[name].tolist() for name in ("weights", "lower", "upper")
    }


def test_every_output_is_returned():
    outputs = {"rank": 2, "rss": 4, "standard_errors": [5, np.nan]}
    result = call_through_transport(
        lambda A, b: {"x": [1, 2], "intercept": 3, "singular_values": None, **outputs},
        WITH_INTERCEPT,
    )
    assert (result.x.tolist(), result.intercept.tolist()) == ([1, 2], [3])
    assert result.auxiliary_outputs.keys() == outputs.keys()
    for name, expected in outputs.items():
        np.testing.assert_array_equal(result.auxiliary_outputs[name], expected)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned no x"),
        (np.zeros(3), "x has shape (3,), not (2,)"),
        (["a", "b"], "x is not an array of numbers: ['a', 'b']"),
        ([1j, 2], "x is complex where it should be real"),
        ({"x": [1, 2], "standard_errors": [1, 2, 3]}, "standard_errors has shape (3,)"),
    ],
)
def test_a_malformed_result_is_described(returned, message):
    result = call_through_transport(lambda A, b: returned, TALL)
    assert result.call_error == "bad-shape"
    assert result.message.startswith(message)


@pytest.mark.parametrize(
    ("outputs", "keywords", "message"),
    [
        ({"Rank": 1}, {}, r"unknown key 'Rank' \(did you mean 'rank'\?\)"),
        ({"status": "ok"}, {}, "unknown key 'status'"),
        ({}, {"intercept": True}, "no 'intercept'"),
        ({"intercept": 1}, {}, "say so with --intercept"),
    ],
)
def test_a_wrong_key_is_a_usage_error(outputs, keywords, message):
    solver = open_solver(lambda A, b: {"x": solve_correctly(A, b), **outputs}, **keywords)
    with solver as session, pytest.raises(UsageError, match=message):
        session.start()


def test_none_for_a_number_is_nan():
    result = call_through_transport(
        lambda A, b: {"x": [None, 2], "intercept": None}, WITH_INTERCEPT
    )
    np.testing.assert_array_equal([*result.intercept, *result.x], [np.nan, np.nan, 2])
    result = call_through_transport(lambda A, b: {"x": [1, 2], "intercept": None}, TALL)
    assert (result.call_error, result.intercept) == (None, None)


def test_a_missing_keyword_suggests_its_flag():
    solver = open_solver(lambda A, b, weights, ridge: None)
    with solver as session, pytest.raises(UsageError, match=r"does it need --weights --ridge\?"):
        session.start()


def test_x_is_read_from_an_optimize_result():
    import scipy.optimize

    result = call_through_transport(scipy.optimize.lsq_linear, TALL)
    assert result.x == pytest.approx(solve_correctly(A, b))


def test_the_first_relevant_warning_is_kept():
    def solve(A, b):
        warnings.warn("old", DeprecationWarning, stacklevel=1)
        warnings.warn("rank {1}", RuntimeWarning, stacklevel=1)
        return solve_correctly(A, b)

    assert call_through_transport(solve, TALL).warning == "RuntimeWarning: rank {1}"


@pytest.mark.windows
@pytest.mark.parametrize("is_in_process", [False, True])
def test_an_exception_has_its_last_frames_without_local_paths(working_directory, is_in_process):
    solver = write_solver_file("if len(A) == 3: np.linalg.inv(np.zeros((1, 1)))")
    if is_in_process:
        import runpy

        solver = runpy.run_path(str(working_directory / "solver.py"))["solve"]
    with open_solver(solver) as session:
        result = session.call(TALL)
    assert (result.call_error, result.error_type) == ("raises", "LinAlgError")
    assert result.traceback[0].startswith("solver.py:")
    assert result.traceback[0].endswith(
        " in solve: if len(A) == 3: np.linalg.inv(np.zeros((1, 1)))"
    )
    assert result.traceback[-1].startswith("numpy/linalg/_linalg.py:")


def test_each_thread_keeps_its_own_warning():
    barrier = Barrier(4)

    def call(index):
        def solve(A, b):
            barrier.wait()
            warnings.warn(str(index), stacklevel=1)

        return SolverCaller(solve).call(build_request(TALL), {}).warning

    state = list(warnings.filters), warnings.showwarning
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(call, range(40))) == [f"UserWarning: {i}" for i in range(40)]
    assert (warnings.filters, warnings.showwarning) == state


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("starts_in_the_call", [True, False])
def test_another_catch_warnings_may_overlap_a_call(starts_in_the_call):
    """Hypothesis enters `catch_warnings` as it draws, whatever other threads are doing."""
    other = ExitStack()

    def solve(A, b):
        if starts_in_the_call:
            other.enter_context(warnings.catch_warnings())
        else:
            other.close()
        warnings.warn("captured", stacklevel=1)

    state = list(warnings.filters), warnings.showwarning
    with intercept_warnings(), other:
        if not starts_in_the_call:
            other.enter_context(warnings.catch_warnings())
        reply = SolverCaller(solve).call(build_request(TALL), {})
    assert (reply.error, reply.warning) == (None, "UserWarning: captured")
    assert (warnings.filters, warnings.showwarning) == state


@pytest.mark.parametrize(
    ("modify", "container", "mutated"),
    [
        (lambda A, weights: weights.fill(2), "dense", "weights"),
        (lambda A, weights: np.nan_to_num(A, copy=False), "dense", "A"),
        (lambda A, weights: None, "dense", ""),
        (lambda A, weights: A.data.fill(2), "csr", "A"),
        (lambda A, weights: A.sum_duplicates(), "csr", ""),
    ],
)
def test_a_change_to_the_value_of_any_argument_is_detected(modify, container, mutated):
    def solve(A, b, weights):
        modify(A, weights)
        return [0, 0]

    call_variants = () if container == "dense" else ("duplicates", "unsorted")
    arrays = {"A": np.where(A == 4, np.nan, A), "b": b, "weights": b}
    problem = build_problem(arrays, input_format=InputFormat("c", container, call_variants))
    assert call_through_transport(solve, problem).mutated_arrays == mutated


def test_the_members_of_a_batch_share_one_call():
    shapes = []

    def solve(A, b):
        shapes.append(A.shape)
        return {"x": list(map(solve_correctly, A, b, strict=True)), "rank": np.arange(len(A))}

    first, second = TALL, TALL.replace_arrays(b=2 * b)
    members = (
        replace(first, batch=Batch((second.arrays,), 0)),
        replace(second, batch=Batch((first.arrays,), 1)),
    )
    with open_solver(solve, batched=True) as session:
        for index, member in enumerate(members):
            result = session.call(member)
            assert result.x.tolist() == solve_correctly(*member).tolist()
            assert result.auxiliary_outputs["rank"] == index
        assert shapes.count((2, 3, 2)) == 1
        session.call(members[1])
        assert shapes.count((2, 3, 2)) == 2


def test_an_uninitialised_result_is_wrong_in_every_call():
    no_rows = Problem.from_system(A[:0], b[:0])
    for _ in range(5):
        assert np.isnan(call_through_transport(lambda A, b: np.empty(2), no_rows).x).all()


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="FE_UPWARD")
def test_a_solver_keeps_its_rounding_mode_to_itself():
    libm, upward, modes = ctypes.CDLL(ctypes.util.find_library("m")), 0x800, []

    def solve(A, b):
        modes.append(libm.fegetround())
        libm.fesetround(upward)
        return solve_correctly(A, b)

    try:
        with use_default_float_modes(), open_solver(solve) as session:
            session.call(TALL)
            modes.append(libm.fegetround())
    finally:
        libm.fesetround(0)
    assert modes == [0, upward, 0]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs removable exit handlers")
@pytest.mark.parametrize(("statement", "status"), [("ctypes.CDLL(None).exit(0)", 1), ("pass", 0)])
def test_an_in_process_solver_cannot_exit_with_status_0(statement, status):
    code = f"""if True:
        import ctypes
        from lsqcheck.solvers.in_process import fail_on_native_exit
        with fail_on_native_exit():
            {statement}
    """
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, "called exit()" in process.stderr) == (status, bool(status))
