from fractions import Fraction as F

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from lsqcheck.datasets import load_dataset
from tests.datasets.helpers import get_error_line, load_exact

A = [[1, F("0.1")], [0, 2], [-3, 4]]
b = [[F("1.5")], [2], [3]]
BANNER = "%%MatrixMarket matrix "


@pytest.mark.parametrize(
    "text",
    [
        "1 0.1\n0 2\n-3 4\n",
        "# A is 3 by 2\n1,1/10\n0,2\n-3,4\n",
        "Design matrix\n1;0,1\n0;2\n-3;4\n",
        "u,v\n1,0.1\n0,2\n-3,4\n",
        "a 1 0.1\nb 0 2\nc -3 4\n",
        '"","V1","V2"\n"1",1,0.1\n"2",0,2\n"3",-3,4\n',
        '"V1" "V2"\n"1" 1 0.1\n"2" 0 2\n"3" -3 4\n',
        ",0,1\n0,1,0.1\n1,0,2\n2,-3,4\n",
        BANNER + "array real general\n% note\n\n3 2\n1\n0\n-3\n0.1\n2\n4\n",
        BANNER + "coordinate real general\n3 2 6\n3 2 1\n1 1 1\n1 2 1D-1\n2 2 2\n3 1 -3\n3 2 3\n",
    ],
)
def test_matrix_as_text(write_file, text):
    assert load_exact(write_file(text, "A.txt"), write_file("1.5\n2\n3\n", "b.txt")) == (A, b)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 3",
        "1.5,2,3\n",
        "b\n1.5\n2\n3\n",
        "1,5\n2\n3\n",
        '"x"\n1.5\n2\n3\n',
        '"x"\n1,5\n2\n3\n',
        '"","x"\n"1",1.5\n"2",2\n"3",3\n',
        '"x"\n"1" 1.5\n"2" 2\n"3" 3\n',
        ",0\n0,1.5\n1,2\n2,3\n",
    ],
)
def test_right_hand_side_as_text(write_file, text):
    options = {"decimal": ","} if text.startswith("1,5") else {}
    assert (
        load_exact(write_file("1\n2\n3\n", "A.txt"), write_file(text, "b.txt"), **options)[1] == b
    )


def test_commas_in_a_right_hand_side(write_file):
    rhs = write_file("1,5\n2,5\n", "b.csv")
    assert load_exact(write_file("1,0,0\n0,1,0\n"), rhs)[1] == [[1, 5], [2, 5]]
    assert load_exact(write_file("1;0,5\n0;1\n"), rhs)[1] == [[F(3, 2)], [F(5, 2)]]
    assert "may be one number or two" in get_error_line(write_file("1;0\n0;1\n"), rhs)
    assert "may be one number or two" in get_error_line(rhs, rhs)
    assert load_exact(write_file("1;0\n0;1\n"), rhs, decimal=",")[1] == [[F(3, 2)], [F(5, 2)]]
    assert load_exact(write_file("1;0\n0;1\n"), rhs, decimal=".")[1] == [[1, 5], [2, 5]]


def test_complex_text_from_numpy(tmp_path):
    matrix = np.array([[1 + 0.1j, 2], [-1e-9j, 4 - 5j]])
    np.savetxt(tmp_path / "A.txt", matrix)
    np.savetxt(tmp_path / "b.txt", [1, 2])
    floats, rhs = load_dataset(tmp_path / "A.txt", tmp_path / "b.txt").to_floats()
    assert (floats.tolist(), rhs.dtype, rhs.shape) == (matrix.tolist(), complex, (2,))


REAL = np.array([[1.5, 2, 0], [-3, 0, 4.25], [7, 8, 9]])
COMPLEX = REAL + 1j * REAL[::-1]


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize(
    ("matrix", "symmetry"),
    [
        (REAL, "general"),
        (COMPLEX, "general"),
        (REAL + REAL.T, "symmetric"),
        (REAL - REAL.T, "skew-symmetric"),
        (COMPLEX + COMPLEX.T, "symmetric"),
        (COMPLEX + COMPLEX.conj().T, "hermitian"),
        (REAL.astype(int), "general"),
        (0 * REAL, "general"),
    ],
)
def test_matrix_market_as_scipy_writes_it(tmp_path, write_file, store, matrix, symmetry):
    scipy.io.mmwrite(tmp_path / "A.mtx", store(matrix), symmetry=symmetry)
    assert (
        load_dataset(tmp_path / "A.mtx", write_file("1 2 3")).to_floats()[0].tolist()
        == matrix.tolist()
    )


def test_matrix_market_pattern(write_file):
    path = write_file(BANNER + "coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n", "A.mtx")
    assert load_exact(path, write_file("1 2"))[0] == [[1, 1], [1, 0]]


def test_entries_without_their_header_are_not_a_table(write_file):
    path = write_file("2 2 1\n1 1 5\n", "A.mtx")
    assert "not a Matrix Market header" in get_error_line(path, write_file("1 2"))


def test_repeated_entries_do_not_overflow(write_file):
    path = write_file(
        BANNER + "coordinate integer general\n1 1 3\n" + f"1 1 {2**62}\n" * 3, "A.mtx"
    )
    assert load_exact(path, write_file("1"))[0] == [[3 * 2**62]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BANNER + "coordinate real general\n999999999999 9 1\n1 1 1\n", "past the limit"),
        (BANNER + "array real general\n2 999999\n1\n", "past the limit"),
        (BANNER + "coordinate real general\n2 2 999999999999\n1 1 1\n", "but there are 1"),
        (BANNER + "array real general\n2 1\n1\n2\n3\n", "declares 2 entries, but there are 3"),
        (BANNER + "coordinate real general\n2 2 1\n0 1 1\n", "entry 1 has a row index"),
        (BANNER + "coordinate real general\n2 2 1\n1 1.5 1\n", "entry 1 has a column index"),
        (BANNER + "coordinate real general\n2 2 1\n1 1 nan\n", "row 3, column 'value': 'nan'"),
        (BANNER + "coordinate real general\n2 2 1\n1 1\n", "row 3 has 2 cells"),
        (BANNER + "coordinate real general\n-2 2 1\n", "line 2 must hold 3 sizes"),
        (
            BANNER + "coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n",
            "conflicts with the symmetry",
        ),
        (BANNER + "coordinate real skew-symmetric\n2 2 1\n1 1 1\n", "conflicts with the symmetry"),
        (BANNER + "coordinate real symmetric\n2 3 0\n", "is square"),
        (BANNER + "coordinate quaternion general\n2 2 0\n", "not a Matrix Market header"),
        ("1 2\n3 4\n5 6\n", "b is 2 × 1, but A has 3 rows"),
        ("1 2\n3 4 5\n6 7 8\n", "row 1 has 2 cells"),
        ("a,1,\nb,3,4\nc,5,6\n", "row 1, column 3: the cell is empty"),
        ("1x 2\n3 4\n5 6\n", "row 1, column 1: '1x' is not a number"),
        ("5% 2\n6% 4\n", "row 1, column 1: '5%' is not a number"),
        ("Design matrix\n1 5 6\n2 7 8\n", "--skip-rows 1 if it is a title"),
        ("0,1,2\n4,5,6\n", "--header-row 1 if it is one"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_cause(write_file, text, expected):
    assert expected in get_error_line(write_file(text, "A.txt"), write_file("1\n2\n", "b.txt"))


@pytest.mark.parametrize("text", ["0,1\n1,3\n2,5\n", "0;1\n1;3\n2;5\n", "0\n4\n6\n"])
def test_numbered_headers_on_both_files_are_ambiguous(write_file, text):
    files = write_file(text, "A.csv"), write_file("0\n7\n9\n", "b.csv")
    assert "as a header from pandas does" in get_error_line(*files)
    assert load_exact(*files, header_row=1)[1] == [[7], [9]]
    assert load_exact(*files, header_row=0)[1] == [[0], [7], [9]]
    assert len(load_exact(files[0], write_file("3\n7\n9\n", "b.csv"))[0]) == 3


def test_an_error_in_a_right_hand_side_is_no_comment(write_file):
    assert "row 2 is ambiguous: it starts with '#NV'" in get_error_line(
        write_file("1\n2\n"), write_file("1\n#NV\n2\n", "b.txt")
    )
