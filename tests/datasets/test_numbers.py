from decimal import Context, Decimal
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsqcheck.datasets import FileOptions, load_dataset
from lsqcheck.datasets.tables.decimals import parse_decimals
from lsqcheck.datasets.tables.notation import Notation
from lsqcheck.errors import UsageError
from lsqcheck_oracle import ComplexFraction
from lsqcheck_reports.formatting import format_fraction, round_square_root, round_to_decimal
from tests.datasets.helpers import load_exact


@pytest.mark.parametrize("mark", ".,")
def test_the_automaton_accepts_only_what_the_grammar_reads_alike(mark):
    random = np.random.default_rng(0)
    alphabet = list("0019+-.,eD ") + list("0123456789")
    texts = ["".join(random.choice(alphabet, random.integers(0, 9))) for _ in range(5_000)]
    texts += ["9" * n for n in range(17, 35)] + [f"0{mark}{'0' * n}7" for n in range(25, 35)]
    (sign, mantissa, exponent), unparsed = parse_decimals(np.array(texts, dtype="S"), mark)
    assert 1_000 < np.count_nonzero(~unparsed) < 4_000
    for i in np.flatnonzero(~unparsed):
        value = int(sign[i]) * int(mantissa[i]) * F(10) ** int(exponent[i])
        assert value == Notation(mark).parse_number(texts[i])


@pytest.mark.parametrize("form", ["%.3f", "%.17g", "%.18e", "%.30e", "%.0f"])
@pytest.mark.parametrize("spread", [0, 3, 300])
def test_decimals_are_exact_and_their_floats_correctly_rounded(write_file, form, spread):
    random = np.random.default_rng(spread)
    values = random.normal(size=(200, 2)) * 10.0 ** random.integers(-spread, spread + 1, (200, 2))
    rows = [[form % value for value in row] for row in values]
    path = write_file("\n".join(["x,y", *map(",".join, rows)]))
    A, b = load_exact(path, response="y", intercept=False)
    assert np.hstack([A, b]).tolist() == [[F(cell) for cell in row] for row in rows]
    floats = load_dataset(path, options=FileOptions(response="y", intercept=False)).to_floats()
    assert np.column_stack(floats).tolist() == [[float(cell) for cell in row] for row in rows]


def test_integers_at_the_edges_of_machine_words(write_file):
    values = [s * (2**k + d) for k in (53, 62, 63, 64) for d in (-1, 0, 1) for s in (1, -1)]
    path = write_file(f"{' '.join(map(str, values))}\n")
    assert load_exact(path, write_file("1", "b.txt"))[0] == [values]
    assert load_dataset(path, write_file("1", "b.txt")).to_floats()[0].tolist() == [
        list(map(float, values))
    ]


def test_a_value_past_float64_is_exact_but_has_no_float(write_file):
    path = write_file("x,y\n1e400,1\n1e-400,1\n")
    assert load_exact(path, response="y")[0] == [[1, 10**400], [1, F(1, 10**400)]]
    with pytest.raises(UsageError, match="too large for float64"):
        load_dataset(path, options=FileOptions(response="y")).to_floats()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-1/3", F(-1, 3)),
        ("1-2i", ComplexFraction(1, -2)),
        ("(1e+01+-2.5e-01j)", ComplexFraction(10, F(-1, 4))),
        ("(1e+01-2.5e-01j)", ComplexFraction(10, F(-1, 4))),
        ("0.1 + 0.2im", ComplexFraction(F(1, 10), F(1, 5))),
        ("-1e-2j", ComplexFraction(0, F(-1, 100))),
    ],
)
def test_matrices_may_hold_ratios_and_complex_numbers(text, value):
    assert Notation(algebraic=True).parse_number(text) == value


@given(st.integers(0, 10**40), st.integers(-400, 400), st.integers(1, 50))
def test_square_roots_round_as_decimal_does(mantissa, exponent, digits):
    square = Decimal(f"{mantissa}e{exponent}")
    assert round_square_root(F(square), digits) == Context(prec=digits).sqrt(square)


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [
        (F(2, 3), 5, "0.66667"),
        (F(1, 4), 5, "0.25"),
        (F(10**9 + 1, 10**9), 5, "1.0000"),
        (F(1, 10), None, "0.1"),
        (F(10**400, 3), None, "3.3333333333333333E+399"),
    ],
    ids=range(5),
)
def test_rounding(value, digits, text):
    assert str(round_to_decimal(value, digits)) == text


def test_fractions_pass_the_limit_on_integer_strings():
    assert format_fraction(F(-1, 10**5000)) == "-1/1" + "0" * 5000
