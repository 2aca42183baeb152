"""Problems and solvers that the tests of sessions share."""

import os
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil

from lsqcheck.solvers.session_pool import open_session
from lsqcheck.solvers.targets import parse_target
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem

TALL = Problem.from_system(np.array([[1.0, 0], [0, 2], [3, 4]]), np.array([1.0, 2, 3]))
WIDE = Problem.from_system(np.array([[1.0, 2]]), np.array([5.0]))
FEW_CASES = ("--cases", 24, "--max-rows", 4, "--max-cols", 4, "--jobs", 1)
RECORD_PID = "with open('pids', 'a') as pids: print(os.getpid(), file=pids)"


def build_solver(text, *, python=None, call_timeout=None, options=None, **keywords):
    """Return the solver that a SOLVER argument names, with `keywords` amending its contract."""
    target = parse_target(text)
    defaults = target.get_defaults(keywords)
    keywords = {**defaults.keywords, **keywords}
    options = keywords.pop("options", {}) | (options or {})
    return SolverUnderTest.from_target(
        target,
        Contract.from_keywords(keywords),
        name=text,
        defaults=defaults,
        directory=os.getcwd(),
        python=python,
        options=options,
        call_timeout=call_timeout,
    )


def open_solver(solver, **keywords):
    """Return a context manager for a session of a SOLVER argument or a function."""
    if isinstance(solver, str):
        return closing(open_session(build_solver(solver, **keywords)))
    options = keywords.pop("options", {})
    contract = Contract.from_keywords(keywords)
    return closing(open_session(SolverUnderTest.from_function(solver, contract, options)))


def find_surviving_processes():
    """Return the processes listed in the file "pids" that are still running a moment later."""
    processes = []
    for pid in Path("pids").read_text(encoding="ascii").split():
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    running = psutil.wait_procs(processes, timeout=10)[1]
    return [process for process in running if process.status() != psutil.STATUS_ZOMBIE]
