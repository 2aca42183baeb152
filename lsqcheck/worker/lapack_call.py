"""Calling a least-squares driver of any LAPACK build through ctypes.

A reproducer holds this whole module, so it imports only the standard library and NumPy.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import importlib
import math
import mmap
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

# The arguments of each complex routine. The real one has no RWORK.
SIGNATURES = {
    "gels": "TRANS M N NRHS A LDA B LDB WORK LWORK INFO",
    "gelst": "TRANS M N NRHS A LDA B LDB WORK LWORK INFO",
    "getsls": "TRANS M N NRHS A LDA B LDB WORK LWORK INFO",
    "gelsy": "M N NRHS A LDA B LDB JPVT RCOND RANK WORK LWORK RWORK INFO",
    "gelss": "M N NRHS A LDA B LDB S RCOND RANK WORK LWORK RWORK INFO",
    "gelsd": "M N NRHS A LDA B LDB S RCOND RANK WORK LWORK RWORK IWORK INFO",
    "gglse": "M N P A LDA B LDB C D X WORK LWORK INFO",
}
PRECISION_LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
LDA_PADDING, LDB_PADDING = 3, 5
MIN_GUARD_LENGTH = 64
# These bytes are huge as floats, and each differs from its neighbours.
GUARD_PATTERN = np.arange(0x60, 0x7F, dtype=np.uint8)


class BufferOverrunError(BufferError):
    """The routine wrote outside one of its arrays."""


def open_library(name: str) -> Any:
    """Load a shared library by its path or name, or the one that "numpy" or "scipy" uses."""
    extensions = {"numpy": "numpy.linalg._umath_linalg", "scipy": "scipy.linalg._flapack"}
    if name in extensions:
        path = Path(str(importlib.import_module(extensions[name]).__file__))
        if sys.platform == "win32":  # Elsewhere, symbols are also sought in its dependencies.
            path = next(path.parents[2].glob(f"{name}.libs/*openblas*.dll"), path)
        return ctypes.CDLL(str(path))
    if Path(name).is_file():
        return ctypes.CDLL(str(Path(name).absolute()))
    if Path(name).stem == name:
        name = ctypes.util.find_library(name) or ctypes.util.find_library(f"lib{name}") or name
    return ctypes.CDLL(name)


def find_routine(library: Any, name: str) -> Any:
    """Return the routine `name` under any of its conventional symbols, or None."""
    suffixes = ("$NEWLAPACK", "_", "_64_", "64_", "_64", "")
    symbols = [prefix + name + suffix for suffix in suffixes for prefix in ("", "scipy_")]
    routines = (getattr(library, symbol, None) for symbol in [*symbols, name.upper()])
    return next(filter(None, routines), None)


def call_driver(
    library: Any,
    driver: str,
    A: Any,
    b: Any,
    quirks: Sequence[str] = (),
    rcond: float | None = None,
    C: Any = None,
    d: Any = None,
) -> dict[str, Any]:
    """Query the driver's workspace, call it with the variations in `quirks`, and return x."""
    (m, n), real_dtype = A.shape, A.real.dtype
    letter = PRECISION_LETTERS[A.dtype.name]
    routine = find_routine(library, letter + driver)
    signature = SIGNATURES[driver].replace("RWORK", "") if letter in "sd" else SIGNATURES[driver]
    arguments = build_query_arguments(A, b, C, d, quirks)
    default_rcond = 5 * max(m, n) * np.finfo(real_dtype).eps
    arguments["RCOND"] = real_dtype.type(default_rcond if rcond is None else rcond)
    if "least-work" in quirks and driver == "getsls":
        arguments["LWORK"] = -2  # This driver reports its minimum, and documents no formula.
    query = call_fortran(routine, signature, arguments, "page-start" in quirks)
    # A routine with 32-bit integers clears only half of INFO.
    integer_dtype = np.int32 if query["INFO"].item() else np.int64

    lwork = int(query["WORK"].item().real)
    if lwork < 1:
        raise ValueError(f"{routine.__name__} answered a workspace query with LWORK = {lwork}")
    if driver != "getsls" and {"least-work", "less-work"} & set(quirks):
        min_lwork = max(get_min_lwork(library, letter, driver, arguments), 1)
        eighths = 0 if "least-work" in quirks else 1 + (m + n) % 7
        lwork = min_lwork + max(lwork - min_lwork, 0) * eighths // 8
    rwork_length = 2 * n if driver == "gelsy" else 5 * min(m, n)
    if driver == "gelsd":
        rwork_length = int(query["RWORK"].item()) if "RWORK" in query else 0
        arguments["IWORK"] = allocate_output(query["IWORK"].item(), integer_dtype, quirks)
    arguments["WORK"], arguments["LWORK"] = allocate_output(lwork, A.dtype, quirks), lwork
    arguments["RWORK"] = allocate_output(rwork_length, real_dtype, quirks)
    arguments["JPVT"] = np.zeros(n, integer_dtype)
    if "fixed-column" in quirks and A.any():  # Fixing any shorter column could hide the rank.
        magnitudes = np.hypot(A.real / 2, A.imag / 2)
        arguments["JPVT"][np.linalg.norm(magnitudes / magnitudes.max(), axis=0).argmax()] = 1
    outputs = call_fortran(routine, signature, arguments, "page-start" in quirks)
    if driver == "gelsy" and m == 0 and n > 0:
        raise NotImplementedError("xGELSY documents that B is not referenced when M = 0")
    return extract_result(outputs, driver, A, b)


def allocate_output(shape: Any, dtype: Any, quirks: Sequence[str]) -> Any:
    """Return an array that the routine must write before it reads."""
    garbage = -1 if np.dtype(dtype).kind == "i" else np.nan
    return np.full(shape, garbage if "garbage" in quirks else 0, dtype)


def build_query_arguments(A: Any, b: Any, C: Any, d: Any, quirks: Sequence[str]) -> dict[str, Any]:
    """Return the arguments of any driver, by LAPACK's names, for a workspace query."""
    (m, n), real_dtype = A.shape, A.real.dtype
    rhs = b if b.ndim == 2 else b[:, None]
    rhs_padding = allocate_output((max(n - m, 0), rhs.shape[1]), A.dtype, quirks)
    arguments = {"TRANS": b"N", "A": A, "B": np.vstack([rhs, rhs_padding]), "NRHS": rhs.shape[1]}
    if "transposed" in quirks:
        arguments.update(TRANS=b"T" if A.dtype == real_dtype else b"C", A=A.conj().T)
    if C is not None:
        arguments.update(P=len(C), B=C, C=b, D=d, X=allocate_output(n, A.dtype, quirks))
    arguments["M"], arguments["N"] = arguments["A"].shape
    arguments["LDA"] = max(len(arguments["A"]), 1) + (LDA_PADDING if "long-lda" in quirks else 0)
    arguments["LDB"] = max(len(arguments["B"]), 1) + (LDB_PADDING if "long-ldb" in quirks else 0)
    arguments["S"] = allocate_output(min(m, n), real_dtype, quirks)
    arguments["RANK"] = allocate_output(1, np.int64, quirks)
    arguments.update(JPVT=np.zeros(n, np.int64), INFO=-99, LWORK=-1)
    arguments.update(WORK=A.dtype.type(0), RWORK=real_dtype.type(0), IWORK=0)
    return arguments


def get_min_lwork(library: Any, letter: str, driver: str, arguments: dict[str, Any]) -> int:
    """Return the minimum LWORK that the driver documents for these `arguments`."""
    m, n, nrhs = (int(arguments[name]) for name in ("M", "N", "NRHS"))
    k, is_real = min(m, n), letter in "sd"
    if driver in ("gels", "gelst"):
        return k + max(k, nrhs)
    if driver == "gelsy":
        return k + (max(3 * n + 1, k + nrhs) if is_real else max(2 * k, n + 1, k + nrhs))
    if driver == "gelss":
        return 3 * k + max(2 * k, m, n, nrhs) if is_real else 2 * k + max(m, n, nrhs)
    if driver == "gglse":
        return m + n + int(arguments["P"])
    if not is_real:
        return 2 * k + k * nrhs
    smlsiz = query_smlsiz(library, letter)
    level_count = max(0, int(math.log2(max(k, 1) / (smlsiz + 1))) + 1)
    return k * (12 + 2 * smlsiz + 8 * level_count + nrhs) + (smlsiz + 1) ** 2


def query_smlsiz(library: Any, letter: str) -> int:
    """Return the size of xGELSD's smallest subproblems, from ILAENV or else the reference's 25."""
    ilaenv = find_routine(library, "ilaenv")
    if not ilaenv:
        return 25
    ispec, zero = (ctypes.byref(ctypes.c_int64(number)) for number in (9, 0))
    name, string_lengths = f"{letter.upper()}GELSD".encode(), map(ctypes.c_size_t, (6, 1))
    return int(ilaenv(ispec, name, b" ", zero, zero, zero, zero, *string_lengths))


def extract_result(outputs: dict[str, Any], driver: str, A: Any, b: Any) -> dict[str, Any]:
    """Return x, and the auxiliary outputs that the driver documents."""
    m, n = A.shape
    p = outputs["P"].item() if driver == "gglse" else 0
    if driver == "gglse":
        x, residual = outputs["X"], outputs["C"][n - p :]
    else:
        x, residual = np.split(outputs["B"], [n])
    result = {"x": x.reshape(n, *b.shape[1:])}
    if "RANK" in outputs:
        result["rank"] = int(outputs["RANK"].view(np.int32)[0, 0])
    if "S" in outputs:
        result["singular_values"] = outputs["S"].ravel()
    if driver not in ("getsls", "gelsy") and result.get("rank", n) == n <= m + p:
        with np.errstate(all="ignore"):
            result["rss"] = (abs(residual.astype(complex)) ** 2).sum(axis=0)
    return result


def copy_after_guard_page(content: Any) -> Any:
    """Return a copy of the bytes `content`, such that reading just before it crashes."""
    memory = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE + len(content)), np.uint8)
    memory[mmap.PAGESIZE :] = content
    guard_page = ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        page_noaccess, old_protection = 1, ctypes.byref(ctypes.c_ulong())
        ctypes.windll.kernel32.VirtualProtect(*guard_page, page_noaccess, old_protection)
    else:
        prot_none = 0
        ctypes.CDLL(None).mprotect(*guard_page, prot_none)
    return memory[mmap.PAGESIZE :]


def call_fortran(
    routine: Any, signature: str, arguments: dict[str, Any], use_guard_page: bool
) -> dict[str, Any]:
    """Pass copies of `arguments`, each between guard bytes, and return them as the call left them.

    An integer is passed in 64 bits, of which the first 32 serve a routine with shorter integers.
    """
    buffers, views, expected_views = {}, {}, {}
    for name in signature.split():
        value = np.asarray(arguments[name])
        row_count, column_count = (*value.shape, 1, 1)[:2]
        leading_dimension = arguments.get("LD" + name) or row_count
        guard_length = MIN_GUARD_LENGTH + leading_dimension
        start = 0 if use_guard_page and value.ndim else guard_length
        byte_count = (start + leading_dimension * column_count + guard_length) * value.itemsize
        expected = np.tile(GUARD_PATTERN, byte_count // len(GUARD_PATTERN) + 1)[:byte_count]
        buffers[name] = expected.copy() if start else copy_after_guard_page(expected), expected
        views[name], expected_views[name] = (
            buffer.view(value.dtype)[start:-guard_length]
            .reshape(column_count, leading_dimension)
            .T[:row_count]
            for buffer in buffers[name]
        )
        views[name][...] = value.reshape(row_count, column_count)
    pointers = [ctypes.c_void_p(view.ctypes.data) for view in views.values()]
    string_lengths = [ctypes.c_size_t(1)] if "TRANS" in views else []
    routine(*pointers, *string_lengths)
    for name, (actual, expected) in buffers.items():
        expected_views[name][...] = views[name]
        if actual.tobytes() != expected.tobytes():
            raise BufferOverrunError(f"{routine.__name__} wrote outside {name}")
    outputs = {name: view.copy() for name, view in views.items()}
    info = int(outputs["INFO"].view(np.int32)[0, 0])
    if -len(views) < info < 0:
        name = list(views)[-info - 1]
        raise ValueError(f"{routine.__name__} returned INFO = {info}, for an illegal {name}")
    if info:
        raise ArithmeticError(f"{routine.__name__} returned INFO = {info}")
    return outputs
