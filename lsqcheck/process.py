"""Settings and portable helpers for the processes that lsqcheck starts."""

import gc
import os
import shlex
import sys
import threading
import time
from contextlib import suppress

# One BLAS thread per process: the jobs already use every core, and results become reproducible.
SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# By default, the first process to load JAX or TensorFlow allocates most of a GPU's memory.
_JAX_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_TENSORFLOW_VARIABLES = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
# These stop glibc from returning a large array's memory to the system after each problem.
MALLOC_VARIABLES = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
_GC_THRESHOLD = 20_000
_POLL_INTERVAL_SECONDS = 0.25


def get_worker_variables() -> dict[str, str]:
    """Return the environment variables that let workers share a machine.

    A group of variables is omitted if the user has set any of them.
    """
    variables: dict[str, str] = {}
    for group in (SINGLE_THREAD_VARIABLES, _JAX_VARIABLES, _TENSORFLOW_VARIABLES):
        if not any(map(os.environ.get, group)):
            variables |= group
    return variables


def raise_gc_threshold() -> None:
    """Run the garbage collector less often: reference counting frees nearly all of our objects."""
    gc.set_threshold(_GC_THRESHOLD)


def exit_with_process(pid: int) -> None:
    """Start a thread that terminates this process when the process `pid` has ended."""
    import psutil  # The command line imports this module, and must start quickly.

    def wait_and_exit() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_INTERVAL_SECONDS)
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def split_command(command: str) -> list[str]:
    """Split `command` into arguments, as a POSIX shell does. Raises ValueError for an open quote.

    On Windows, a backslash is a path separator and not an escape.
    """
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)
