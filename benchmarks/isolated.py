"""Running a reproducer as a library's maintainer would, without lsqcheck."""

import subprocess
import sys
import tempfile
from pathlib import Path

BLOCKED_MODULES = [
    "lsqcheck",
    "lsqcheck_oracle",
    "lsqcheck_properties",
    "lsqcheck_reports",
    "flint",
]
TIMEOUT_SECONDS = 300
# The file name and the shell command for a program in each language.
PROGRAM_COMMANDS = {
    "c": ("reproducer.c", "cc reproducer.c $(pkg-config --cflags --libs gsl) && ./a.out"),
    "cpp": ("reproducer.cpp", "c++ $(pkg-config --cflags eigen3) reproducer.cpp && ./a.out"),
    "r": ("reproducer.R", "Rscript --vanilla reproducer.R"),
    "javascript": ("reproducer.mjs", "node reproducer.mjs"),
}


def run_without_lsqcheck(script, python=None):
    """Run a Python script from another directory, in a process that cannot import lsqcheck."""
    path = Path(script).resolve()
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({BLOCKED_MODULES})); "
        "runpy.run_path(sys.argv[1])"
    )
    return _run_command([python or sys.executable, "-I", "-c", code, str(path)], path.anchor)


def run_program(text, language, parent_directory=None):
    """Compile and run a reproducer in C, C++, R or JavaScript, in a temporary directory.

    Node.js finds its packages if `parent_directory` holds them.
    """
    file_name, command = PROGRAM_COMMANDS[language]
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        Path(directory, file_name).write_text(text, encoding="utf-8")
        return _run_command(["sh", "-c", command], directory)


def _run_command(command, directory):
    return subprocess.run(
        command, cwd=directory, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
