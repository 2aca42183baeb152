"""Properties of the judge that hold on every problem."""

import os

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import lsqcheck
from lsqcheck.strategies import problems
from lsqcheck_properties.outputs import OUTPUTS

FORM_SETS = [
    "",
    "weights",
    "ridge",
    "intercept",
    "nonnegative",
    "bounds",
    "equality",
    "polynomial",
    "fixed_effects",
    "frequency_weights",
    "clusters",
    "gls",
    "missing",
    "intercept weights ridge",
]
DTYPES = ("float64", "float32", "complex128", "complex64", "int64", "rational")
CASES_PER_FORM = int(os.environ.get("LSQCHECK_RANGE_CASES", 60))
REFUSAL_WORDS = (
    "float64's range",
    "all zero",
    "inconsistent",
    "complex problem",
    "error_covariance",
    "has no NaN",
)


def small_problems(forms="", **options):
    return problems(max_rows=6, max_cols=4, **dict.fromkeys(forms.split(), True), **options)


def solve_exactly(problem):
    """Return the correctly rounded solution, as a solver would."""
    exact = lsqcheck.solve(*problem, **problem.keywords)
    intercept = {"intercept": float(exact.intercept)} if problem.has_form("intercept") else {}
    return {"x": exact.to_numpy(), **intercept}


@pytest.mark.parametrize("forms", FORM_SETS)
@settings(max_examples=15)
@given(data=st.data(), accuracy=st.sampled_from(["stable", "forward", "squared"]))
def test_the_correctly_rounded_solution_never_fails(forms, data, accuracy):
    problem = data.draw(small_problems(forms))
    verdict = lsqcheck.judge(
        *problem, solve_exactly(problem), accuracy=accuracy, **problem.keywords
    )
    assert not verdict.failed


@settings(max_examples=40)
@given(small_problems(rank="full", conditioning="well"), st.integers(0, 3))
def test_an_error_of_one_per_cent_fails_on_a_well_conditioned_problem(problem, index):
    A, b = problem
    assume(b.any())
    x = solve_exactly(problem)["x"]
    x[index % len(x)] += 0.01 * max(abs(x).max(), abs(b).max() / abs(A).max())
    assert lsqcheck.judge(A, b, x, min_norm=True).failed


@settings(max_examples=40)
@given(small_problems(), st.floats(-1e-9, 1e-9), st.integers(-30, 30), st.integers(-30, 30))
def test_a_verdict_does_not_depend_on_the_units(problem, error, A_exponent, b_exponent):
    A, b = problem
    x = solve_exactly(problem)["x"] * (1 + error)
    scaled = np.ldexp(A, A_exponent), np.ldexp(b, b_exponent), np.ldexp(x, b_exponent - A_exponent)
    verdict, scaled_verdict = lsqcheck.judge(A, b, x), lsqcheck.judge(*scaled)
    assert scaled_verdict.status == verdict.status


@settings(max_examples=40)
@given(small_problems(), st.integers(-52, -20))
def test_a_weaker_contract_never_fails_what_a_stronger_one_passes(problem, error_exponent):
    x = solve_exactly(problem)["x"] * (1 + 2.0**error_exponent)
    if lsqcheck.judge(*problem, x).status == "pass":
        assert not lsqcheck.judge(*problem, x, accuracy="forward").failed
        assert not lsqcheck.judge(*problem, x, tolerance=1e-9).failed
    else:
        assert lsqcheck.judge(*problem, x, min_norm=True).status != "pass"


def generate_extreme_array(rng, shape, dtype):
    """Return entries of mixed signs whose exponents are near 0, or near the dtype's limits."""
    if dtype == "int64":
        return rng.integers(-3, 4, shape) * rng.choice([1, 1, 2**61])
    info = np.finfo(float if dtype == "rational" else dtype)
    exponents = [
        0,
        0,
        0,
        info.maxexp,
        info.maxexp // 2,
        info.minexp // 2,
        info.minexp,
        info.minexp - 20,
    ]
    exponent = rng.choice(exponents, (rng.choice(3) and shape[-1:]) or (), axis=0)
    real, imaginary = np.ldexp(rng.integers(-7, 8, (2, *shape)) / 8, exponent)
    return np.array(
        real + 1j * imaginary if dtype.startswith("complex") else real,
        info.dtype if dtype == "rational" else dtype,
    )


def generate_extreme_keywords(rng, forms, m, n, dtype):
    """Return the data of `forms`, with the same range as the problem's."""
    real_dtype = "float32" if dtype in ("float32", "complex64") else "float64"
    lower, upper = np.sort(generate_extreme_array(rng, (2, n), real_dtype), axis=0)
    positive = abs(generate_extreme_array(rng, (m,), real_dtype))
    data = {
        "weights": {"weights": positive},
        "ridge": {"ridge": abs(generate_extreme_array(rng, (), real_dtype))},
        "bounds": {"lower": lower, "upper": upper},
        "equality": {
            "C": generate_extreme_array(rng, (1, n), dtype),
            "d": generate_extreme_array(rng, (1,), dtype),
        },
        "polynomial": {"degree": n - 1},
        "fixed_effects": {"fixed_effects": rng.integers(2, size=m)},
        "frequency_weights": {"frequency_weights": True, "weights": np.ceil(positive)},
        "clusters": {"clusters": rng.integers(3, size=m)},
        "gls": {"error_covariance": np.diag(positive)},
    }
    return {
        key: value for form in forms.split() for key, value in data.get(form, {form: True}).items()
    }


def generate_extreme_result(rng, A, b, keywords, n, dtype):
    """Return an x that is exact or arbitrary, with arbitrary values of every output."""
    x = generate_extreme_array(rng, (n,), dtype)
    if rng.integers(2):
        x = lsqcheck.solve(A, b, **keywords).to_numpy()
    lengths = {"rows": len(b), "columns": n}
    outputs = {
        name: rng.random([lengths[axis] for axis in spec.axes or () if axis != "rhs"])
        for name, spec in OUTPUTS.items()
    }
    return {"x": x, **outputs, **({"intercept": 1.0} if "intercept" in keywords else {})}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("forms", FORM_SETS)
def test_judge_gives_a_verdict_or_a_named_refusal_across_the_full_range(forms):
    verdict_count = 0
    for seed in range(CASES_PER_FORM):
        rng, dtype = np.random.default_rng([seed, *forms.encode()]), DTYPES[seed % len(DTYPES)]
        m, n = rng.integers(1, [6, 4]).tolist()
        A = generate_extreme_array(rng, (m,) if "polynomial" in forms else (m, n), dtype)
        b = generate_extreme_array(rng, (m,), dtype)
        keywords = generate_extreme_keywords(rng, forms, m, n, dtype)
        contracts = [{}, {"accuracy": "squared"}, {"rcond": 1e-5}, {"min_digits": 3}]
        if not keywords.keys() & {"nonnegative", "lower", "C"}:
            contracts += [{"scale_invariant": True, "min_norm": True}] * 2
        contract = {"dtype": dtype} if dtype == "rational" else rng.choice(contracts)
        try:
            result = generate_extreme_result(rng, A, b, keywords, n, dtype)
            verdict = lsqcheck.judge(A, b, result, **keywords, **contract)
        except ValueError as error:
            assert any(word in str(error) for word in REFUSAL_WORDS), (seed, error)  # noqa: PT017
        else:
            assert not any(np.isnan(check[2:4]).any() for check in verdict.checks.values()), seed
            verdict_count += 1
    assert verdict_count > CASES_PER_FORM / 3


def test_a_complex_entry_whose_modulus_overflows_gets_a_verdict():
    A = np.diag([1.5e308 + 1.5e308j, 1])
    assert lsqcheck.judge(A, A.diagonal(), [1, 1], scale_invariant=True).status == "pass"
