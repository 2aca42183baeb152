from fractions import Fraction

import numpy as np
import pytest

from lsqcheck_properties.checks.error_measures import ErrorMeasures
from lsqcheck_properties.forms import build_problem
from lsqcheck_properties.model import spectrum as spectrum_module
from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.spectrum import Spectrum, compute_column_exponents


def create_reference(A, b=None, dtype=float):
    A = np.array(A, dtype=dtype)
    return ReferenceSolution(
        Problem.from_system(A, np.array(np.ones(len(A)) if b is None else b, dtype=dtype))
    )


@pytest.mark.parametrize(
    ("A", "contract", "is_covered"),
    [
        ([[1, 2]], {}, True),
        ([[1, 2]], {"tall": True}, False),
        ([[1, 2]], {"max_cols": 1}, False),
        ([[1]], {"tall": True}, True),
        ([[1]], {"overdetermined": True}, False),
        ([[1], [2]], {"overdetermined": True}, True),
        ([[1, 0], [0, 0.01]], {"max_condition": 101}, True),
        ([[1, 0], [0, 0.01]], {"max_condition": 99}, False),
        ([[1, 0], [0, 0.01]], {"max_condition": 2, "scale_invariant": True}, True),
        ([[1, 0], [0, 0]], {"max_condition": 1}, True),
        ([[1, 2]], {"dtype": ("float32",)}, False),
        ([[1, 2]], {"full_rank": True}, True),
        ([[1, 2], [1, 3]], {"ones_column": True}, True),
        ([[1, 1], [2, 1]], {"ones_column": True}, False),
        ([[2.0**17]], {}, True),
        ([[2.0**17]], {"skip": ("extreme-scales",)}, False),
        ([[2.0**-17, 0]], {"skip": ("extreme-scales",)}, False),
        ([[2.0**16, 2.0**-30]], {"skip": ("extreme-scales", "layouts")}, True),
        ([[1, 2], [2, 4]], {}, True),
        ([[1, 2], [2, 4]], {"full_rank": True}, False),
        ([[1, 0], [0, 1e-20]], {"full_rank": True}, False),
        ([[1, 0], [0, 1e-20]], {"full_rank": True, "scale_invariant": True}, True),
        ([[1, 0], [0, 1e-7]], {"full_rank": True}, True),
        ([[1, 0], [0, 1e-7]], {"full_rank": True, "accuracy": "squared"}, False),
        ([[1, 0], [0, 1e-5]], {"full_rank": True, "accuracy": "squared"}, True),
    ],
)
def test_what_a_contract_covers(A, contract, is_covered):
    assert create_reference(A).is_covered_by(Contract(**contract)) == is_covered


@pytest.mark.parametrize(
    ("arrays", "is_tall", "is_overdetermined"),
    [
        ({"intercept": True}, True, True),
        ({"intercept": True, "weights": [1, 1, 0]}, True, False),
        ({"intercept": True, "b": [1, 2, np.nan], "missing": True}, True, False),
        ({"intercept": True, "b": [1, np.nan, np.nan], "missing": True}, False, False),
        ({"fixed_effects": [[0], [0], [1]]}, True, False),
        ({"fixed_effects": [[0], [1], [2]]}, False, False),
    ],
)
def test_limits_on_rows_count_observations_and_fitted_parameters(
    arrays, is_tall, is_overdetermined
):
    problem = build_problem({"A": [[1.0], [2], [4]], "b": [1.0, 2, 3], **arrays})
    contract, reference = (
        Contract(**{form.name: True for form in problem.forms}),
        ReferenceSolution(problem),
    )
    assert reference.is_covered_by(contract.replace(tall=True)) == is_tall
    assert reference.is_covered_by(contract.replace(overdetermined=True)) == is_overdetermined


@pytest.mark.parametrize(
    "arrays",
    [
        {"weights": [0, 0], "ridge": 1},
        {"weights": [0, np.nan], "ridge": 1, "missing": True},
        {"b": [np.nan, np.nan], "ridge": 1, "missing": True},
    ],
    ids=str,
)
def test_a_problem_with_no_observation_is_invalid_even_with_a_ridge(arrays):
    with pytest.raises(ValueError, match="nothing to fit"):
        ReferenceSolution(build_problem({"A": [[1.0], [2]], "b": [1.0, 2], **arrays}))


def test_the_intersection_of_contracts_has_the_tighter_limits():
    contracts = [Contract(max_condition=1e4), Contract(max_condition=1e8, overdetermined=True)]
    assert Contract.from_intersection(contracts).describe() == (
        "least squares, any overdetermined real float64 problem, condition number at most 10000"
    )


def test_a_skipped_layout_or_scale_of_b_is_not_covered():
    view = ReferenceSolution(
        Problem.from_system(
            np.zeros((2, 2)), np.array([0, 2.0**20]), input_format=InputFormat("fortran")
        )
    )
    assert view.scale_exponents == (0, 21)
    assert view.is_covered_by(Contract())
    assert not view.is_covered_by(Contract(skip=("layouts",)))


def test_a_matrix_b_needs_multi_rhs():
    matrix_rhs = create_reference([[1]], [[1, 2]])
    assert not matrix_rhs.is_covered_by(Contract())
    assert matrix_rhs.is_covered_by(Contract(multi_rhs=True))


@pytest.mark.parametrize(
    ("A", "b", "dtype", "is_in_range"),
    [
        ([[2.0**900]], [2.0**900], float, True),
        ([[2.0**901]], [2.0**900], float, False),
        ([[2.0**-900]], [2.0**-900], float, True),
        ([[2.0**-900]], [2.0**-901], float, False),
        ([[2.0**500], [0]], [0, 2.0**-500], float, False),
        ([[1, 0], [0, 2.0**-800]], [1, 2.0**150], float, False),
        ([[1, 0], [0, 2.0**-950]], [1, 0], float, False),
        ([[0]], [1], float, True),
        ([[1]], [0], float, True),
        ([[1]], [2.0**65], np.float32, False),
    ],
)
def test_the_range(A, b, dtype, is_in_range):
    assert create_reference(A, b, dtype).is_in_range(Contract()) == is_in_range


@pytest.mark.parametrize("dtype", [float, complex, np.float32, int, object])
def test_columns_are_scaled_by_the_nearest_powers_of_two(dtype):
    A = np.array([[3, 0, 1, 1024, 2], [4, 0, 0, 1024, 0], [0, 0, 0, 1024, 2], [0, 0, 0, 0, 1]])
    A = A * Fraction(1) if dtype is object else A.astype(dtype)
    assert compute_column_exponents(A) == [2, None, 0, 11, 2]


def test_column_scaling_at_the_edge_of_the_range():
    reference = create_reference([[1e300, 0, 1e-300j], [1e300, 0, 0]], dtype=complex)
    assert (reference.column_exponents, reference.column_spread) == ([997, None, -997], 1994)
    assert reference.column_scaled.A[0, 2] == 1e-300j * 2.0**997
    assert reference.scale_solution(np.ones(3))[1] == 1


@pytest.mark.parametrize("shape", [(3, 2), (2, 3), (900, 3), (50, 45)])
def test_the_spectrum_at_any_shape_and_scale(shape):
    A = np.random.default_rng(0).normal(size=shape)
    values, spectrum = np.linalg.svd(A, compute_uv=False), Spectrum(A * 2.0**1000)
    assert float(spectrum.norm) == pytest.approx(values[0] * 2.0**1000, rel=1e-13)
    assert spectrum.relative_values == pytest.approx(values / values[0], rel=1e-12)
    assert np.linalg.norm(A @ spectrum.Vh[-1]) == pytest.approx(values[-1], rel=1e-10)


def test_the_norm_of_fractions_beyond_the_range_of_floats():
    norm = Spectrum(np.array([[Fraction(3, 2**2000), Fraction(4, 2**2000)]])).norm
    assert float(norm * 2**2000) == pytest.approx(5)


def test_how_much_of_the_weakest_direction_is_fitted():
    reference = create_reference(np.diag([8, 0.008]), [3, 4])
    fitted, unfitted = ErrorMeasures(
        reference, np.array([0.375, 125]), 0
    ).split_along_singular_vector(-1)
    assert (fitted, unfitted) == pytest.approx((1 / 5, 3 / 5))
    assert ErrorMeasures(reference, np.zeros(2), 0).split_along_singular_vector(
        -1
    ) == pytest.approx((0, 4 / 5))


def test_a_zero_matrix_is_perfectly_conditioned():
    zero = create_reference([[0, 0]])
    assert (zero.kappa, zero.column_spread, zero.column_scaled) == (1, 0, zero)


def test_entries_at_both_ends_of_the_floats():
    assert float(Spectrum(np.array([[1e308, 5e-324], [1e308, 1e-300]])).norm) == pytest.approx(
        2**0.5 * 1e308
    )
    assert compute_column_exponents(np.array([[Fraction(2**2000), Fraction(2**1990)]])) == [
        2000,
        1990,
    ]


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)], ids=str)
@pytest.mark.parametrize("rank", [12, 7])
@pytest.mark.parametrize("kappa", [3, 3e4, 1e5, 1e11])
@pytest.mark.parametrize("unit", [1, 1j])
def test_the_gram_matrix_gives_three_digits_of_the_spectrum(shape, rank, kappa, unit, monkeypatch):
    rng = np.random.default_rng(rank)
    U, V = (np.linalg.qr(rng.normal(size=(k, rank, 2)) @ [1, unit])[0] for k in shape)
    A = U * np.geomspace(1e200, 1e200 / kappa, rank) @ V.conj().T
    from_svd = Spectrum(A)
    monkeypatch.setattr(spectrum_module, "LARGE_DIMENSION", 0)
    from_gram = Spectrum(A)
    assert float(from_gram.norm) == pytest.approx(1e200)
    assert from_gram.compute_condition_number(rank) == pytest.approx(kappa, rel=2e-3)
    for direction in (V[:, 0], V[:, -1], V.sum(axis=1) / rank**0.5):
        for damping in (1, 1e-4, 1e-7, 1e-10):
            expected = from_svd.compute_damped_norm(direction, damping, rank)
            assert from_gram.compute_damped_norm(direction, damping, rank) == pytest.approx(
                expected, rel=5e-3
            )
    assert "Vh" not in vars(from_gram)
    assert from_gram.relative_values[:rank] == pytest.approx(
        from_svd.relative_values[:rank], rel=1e-3
    )


def test_a_size_limit_of_one_is_described_in_the_singular():
    assert Contract(max_rows=5, max_cols=1).describe().endswith("at most 5 rows, at most 1 column")
