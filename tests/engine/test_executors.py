"""No executor or number of jobs changes a report."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

import lsqcheck
from lsqcheck.engine import executors
from lsqcheck.engine.collector import Collector
from lsqcheck_properties.model.contract import Contract
from tests.helpers import SMALL_OPTIONS, solve_correctly, write_solver_file

pytestmark = pytest.mark.usefixtures("working_directory", "no_triage")


def check_untimed(solver, **keywords):
    """Return the report of a small run, with its duration set to zero."""
    report = lsqcheck.check(solver, **SMALL_OPTIONS | keywords)
    return msgspec.structs.replace(report, seconds=0)


def create_faulty_lambda():
    return lambda A, b: solve_correctly(A, b) * (2 if len(A) == 3 else 1)


@pytest.mark.slow
def test_jobs_and_threads_do_not_change_the_report():
    solver = write_solver_file("""
        if is_wide(A): return 2 * solve_correctly(A, b)
        if len(A) == 4: time.sleep(60)
    """)
    keywords = {"cases": 120, "call_timeout": 0.2}
    expected = check_untimed(solver, jobs=1, **keywords)
    assert {finding.symptom for finding in expected.findings} == {"wrong", "hangs"}
    assert expected.not_run
    assert check_untimed(solver, jobs=2, **keywords) == expected
    with ThreadPoolExecutor(3) as threads:
        assert check_untimed(solver, executor=threads, **keywords) == expected


@pytest.mark.slow
def test_dask_cluster_gives_the_same_report():
    distributed = pytest.importorskip("distributed")
    solvers = [create_faulty_lambda(), write_solver_file("return solve_correctly(A, b) + 1")]
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        cluster.get_client() as client,
    ):
        reports = [check_untimed(solver, executor=client.get_executor()) for solver in solvers]
    assert all(report.findings for report in reports)
    assert reports == list(map(check_untimed, solvers))


@pytest.mark.parametrize(
    ("contract_fields", "case_count", "gigabytes", "expected"),
    [
        ({}, 999, 64, 1),
        ({}, 1000, 64, 16),
        ({"min_cols": 1000}, 100, 64, 16),
        ({"min_cols": 3000}, 100, 24, 3),
        ({"min_cols": 3000}, 100, 2, 1),
    ],
)
def test_default_job_count_follows_the_work_and_the_memory(
    contract_fields, case_count, gigabytes, expected, monkeypatch
):
    monkeypatch.setattr("loky.cpu_count", lambda: 16)
    monkeypatch.setattr(executors, "get_available_memory", lambda: gigabytes * 10**9)
    assert executors.get_default_job_count(Contract(**contract_fields), case_count) == expected


def test_lambda_can_run_on_several_cores():
    solver = create_faulty_lambda()
    assert check_untimed(solver, jobs=2) == check_untimed(solver)


def test_function_is_called_in_this_process():
    shapes = []
    report = lsqcheck.check(lambda A, b: shapes.append(A.shape) or solve_correctly(A, b), cases=30)
    assert len(shapes) == report.cases + 1
    assert pickle.loads(pickle.dumps(report)) == report


def test_memory_does_not_grow_with_the_cases(monkeypatch):
    sizes, live_counts = [], []
    live_parts, merge = weakref.WeakValueDictionary(), Collector.merge

    def merge_and_measure(total, part):
        merge(total, part)
        live_parts[len(sizes)] = part
        sizes.append(len(pickle.dumps(total)))
        live_counts.append(len(live_parts))

    monkeypatch.setattr(Collector, "merge", merge_and_measure)
    monkeypatch.setattr("lsqcheck_properties.diagnosis.failures._MAX_STORED_FAILURES", 50)
    options = {"cases": 600, "max_rows": 1, "max_cols": 1, "skip": "extreme-scales"}
    lsqcheck.check(lambda A, b: solve_correctly(A, b) + 1, **options)
    assert sizes[-1] < 1.5 * sizes[len(sizes) // 2]
    assert max(live_counts) <= 2
