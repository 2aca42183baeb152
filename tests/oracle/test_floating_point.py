"""Flush-to-zero and other rounding modes, as a library built with -ffast-math leaves them."""

import ctypes
import platform
import sys
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pytest

from lsqcheck_oracle import default_floating_point, solve
from lsqcheck_oracle.arithmetic import floating_point
from tests.oracle.matrices import build_matrix

x86_linux_only = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets bits of the MXCSR"
)
MODES = {
    "ftz": 0x8000,
    "daz": 0x40,
    "fast-math": 0x8040,
    "down": 0x2000,
    "up": 0x4000,
    "to-zero": 0x6000,
}


@contextmanager
def set_mxcsr_bits(bits):
    libm, state = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    changed = (ctypes.c_uint32 * 8)(*state[:7], state[7] | bits)
    libm.fesetenv(changed)
    try:
        yield
    finally:
        libm.fesetenv(state)


def compute_results(A, b, **form):
    solution = solve(A, b, **form)
    floats = solution.to_numpy()
    norms = [*solution.lengths(), *solution.error(floats), *solution.misfit(floats)[:4]]
    return (
        solution.rank,
        solution.x.tolist(),
        floats.tobytes(),
        solution.condition_number,
        [v.man_exp() for v in norms],
    )


@x86_linux_only
@pytest.mark.parametrize("name", MODES)
def test_results_do_not_depend_on_the_mode(name):
    problems = [
        (np.diag([1, 1e-310]), [1, 1e-310], {}),
        ([[1e-300]], [1e-300], {}),
        ([[3e10]], [1e-300], {"weights": [5e-324], "nonnegative": True}),
        (build_matrix("subnormal_entry", 40, 20), np.arange(40) / 7, {}),
    ]
    expected = [compute_results(A, b, **form) for A, b, form in problems]
    with set_mxcsr_bits(MODES[name]):
        actual = [compute_results(A, b, **form) for A, b, form in problems]
        is_restored = not floating_point.is_default_environment()
    assert actual == expected
    assert actual[0][:2] == (2, [Fraction(1), Fraction(1)])
    assert is_restored


@x86_linux_only
def test_a_system_whose_modes_cannot_be_set_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "unknown")
    with set_mxcsr_bits(MODES["ftz"]), pytest.raises(FloatingPointError, match="flush-to-zero"):
        default_floating_point().__enter__()


@pytest.mark.windows
@pytest.mark.skipif(sys.platform != "win32", reason="uses the Windows C runtime")
def test_flush_to_zero_is_reset_and_restored_on_windows():
    controlfp, flush, denormal_mask = ctypes.CDLL("ucrtbase")._controlfp, 0x1000000, 0x3000000
    A, b = np.diag([1, 1e-310]), [1, 1e-310]
    controlfp(flush, denormal_mask)
    try:
        x = solve(A, b).x.tolist()
        is_restored = not floating_point.is_default_environment()
    finally:
        controlfp(0, denormal_mask)
    assert (x, is_restored) == ([1, 1], True)
