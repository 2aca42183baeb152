import shutil
import subprocess

import pytest
import scipy.linalg

from lsqcheck.worker.lapack_call import find_routine, open_library

# DGELS as SciPy's LAPACK has it, with statements of the test's own before and after the call.
_WRAPPER = """
#include <stdio.h>
#include <stdlib.h>
void {inner}();
void dgels_(char *trans, int *m, int *n, int *nrhs, double *a, int *lda, double *b, int *ldb,
            double *work, int *lwork, int *info, size_t length) {{
    if (*lwork != -1) {{ {before}; }}
    {inner}(trans, m, n, nrhs, a, lda, b, ldb, work, lwork, info, length);
    if (*lwork != -1) {{ {after}; }}
}}
"""


@pytest.fixture
def compile_library(working_directory):
    """A function that compiles C source into a shared library, and returns its path."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")

    def build(source, *link_flags):
        command = ["gcc", "-shared", "-fPIC", "-o", "libmock.so", *link_flags, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        return str(working_directory / "libmock.so")

    return build


@pytest.fixture
def build_faulty_gels(compile_library):
    """A function that returns the SOLVER for a DGELS with statements `before` and `after` it."""

    def build(before="", after=""):
        inner = find_routine(open_library("scipy"), "dgels").__name__
        source = _WRAPPER.format(inner=inner, before=before, after=after)
        library = compile_library(source, "-Wl,--no-as-needed", scipy.linalg._flapack.__file__)
        return f"lapack:{library}:gels"

    return build
