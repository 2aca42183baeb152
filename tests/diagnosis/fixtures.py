"""Experiments and failures built directly from a function, with no campaign."""

from functools import cache

import numpy as np

from lsqcheck.engine.plan import generate_run
from lsqcheck.solvers.in_process import InProcessSession
from lsqcheck.solvers.under_test import SolverUnderTest
from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.diagnosis.experiments import Experiments
from lsqcheck_properties.diagnosis.failures import FailureStore, collect_failures
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import CallSequence

# Well-conditioned, with a residual, and with a solution of mixed signs.
A = np.array([[3.0, 1, 0.5], [1, -4, 1], [0.3, 1, 5], [2, 2, -1], [1, 0.7, 1], [-1, 3, 2]])
b = np.array([1.0, 7, -2, 0.3, 4, -5])


def create_experiments(solver, **contract_keywords):
    contract = Contract.from_keywords(contract_keywords)
    session = InProcessSession(SolverUnderTest.from_function(solver, contract, {}))
    return Experiments(session.call, contract)


def create_problem(A=A, b=b, dtype="float64", input_format=None, **arrays):
    fields = {"input_format": input_format} if input_format else {}
    return build_problem({"A": A, "b": b, **arrays}, dtype, **fields)


def get_failure(experiments, problem):
    """Return the failure of the solver on `problem`, which must have exactly one symptom."""
    (failure,) = experiments.list_failures(experiments.measure_answer(problem))
    return failure


def create_ill_conditioned_matrix(kappa):
    U, _, Vt = np.linalg.svd(A, full_matrices=False)
    return U * [1, 0.5, 1 / kappa] @ Vt


def solve_normal_equations(A, b):
    return np.linalg.solve(A.T @ A, A.T @ b)


@cache
def generate_references(contract):
    return list(generate_run(contract.replace(max_rows=12, max_cols=6), 0, 200))


def collect_store(experiments):
    """Return the solver's failures on a small seeded run."""
    store = FailureStore()
    for reference in generate_references(experiments.contract):
        measurement = Measurement(reference, experiments.solve(reference.problem))
        sequence = CallSequence(reference.problem)
        for failure in collect_failures(sequence, measurement, experiments.contract):
            store.add(failure)
    return store
