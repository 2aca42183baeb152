"""The public Hypothesis strategies."""

import re
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import Phase, example, find, given, settings, target
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.errors import InvalidArgument

import lsqcheck
from lsqcheck.strategies import create_problem, matrices, problems
from lsqcheck_properties import strategies
from lsqcheck_properties.generation.search import find_minimal_example


def find_example(strategy, condition=lambda _: True, seed=0):
    return find_minimal_example(strategy, condition, str(seed), 1000)


def get_falsifying_source(strategy, condition):
    """Return the expression that Hypothesis prints for a value that meets `condition`."""

    @settings(phases=[Phase.generate])
    @given(strategy)
    def test(value):
        failures.append(value)
        assert not condition(value)

    failures = []
    with pytest.raises(AssertionError) as error:
        test()
    return re.search(r"value=(.*),\n", "\n".join(error.value.__notes__))[1], failures[-1]


@pytest.mark.parametrize(
    ("options", "holds"),
    [
        ({"rank": "deficient"}, lambda A, exact: exact.rank < min(A.shape)),
        ({"rank": "full", "shape": "wide"}, lambda A, exact: exact.rank == len(A) < A.shape[1]),
        ({"shape": "square", "min_cols": 3}, lambda A, exact: len(A) == A.shape[1] >= 3),
        ({"conditioning": "ill"}, lambda A, exact: exact.condition_number > 8000),
        ({"conditioning": "well"}, lambda A, exact: not exact.condition_number > 101),
        ({"rhs": "in-range", "shape": "tall"}, lambda A, exact: exact.rss == 0),
        ({"rhs": "out-of-range"}, lambda A, exact: exact.rss > 0),
        ({"min_rows": 2000, "max_cols": 3}, lambda A, exact: 2000 <= len(A) <= 4000),
        ({"dtype": "complex64"}, lambda A, exact: A.dtype == np.complex64),
        ({"families": ["hilbert"], "max_rows": 3}, lambda A, exact: len(A) <= 3),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
@settings(max_examples=20, suppress_health_check=[])
@given(data=st.data())
def test_options_hold(options, holds, data):
    A, b = data.draw(problems(**options))
    assert holds(A, lsqcheck.solve(A, b))


@pytest.mark.parametrize(
    ("rank", "conditioning", "rhs"),
    list(product(("full", "deficient"), ("well", "ill"), ("in-range", "out-of-range"))),
)
@settings(max_examples=15)
@given(data=st.data())
def test_combined_options_reject_no_example(rank, conditioning, rhs, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategies, "reject", lambda: pytest.fail("an example was rejected"))
        A, b = data.draw(problems(rank=rank, conditioning=conditioning, rhs=rhs))
    assert (lsqcheck.solve(A, b).rank == min(A.shape)) == (rank == "full")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {}),
        ({"min_rows": 2}, {"A": [[0], [0]], "b": [0, 0]}),
        ({"min_cols": 3}, {"A": [[0, 0, 0]]}),
        ({"max_rows": 1, "max_cols": 1}, {}),
        ({"shape": "tall"}, {}),
        ({"shape": "square"}, {}),
        ({"shape": "wide"}, {"A": [[0, 0]]}),
        ({"rank": "full"}, {"A": [[1]]}),
        ({"rank": "deficient"}, {}),
        ({"conditioning": "well"}, {}),
        ({"conditioning": "ill"}, {"A": [[1, 1], [0, 2**-14]], "b": [0, 0]}),
        ({"rhs": "in-range"}, {}),
        ({"rhs": "out-of-range"}, {"b": [1]}),
        ({"dtype": "float32"}, {}),
        ({"dtype": "complex128"}, {}),
        ({"dtype": "int64"}, {}),
        ({"dtype": "rational"}, {}),
        ({"families": ["hilbert"]}, {"A": [[1]]}),
        ({"extreme_scales": True}, {}),
        ({"intercept": True}, {"intercept": True}),
        ({"weights": True}, {"weights": [1]}),
        ({"ridge": True}, {"ridge": 0}),
        ({"nonnegative": True}, {"nonnegative": True}),
        ({"bounds": True}, {"lower": [-np.inf], "upper": [np.inf]}),
        ({"equality": True}, {"C": [[1]], "d": [1]}),
        ({"polynomial": True}, {"t": [0], "degree": 0}),
        ({"frequency_weights": True}, {"weights": [1], "frequency_weights": True}),
        ({"fixed_effects": True}, {"fixed_effects": [[0]]}),
        ({"covariance_type": "cluster"}, {"clusters": [0]}),
        ({"missing": True}, {"missing": True}),
        ({"gls": True}, {"error_covariance": [[1]]}),
        ({"warm_start": True}, {"x0": [0]}),
        ({"rolling": True}, {"window": 1}),
    ],
    ids=str,
)
def test_the_minimal_example_of_each_option(options, expected):
    problem = find_example(problems(**options))
    expected = {"b": [0], **expected} if "t" in expected else {"A": [[0]], "b": [0], **expected}
    assert {name: array.tolist() for name, array in problem.arrays.items()} == expected
    assert problem.dtype == options.get("dtype", "float64")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_random_example_takes_fewer_draws_than_the_minimal_one(size):
    """Hypothesis would report such an example, unshrunk, if its explain phase met one."""
    strategy = matrices(min_rows=size, max_rows=size, min_cols=size, max_cols=size)
    assert not find(strategy, lambda _: True).any()


@pytest.mark.parametrize("seed", range(5))
def test_entries_shrink_to_small_integers(seed):
    A, b = find_example(problems(min_rows=4), lambda problem: all(map(np.any, problem)), seed)
    assert A.shape == (4, 1)
    assert np.isin([A[:, 0], b], range(-9, 10)).all()


def test_an_entry_shrinks_to_the_boundary_of_the_failure():
    assert find_example(matrices(), lambda A: A.max() > 100).tolist() == [[101]]


@pytest.mark.parametrize(("dtype", "min_spread"), [("float64", 1e6), ("int64", 1.1)])
def test_ill_conditioned_examples_vary(dtype, min_spread):
    examples = []

    @settings(max_examples=30)
    @given(matrices(conditioning="ill", rank="full", dtype=dtype))
    def test(A):
        examples.append(A)

    test()
    kappas = [np.linalg.cond(A) for A in examples]
    assert max(kappas) > min_spread * min(kappas)
    assert len({A.tobytes() for A in examples}) > 20


def test_target_steers_the_entries():
    traces = []

    @settings(max_examples=300)
    @given(matrices(min_rows=3, min_cols=3, max_rows=3, max_cols=3, families=["integers"]))
    def test(A):
        traces.append(np.trace(A.clip(max=9)))
        target(traces[-1])

    test()
    assert max(traces) == 27


def test_the_example_database_replays_a_failure_first():
    shapes = []

    @settings(database=InMemoryExampleDatabase(), derandomize=False)
    @given(matrices())
    def test(A):
        shapes.append(A.shape)
        assert A.shape[1] < 3

    for _ in range(2):
        shapes.clear()
        with pytest.raises(AssertionError):
            test()
    assert shapes[0] == (1, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"families": ["orthogonal"], "bounds": True, "intercept": True},
        {"families": ["random"], "dtype": "complex64", "ridge": True},
        {"dtype": "rational", "bounds": True},
        {"polynomial": True},
        {"min_rows": 400, "min_cols": 3},
    ],
    ids=str,
)
def test_a_falsifying_problem_can_be_pasted_into_example(options):
    source, drawn = get_falsifying_source(
        problems(**options), lambda problem: (problem.b.real % 1).any()
    )
    seen = []

    @settings(phases=[Phase.explicit])
    @example(eval(source, {"lsqcheck": lsqcheck}))
    @given(problems(**options))
    def test(problem):
        seen.append(problem)

    test()
    assert [problem.signature for problem in seen] == [drawn.signature]
    assert all(np.array_equal(seen[0].arrays[name], drawn.arrays[name]) for name in drawn.arrays)


@pytest.mark.parametrize("dtype", ["float64", "float32", "rational"])
def test_a_falsifying_matrix_prints_in_full_precision(dtype):
    strategy = matrices(families=["orthogonal"], dtype=dtype)
    source, drawn = get_falsifying_source(strategy, lambda A: (A * 2**10 % 1).any())
    np.testing.assert_array_equal(
        eval(source, {"np": np, "Fraction": Fraction}), drawn, strict=True
    )


def test_create_problem_names_a_mismatched_array():
    with pytest.raises(ValueError, match="weights"):
        create_problem(A=[[1], [2]], b=[1, 2], weights=[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": "low"}, "rank='low'"),
        ({"min_rows": 5, "max_rows": 4}, "min_rows=5"),
        ({"min_cols": 0}, "min_cols=0"),
        ({"shape": "wide", "min_rows": 9, "max_cols": 4}, "shape='wide'"),
        ({"shape": "wide", "rank": "full", "rhs": "out-of-range"}, "rhs='out-of-range'"),
        ({"conditioning": "ill", "max_cols": 1}, "max_cols=1"),
        ({"families": ["nope"]}, "nope"),
        ({"dtype": "float16"}, "float16"),
        ({"wieghts": True}, "wieghts"),
    ],
)
def test_a_contradiction_names_the_argument(options, message):
    with pytest.raises(InvalidArgument, match=message):
        problems(**options)
