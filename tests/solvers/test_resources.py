"""Measuring a solver's processes, with doubles that behave as psutil documents for macOS."""

from types import SimpleNamespace

import psutil
import pytest

from lsqcheck.process import SINGLE_THREAD_VARIABLES, get_worker_variables
from lsqcheck.solvers import resources
from tests.helpers import write_solver_file
from tests.solvers.helpers import TALL, WIDE, open_solver


class FakeProcess:
    """`unshared` is None where reading it is denied, as it is on macOS without root."""

    def __init__(self, resident, unshared=None):
        self._resident, self._unshared = resident, unshared

    def memory_info(self):
        return SimpleNamespace(rss=self._resident)

    def memory_full_info(self):
        if self._unshared is None:
            raise psutil.AccessDenied
        return SimpleNamespace(uss=self._unshared)


@pytest.fixture
def macos_psutil(monkeypatch, working_directory):
    """Makes psutil report every process as running, deny its full memory, and lack its maps."""

    def deny_access(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "status", lambda process: psutil.STATUS_RUNNING)
    monkeypatch.setattr(psutil.Process, "memory_full_info", deny_access)
    monkeypatch.delattr(psutil.Process, "memory_maps", raising=False)


@pytest.mark.parametrize(
    ("processes", "is_over_limit"),
    [
        ([FakeProcess(60, 10), FakeProcess(60, 10)], False),
        ([FakeProcess(60, 60), FakeProcess(60, 60)], True),
        ([FakeProcess(60), FakeProcess(60)], False),
        ([FakeProcess(10), FakeProcess(120)], True),
    ],
    ids=["shared", "unshared", "denied and perhaps shared", "denied"],
)
def test_shared_memory_counts_once(processes, is_over_limit):
    assert (resources.measure_memory(processes, limit=100) > 100) == is_over_limit


@pytest.mark.usefixtures("macos_psutil")
def test_a_blocked_solver_times_out_on_macos():
    with open_solver(
        write_solver_file("if is_wide(A): time.sleep(600)"), call_timeout=0.2
    ) as session:
        assert session.call(WIDE).call_error == "hangs"


@pytest.mark.usefixtures("macos_psutil")
def test_the_memory_limit_holds_on_macos(monkeypatch):
    monkeypatch.setattr(resources, "_MAX_MEMORY_BYTES", 2**27)
    solver = write_solver_file("if is_wide(A): array = np.ones(2**24); time.sleep(600)")
    with open_solver(solver) as session:
        assert session.call(WIDE).error_type == "memory"


@pytest.mark.parametrize("filename", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_container_lowers_the_memory_limit(tmp_path, monkeypatch, filename):
    (tmp_path / "memory").mkdir()
    (tmp_path / filename).write_text("900000000\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    assert resources.get_memory_limit() == 300_000_000


@pytest.mark.parametrize(("path", "max_jobs"), [("/dev/nvidia-uvm", 4), ("/lib/libm.so.6", None)])
def test_a_solver_that_uses_a_gpu_limits_the_jobs(monkeypatch, path, max_jobs):
    mappings = [SimpleNamespace(path=path)]
    monkeypatch.setattr(psutil.Process, "memory_maps", lambda process: mappings, raising=False)
    with open_solver("numpy") as session:
        session.call(TALL)
    assert session.max_jobs == max_jobs


def test_workers_keep_the_variables_that_the_user_has_set(monkeypatch):
    for name in (*SINGLE_THREAD_VARIABLES, "XLA_PYTHON_CLIENT_PREALLOCATE"):
        monkeypatch.delenv(name, raising=False)
    variables = get_worker_variables()
    assert variables["OPENBLAS_NUM_THREADS"] == "1"
    assert variables["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert not get_worker_variables().keys() & SINGLE_THREAD_VARIABLES.keys()
