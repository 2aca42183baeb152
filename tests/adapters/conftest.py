"""These tests need the real compilers and libraries. A missing one is a failure, not a skip."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy_examples(directory):
    ignore = shutil.ignore_patterns("build", "node_modules", "lsqcheck-out")
    return shutil.copytree(EXAMPLES, directory / "examples", ignore=ignore)


@pytest.fixture(scope="session")
def run_command():
    """A function that runs a command with this lsqcheck on the path, and returns its output."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])

    def run_command(command, cwd, stdin="", statuses=(0,)):
        process = subprocess.run(
            command,
            cwd=cwd,
            env={**os.environ, "PATH": path},
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert process.returncode in statuses, process.stdout[-3000:] + process.stderr[-3000:]
        return process.stdout

    return run_command


@pytest.fixture(scope="session")
def built_directory(run_command, tmp_path_factory):
    """A copy of examples/, after `make`."""
    directory = copy_examples(tmp_path_factory.mktemp("adapters"))
    run_command(["make", "CXXFLAGS=-O0"], directory)  # Optimising Eigen takes longer than it saves.
    return directory


@pytest.fixture
def unbuilt_directory(tmp_path):
    """A directory that holds only an unbuilt copy of examples/."""
    copy_examples(tmp_path)
    return tmp_path
