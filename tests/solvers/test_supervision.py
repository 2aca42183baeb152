"""Whatever a solver does to its process, the session goes on and no process is left behind."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from lsqcheck.engine.campaign import CampaignSettings, run_campaign
from lsqcheck.errors import UsageError
from lsqcheck.solvers import resources, solver_process
from tests.helpers import get_finding_keys, read_saved_report, solve_correctly, write_solver_file
from tests.solvers.helpers import (
    FEW_CASES,
    RECORD_PID,
    TALL,
    WIDE,
    build_solver,
    find_surviving_processes,
    open_solver,
)

pytestmark = pytest.mark.usefixtures("working_directory")

IS_WINDOWS = sys.platform == "win32"
# ctypes would turn an access violation on Windows into an OSError.
# On Windows, ctypes would turn the access violation into an OSError.
SEGFAULT = (
    "import faulthandler as handler; handler._raise_exception(handler._EXCEPTION_ACCESS_VIOLATION)"
    if IS_WINDOWS
    else "import ctypes; ctypes.string_at(0)"
)
START_DESCENDANT = (
    "import subprocess; command = [sys.executable, '-c', 'import time; time.sleep(600)']; "
    "print(subprocess.Popen(command).pid, file=open('pids', 'a'), flush=True)"
)


def call_on_wide_problem(statement, **keywords):
    """Return the result of a solver that runs `statement`, and check that it then recovers."""
    solver = write_solver_file(f"if is_wide(A):\n    {statement}", top=RECORD_PID)
    with open_solver(solver, **keywords) as session:
        result = session.call(WIDE)
        assert session.call(TALL).x == pytest.approx(solve_correctly(*TALL))
    assert not find_surviving_processes()
    return result


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("sys.exit(0)", "called sys.exit(0)"),
        ("os._exit(0)", "exited with status 0"),
        ("print('fatal error: x\\nbye', flush=True); os._exit(3)", "3; it printed: fatal error: x"),
        pytest.param(
            SEGFAULT, "0xC0000005" if IS_WINDOWS else "signal 11", marks=pytest.mark.windows
        ),
        pytest.param(
            f"{START_DESCENDANT}; os._exit(4)", "with status 4", marks=pytest.mark.windows
        ),
    ],
    ids=["sys.exit", "os._exit", "last output", "segfault", "descendant"],
)
def test_a_crash_is_reported_and_the_solver_is_restarted(statement, message):
    result = call_on_wide_problem(statement)
    assert result.call_error == "crashes"
    assert message in result.message


@pytest.mark.skipif(IS_WINDOWS, reason="needs fork")
def test_a_crash_is_detected_while_a_descendant_holds_the_pipes():
    result = call_on_wide_problem("os._exit(5) if os.fork() else time.sleep(600)")
    assert (result.call_error, result.error_type) == ("crashes", "status 5")


@pytest.mark.parametrize("statement", ["time.sleep(600)", "while True: pass"])
def test_a_blocked_or_spinning_solver_hangs(statement):
    result = call_on_wide_problem(statement, call_timeout=0.2)
    assert (result.call_error, result.timeout_seconds) == ("hangs", 0.2)
    assert result.message == "no answer within 0.2 s"


def test_exceeding_the_memory_limit_is_a_crash(monkeypatch):
    monkeypatch.setattr(resources, "_MAX_MEMORY_BYTES", 2**28)
    result = call_on_wide_problem("array = np.ones(2**25); time.sleep(600)")
    assert (result.call_error, result.error_type) == ("crashes", "memory")


def test_endless_output_is_a_hang(monkeypatch):
    monkeypatch.setattr(solver_process, "_MAX_OUTPUT_BYTES", 2**21)
    result = call_on_wide_problem("while True: os.write(1, b'x' * 65536)")
    assert result.call_error == "hangs"
    assert result.message.startswith("printed over 2 MB without answering")


@pytest.mark.windows
def test_a_solver_may_print_and_read(capfd):
    body = "print('lsqcheck-worker ✓', end=''); os.write(1, b'\\xff' * 99999); sys.stdin.read()"
    with open_solver(write_solver_file(body, top="print('hello')")) as session:
        assert session.call(TALL).x == pytest.approx(solve_correctly(*TALL))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        ("nosuchmodule:f", "No module named 'nosuchmodule'"),
        ("numpy.linalg:nope", "has no 'nope'"),
        ("numpy:pi", "not a function"),
        ("missing.py:f", "there is no file missing.py"),
        ("numpy.linalg:det", "cannot call numpy.linalg:det"),
        pytest.param("cmd:./nothing", "cannot start ./nothing", marks=pytest.mark.windows),
        ("broken.py:f", "SyntaxError"),
        ("exits.py:f", "exited with status 7"),
    ],
)
def test_a_solver_that_cannot_start_is_a_one_line_error(solver, message):
    Path("broken.py").write_text("def f(:")
    Path("exits.py").write_text("import os; os._exit(7)")
    with open_solver(solver) as session, pytest.raises(UsageError, match=message) as raised:
        session.start()
    assert "\n" not in str(raised.value)


@pytest.mark.slow
@pytest.mark.windows
@pytest.mark.parametrize(
    ("statement", "symptom", "message"),
    [
        ("os._exit(3)", "crashes", "exited with status 3"),
        ("time.sleep(600)", "hangs", "no answer within 0.3 s"),
        ("array = np.ones(2**25); time.sleep(600)", "crashes", "GB of memory"),
    ],
    ids=["crash", "hang", "memory"],
)
def test_a_terminated_call_is_a_finding(monkeypatch, statement, symptom, message):
    monkeypatch.setattr(resources, "_MAX_MEMORY_BYTES", 2**28)
    body = f"if A.size == 1:\n    {statement}"
    text = write_solver_file(body, top=RECORD_PID)
    call_timeout = 0.3 if symptom == "hangs" else None
    solver = build_solver(text, call_timeout=call_timeout, max_rows=2, max_cols=1)
    settings = CampaignSettings(cases=4, jobs=1, database=False, triage_seconds=0)
    (report,) = run_campaign([solver], settings)
    assert {finding.symptom for finding in report.findings} == {symptom}
    assert message in report.findings[0].example.message
    assert not find_surviving_processes()


@pytest.mark.slow
def test_a_solver_that_stops_working_loses_no_finding(cli):
    body = """
        calls.append(1)
        if len(calls) == 20: open('broken', 'w').close()
        if os.path.exists('broken'): os._exit(1)
        return 2 * solve_correctly(A, b)
    """
    solver = write_solver_file(body, top="calls = []; open('starts', 'a').write('.')")
    assert cli("run", solver, *FEW_CASES, "--max-time", 20).exit_code == 1
    assert {symptom for symptom, _ in get_finding_keys(read_saved_report())} == {"wrong", "crashes"}
    assert len(Path("starts").read_text()) < 150


def start_hanging_run(**popen_keywords):
    """Start a run in two jobs, and return its process once the solver hangs with a descendant."""
    body = f"""
        calls.append(1)
        if len(calls) == 200:
            {START_DESCENDANT}
            open('hanging', 'w').close()
            time.sleep(600)
        if is_wide(A): return 2 * solve_correctly(A, b)
    """
    solver = write_solver_file(body, top=f"calls = []\n{RECORD_PID}")
    flags = "--jobs", "2", "--call-timeout", "99", "--max-rows", "8", "--max-cols", "8"
    command = [sys.executable, "-m", "lsqcheck", "run", solver, *flags]
    run = subprocess.Popen(command, stdout=subprocess.DEVNULL, **popen_keywords)
    while not Path("hanging").exists():
        assert run.poll() is None
        time.sleep(0.05)
    with open("pids", "a") as pids:
        print(*(child.pid for child in psutil.Process(run.pid).children(recursive=True)), file=pids)
    return run


@pytest.mark.slow
@pytest.mark.windows
def test_killing_a_run_leaves_no_process():
    with start_hanging_run() as run:
        run.kill()
    assert not find_surviving_processes()


@pytest.mark.slow
@pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=repr)
def test_an_interrupted_run_reports_its_findings_and_leaves_no_process(signal_number):
    # A background job inherits an ignored SIGINT, and the run would then never end.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start_hanging_run(start_new_session=True, preexec_fn=restore_sigint) as run:
        send_signal = os.killpg if signal_number == signal.SIGINT else os.kill
        send_signal(run.pid, signal_number)
    assert not find_surviving_processes()
    assert (run.returncode, read_saved_report()["stopped"]) == (130, "interrupted")
    assert "wrong" in {symptom for symptom, _ in get_finding_keys(read_saved_report())}


@pytest.mark.windows
def test_ctrl_c_interrupts_the_wait_for_a_hanging_solver():
    solver = write_solver_file("if is_wide(A): time.sleep(600)", top=RECORD_PID)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with open_solver(solver, call_timeout=600) as session:
        session.start()
        threading.Timer(0.5, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt):
            session.call(WIDE)
        signal.signal(signal.SIGINT, previous_handler)
        assert not find_surviving_processes()
