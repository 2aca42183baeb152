"""Each construction against the exact oracle and a dense SVD, at sizes where those are cheap."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

from lsqcheck_oracle import solve
from lsqcheck_properties.large.construction import LARGE_FAMILIES, Construction
from lsqcheck_properties.large.judge import judge_large_result
from lsqcheck_properties.large.problem import InexactConstructionError, LargeProblem
from lsqcheck_properties.large.source import get_check_source, get_construction_source
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_properties.model.contract import Contract

FORMS = [{}, {"ridge": 4.0}, {"intercept": True}, {"ridge": 1.0, "intercept": True}]


def make_construction(family, column_count=19, **fields):
    container = "dense" if LARGE_FAMILIES[family].is_dense else "csr"
    shape = (33 * column_count + 2, column_count)
    return Construction(
        family=family, shape=shape, container=container, **{"stiffness": 4} | fields
    )


def to_dense(A):
    return A.toarray() if scipy.sparse.issparse(A) else A


def build_standard_form(problem):
    construction, M = problem.construction, to_dense(problem.build_matrix()).astype(float)
    penalty = np.eye(M.shape[1]) * construction.ridge**0.5
    if construction.intercept:
        M, penalty = np.insert(M, 0, 1, axis=1), np.insert(penalty, 0, 0, axis=1)
    return np.vstack([M, penalty])


@pytest.mark.parametrize("family", LARGE_FAMILIES)
@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize(
    ("dtype", "residual", "column_count"),
    [("float64", "small", 19), ("float32", "large", 16), ("float64", "zero", 42)],
)
def test_the_solution_rank_and_bounds_are_true(family, form, dtype, residual, column_count):
    construction = make_construction(family, column_count, dtype=dtype, residual=residual, **form)
    problem = LargeProblem(construction)
    A = to_dense(problem.build_matrix())
    assert (A.shape, A.dtype, problem.b.dtype) == (construction.shape, dtype, dtype)
    exact = solve(A, problem.b, **form)
    assert exact.x.tolist() == list(map(Fraction, problem.x_exact))
    assert exact.intercept == construction.exact_intercept
    assert float(exact.lengths().residual) == pytest.approx(problem.residual_norm)
    assert (exact.rss == 0) == (residual == "zero" and "ridge" not in form)
    M = build_standard_form(problem)
    singular_values = np.linalg.svdvals(M)
    assert problem.rank == np.linalg.matrix_rank(M)
    low, high = problem.singular_value_bounds
    assert 1 - 1e-12 <= singular_values[problem.rank - 1] / low < 8
    assert 1 - 1e-12 <= high / singular_values[0] < 8
    assert problem.max_nonzero_count >= max((A != 0).sum(axis=0).max(), (A != 0).sum(axis=1).max())
    z = np.cos(np.arange(M.shape[1]))
    norms = problem.compute_image_norms(z[-column_count:], z[0] if construction.intercept else 0)
    assert norms == pytest.approx((np.linalg.norm(M @ z), np.linalg.norm(M.T @ (M @ z))))


def test_a_problem_that_float32_would_round_is_refused():
    with pytest.raises(InexactConstructionError, match="cannot be held exactly"):
        LargeProblem(make_construction("hadamard", dtype="float32", stiffness=2**22))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"family": "normal"}, "family must be one of"),
        ({"container": "csr"}, "cannot have container 'csr'"),
        ({"shape": (63, 16)}, "64 rows for 16 columns"),
        ({"shape": (10**6, 10**4)}, "the limits are 500,000,000 entries"),
    ],
)
def test_an_invalid_construction_is_named(fields, message):
    with pytest.raises(ValueError, match=message):
        make_construction("hadamard").replace(**fields)


@pytest.mark.parametrize("family", ["grid-gradient", "deficient-hadamard"])
@pytest.mark.parametrize("form", [{}, {"intercept": True}], ids=str)
def test_a_null_vector_fails_only_the_minimum_norm(family, form):
    problem = LargeProblem(make_construction(family, **form))
    null_vector = problem.project_onto_null_space(np.arange(19.0) ** 2)
    intercept = np.array([problem.construction.exact_intercept - null_vector[0]]) if form else None
    result = SolverResult(x=problem.x_exact + null_vector, intercept=intercept)
    assert judge_large_result(problem, result, Contract()).status == "pass"
    verdict = judge_large_result(problem, result, Contract(min_norm=True))
    assert verdict.symptoms == ("not-shortest",)


@pytest.mark.parametrize(("entry", "symptom"), [(1e308, "wrong"), (np.nan, "non-finite")])
@pytest.mark.parametrize("family", ["smoother", "grid-gradient"])
def test_extreme_answers_fail(family, entry, symptom):
    result = SolverResult(x=np.resize([entry, -entry, entry], 19))
    verdict = judge_large_result(LargeProblem(make_construction(family)), result, Contract())
    assert verdict.symptoms == (symptom,)


@pytest.mark.parametrize("family", LARGE_FAMILIES)
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_reproducer_source_rebuilds_the_problem_and_each_defect(family, form):
    problem, namespace = LargeProblem(make_construction(family, **form)), {}
    exec(get_construction_source(problem.construction), namespace)
    assert np.array_equal(to_dense(namespace["A"]), to_dense(problem.build_matrix()))
    assert np.array_equal(namespace["b"], problem.b)
    x, intercept = problem.x_exact + np.cos(np.arange(19)) * 50, 40.0
    result = SolverResult(x=x, intercept=np.array([intercept]) if "intercept" in form else None)
    checks = judge_large_result(problem, result, Contract(min_norm=True)).checks
    for name in checks.keys() - {"behaviour"}:
        namespace |= {"x": x, "intercept": intercept}
        exec(get_check_source(problem.construction, name, 1e9), namespace)
        assert namespace["error"] == pytest.approx(checks[name].defect, rel=1e-6)
