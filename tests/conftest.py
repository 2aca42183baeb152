import os

from lsqcheck.process import SINGLE_THREAD_VARIABLES

os.environ.update(SINGLE_THREAD_VARIABLES)

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from lsqcheck.cli import main

pytest_plugins = ["pytester"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(working_directory):
    """A function that runs the CLI in this process. Solvers still run in child processes."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))
