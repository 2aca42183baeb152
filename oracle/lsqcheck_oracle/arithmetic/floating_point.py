"""The thread's floating-point environment, which any library in the process can change."""

import ctypes
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import wraps

# These are variables so that the compiler cannot fold the tests in `is_default_environment`.
_ONE, _QUARTER_ULP, _MIN_NORMAL = 1.0, 2.0**-54, sys.float_info.min
_MAX_FENV_BYTES = 256  # More than sizeof(fenv_t) on any system.
_ROUNDING_AND_DENORMAL_BITS = 0x03000300  # _MCW_RC | _MCW_DN. The default of each is 0.


def is_default_environment() -> bool:
    """Return True if this thread rounds to nearest and supports subnormal numbers."""
    rounds_to_nearest = _ONE + _QUARTER_ULP == _ONE != _ONE + 3 * _QUARTER_ULP
    return rounds_to_nearest and _MIN_NORMAL / 2 * 2 == _MIN_NORMAL


@contextmanager
def default_floating_point() -> Generator[None]:
    """Run the block in IEEE 754's default environment, then restore the thread's own.

    Loading a library that was built with -ffast-math is enough to enable flush-to-zero.
    Raises FloatingPointError if the environment has been changed and cannot be reset.
    """
    if is_default_environment():
        yield
        return
    with _reset_windows_environment() if sys.platform == "win32" else _reset_posix_environment():
        if not is_default_environment():
            raise FloatingPointError(
                "a library has enabled flush-to-zero or changed the rounding mode, and exact "
                "results need the defaults. Run lsqcheck in a process that has not loaded it."
            )
        yield


@contextmanager
def _reset_windows_environment() -> Generator[None]:
    """Reset rounding and subnormal handling with the C runtime's `_controlfp`, and restore them."""
    controlfp = ctypes.CDLL("ucrtbase")._controlfp
    saved = controlfp(0, 0)
    controlfp(0, _ROUNDING_AND_DENORMAL_BITS)
    try:
        yield
    finally:
        controlfp(saved, _ROUNDING_AND_DENORMAL_BITS)


@contextmanager
def _reset_posix_environment() -> Generator[None]:
    """Install <fenv.h>'s FE_DFL_ENV, and restore the previous environment on exit."""
    libm = ctypes.CDLL(None)
    saved = ctypes.create_string_buffer(_MAX_FENV_BYTES)
    libm.fegetenv(saved)
    # FE_DFL_ENV is the pointer -1 in glibc and musl, and a named object on macOS and FreeBSD.
    if sys.platform == "linux":
        libm.fesetenv(ctypes.c_void_p(-1))
    for symbol in ("_FE_DFL_ENV", "__fe_dfl_env"):
        if hasattr(libm, symbol):
            libm.fesetenv(getattr(libm, symbol))
    try:
        yield
    finally:
        libm.fesetenv(saved)


def with_default_floating_point[**Arguments, Value](
    function: Callable[Arguments, Value],
) -> Callable[Arguments, Value]:
    """Decorate `function` to run under `default_floating_point`, at negligible cost by default."""

    @wraps(function)
    def call_function(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        if is_default_environment():
            return function(*args, **kwargs)
        with default_floating_point():
            return function(*args, **kwargs)

    return call_function
