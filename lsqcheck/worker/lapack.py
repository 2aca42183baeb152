"""The solver `lapack:LIBRARY:DRIVER`: what each driver documents, and how it is loaded."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .lapack_call import (
    LDA_PADDING,
    LDB_PADDING,
    PRECISION_LETTERS,
    SIGNATURES,
    call_driver,
    find_routine,
    open_library,
)

PREFIX = "lapack:"
# The legal ways to vary a call, with their descriptions.
CALL_VARIANTS = {
    "transposed": "TRANS = 'T' (or 'C')",
    "long-lda": f"LDA {LDA_PADDING} above its minimum",
    "long-ldb": f"LDB {LDB_PADDING} above its minimum",
    "least-work": "the documented minimum LWORK",
    "less-work": "an LWORK between the minimum and the optimum",
    "garbage": "NaN in the outputs and the workspace on entry",
    "page-start": "each array just after an unreadable page",
    "fixed-column": "the column of largest norm fixed through JPVT",
}


class LibraryNotFoundError(Exception):
    """There is no such library or routine. The message is written for the user."""


class Driver(NamedTuple):
    """`contract` has a driver's contract keywords, which rest on its `documented_behavior`."""

    contract: dict[str, Any]
    documented_behavior: str


_ANY_INPUT = {"empty": True, "full_range": True}
_ANY_RANK = {**_ANY_INPUT, "min_norm": True, "multi_rhs": True}
_FULL_RANK_DRIVER = Driver(
    {**_ANY_RANK, "full_rank": True},
    "For a matrix of full rank, it returns the least-squares or minimum-norm solution. M, N and "
    "NRHS may be 0, and any LWORK from the stated minimum up is sufficient.",
)
_SVD_DRIVER = Driver(
    _ANY_RANK,
    "For a matrix of any rank, B holds the minimum-norm least-squares solution on exit. M, N and "
    "NRHS may be 0, and any LWORK from the stated minimum up is sufficient.",
)
DRIVERS = {
    "gels": _FULL_RANK_DRIVER,
    "gelst": _FULL_RANK_DRIVER,
    "getsls": _FULL_RANK_DRIVER,
    "gelsy": Driver(
        _ANY_RANK,
        "For a matrix of any rank, B holds the minimum-norm least-squares solution on exit, "
        "unless M or N is 0. The rank comes from a condition estimate of the pivoted QR factor.",
    ),
    "gelss": _SVD_DRIVER,
    "gelsd": _SVD_DRIVER,
    "gglse": Driver(
        {**_ANY_INPUT, "equality": True},
        "It returns the unique solution if the constraints have full row rank, and the matrix "
        "stacked on them has full column rank. No limit is stated for the size of the entries.",
    ),
}


def parse_target(target: str) -> tuple[str, str]:
    """Return (library, driver) of `lapack:LIBRARY:DRIVER`, or raise ValueError."""
    library, _, driver = target[len(PREFIX) :].rpartition(":")
    if library and driver in DRIVERS:
        return library, driver
    if library and driver[1:].lower() in DRIVERS:
        raise ValueError(f"name the driver {driver[1:].lower()}, and its precision with --dtype")
    raise ValueError(
        f"cannot read {target!r}: give lapack:LIBRARY:DRIVER, with a library's path or name, "
        f"and one of {', '.join(DRIVERS)}"
    )


def get_call_variants(driver: str) -> list[str]:
    """Return the names of the call variants that apply to `driver`."""
    applies = {
        "transposed": "TRANS" in SIGNATURES[driver],
        "fixed-column": "JPVT" in SIGNATURES[driver],
        "less-work": driver != "getsls",
    }
    return [name for name in CALL_VARIANTS if applies.get(name, True)]


def describe_call(driver: str, dtype: str, call_variants: Sequence[str]) -> str:
    """Return the routine's name and variants, as in "DGELS with LDA 3 above its minimum"."""
    routine = (PRECISION_LETTERS[dtype] + driver).upper()
    descriptions = [
        CALL_VARIANTS[name]
        for name in call_variants
        if name in CALL_VARIANTS and (name != "less-work" or "least-work" not in call_variants)
    ]
    return f"{routine} with {'; '.join(descriptions)}" if descriptions else routine


def load_driver(
    target: str, dtypes: Sequence[str] = ("float64",)
) -> tuple[Callable[..., Any], dict[str, str]]:
    """Return the solver function of `target`, and the versions of its library."""
    library_name, driver = parse_target(target)
    if sys.byteorder != "little":
        raise LibraryNotFoundError("detecting LAPACK's integer width needs a little-endian machine")
    try:
        library = open_library(library_name)
    except (OSError, ImportError) as error:
        raise LibraryNotFoundError(f"cannot open the library {library_name}: {error}") from None
    for dtype in dtypes:
        routine = PRECISION_LETTERS[dtype] + driver
        if not find_routine(library, routine):
            raise LibraryNotFoundError(
                f"{library_name} has no {routine}_, nor that name with another prefix or suffix"
            )
    return functools.partial(call_driver, library, driver), _describe_library(library)


def _describe_library(library: Any) -> dict[str, str]:
    """Return LAPACK's version and integer width, and the build options of an OpenBLAS."""
    environment = {"library": "LAPACK"}
    ilaver = find_routine(library, "ilaver")
    if ilaver:
        numbers = [ctypes.c_int64(-1) for _ in range(3)]
        ilaver(*map(ctypes.byref, numbers))
        version = ".".join(str(number.value & 0xFFFFFFFF) for number in numbers)
        bit_count = 32 if numbers[0].value < 0 else 64
        environment["library"] = f"LAPACK {version} ({bit_count}-bit integers)"
    get_config = find_routine(library, "openblas_get_config")
    if get_config:
        get_config.restype = ctypes.c_char_p
        environment["blas"] = " ".join(get_config().decode().split())
    return environment
