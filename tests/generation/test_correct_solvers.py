"""The generated problems of each form and input format, against a correct solver."""

import pytest

import lsqcheck
from benchmarks.solvers import correct_forms

SPEC_BY_FORM = {spec.name.split("/")[0]: spec for spec in correct_forms.list_specimens()}


@pytest.mark.slow
@pytest.mark.parametrize("name", SPEC_BY_FORM)
def test_a_correct_solver_passes(name):
    spec = SPEC_BY_FORM[name]
    report = lsqcheck.check(spec.create_solver(), **spec.contract, cases=60, max_rows=9, max_cols=4)
    assert report.ok, report
    assert report.counts.passed >= 30
