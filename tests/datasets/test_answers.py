import numpy as np
import pytest
import scipy.io

from lsqcheck.datasets import load_answer
from lsqcheck.errors import UsageError

COLUMNS = "(intercept)", "u"
LABELLED_COLUMNS = "(intercept)", "age", "soil=wet clay"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("x.txt", "0.1\n-2e3\n", [0.1, -2000]),
        ("x.txt", "0.1 -2D3", [0.1, -2000]),
        ("x.txt", "7", [7]),
        ("x.txt", "nan\n-Inf\n1e999\n", [np.nan, -np.inf, np.inf]),
        ("x.txt", "(1+2j)\n3-4i\n", [1 + 2j, 3 - 4j]),
        ("x.txt", "const 0.1\nx1 2\n", [0.1, 2]),
        ("x.csv", "1,2", [1, 2]),
        ("x.csv", "x\n0.1\n2\n", [0.1, 2]),
        ("x.csv", "0.5,1\n2,3\n", [[0.5, 1], [2, 3]]),
        ("x.csv", '"","x"\n"(Intercept)",0.1\n"u",NA\n', [0.1, np.nan]),
        ("x.csv", '"";"x"\n"1";0,1\n"2";2\n', [0.1, 2]),
        ("x.csv", ",0\nconst,0.1\nx1,2\n", [0.1, 2]),
        ("x.mtx", "%%MatrixMarket matrix array real general\n2 1\n0.1\n2\n", [0.1, 2]),
        ("x.mtx", "%%MatrixMarket matrix array real general\n2 1\nnan\n-inf\n", [np.nan, -np.inf]),
        ("x.json", "[0.1, NaN, null, -Infinity]", [0.1, np.nan, np.nan, -np.inf]),
        ("x.json", '{"rank": 2, "x": [[0.1], [2]]}', [0.1, 2]),
        ("x.json", '{"x": [{"real": 1, "imag": 2}]}', [1 + 2j]),
    ],
)
def test_saved_as_text(write_file, name, text, expected):
    x = load_answer(write_file(text, name), COLUMNS).x
    np.testing.assert_array_equal(x, np.array(expected) * 1.0, strict=True)


def test_saved_as_arrays(tmp_path):
    x = np.array([0.1, np.nan], dtype=np.float32)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", rank=2, x=x)
    scipy.io.savemat(tmp_path / "x.mat", {"beta": x})
    for name in ("x.npy", "x.npz", "x.mat"):
        np.testing.assert_array_equal(
            load_answer(tmp_path / name, COLUMNS).x, x.astype(float), strict=True
        )


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("x.txt", "1\noops\n3\n", "row 2, column 1: 'oops' is not a number; correct the file$"),
        ("x.txt", "1,5\n2,5\n", "one number or two"),
        ("x.json", '{"beta": "none"}', "write a list of numbers"),
        ("x.json", "[[1, 2], [3]]", "write a list of numbers"),
        ("x.json", "[1, 2", "cannot be read as JSON"),
    ],
)
def test_a_bad_answer_is_refused(write_file, name, text, expected):
    with pytest.raises(UsageError, match=expected):
        load_answer(write_file(text, name), COLUMNS)


LABELLED_ANSWERS = {
    "reordered": ("x.csv", "term,value\nsoil=wet clay,3\n(intercept),1\nage,2\n"),
    "labels last": ("x.csv", "value,term\n2,age\n1,Intercept\n3,soil_wet clay\n"),
    "remarks": ("x.csv", "note;term;value\nok;AGE;2,0\n;const;1\nsee log;soil=wet clay;3\n"),
    "sparse remarks": ("x.csv", "term,x,note\nage,2,n/a\nconst,1,\nsoil=wet clay,3,ok\n"),
    "no header": ("x.txt", "age\t2\nsoil=wet clay\t3\n_cons\t1\n"),
    "R": ("x.csv", '"","x"\n"soilwet clay",3\n"age",2\n"(Intercept)",1\n'),
    "patsy": ("x.csv", ",0\nIntercept,1\nC(soil)[T.wet clay],3\nage,2\n"),
    "after an index": ("x.csv", ",term,value\n0,age,2\n1,const,1\n2,soil=wet clay,3\n"),
    "in the header": ("x.csv", "age,soil=wet clay,const\n2,3,1\n"),
    "in the header, with an index": ("x.csv", ",age,soil=wet clay,const\n0,2,3,1\n"),
    "numbered": ("x.csv", "x2,3\nconst,1\nx1,2\n"),
    "row numbers": ("x.csv", '"","x"\n"3",3\n"1",1\n"2",2\n'),
    "mapping": ("x.json", '{"age": 2, "soil=wet clay": 3, "const": 1}'),
    "mapping in x": ("x.json", '{"x": {"soil=wet clay": 3, "age": 2}, "intercept": 1}'),
    "solve": ("x.json", '{"x": [2, 1, 3], "columns": ["age", "(intercept)", "soil=wet clay"]}'),
}


@pytest.mark.parametrize(("name", "text"), LABELLED_ANSWERS.values(), ids=LABELLED_ANSWERS)
def test_coefficients_are_matched_by_their_labels(write_file, name, text):
    assert load_answer(write_file(text, name), LABELLED_COLUMNS).x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("columns", "text", "expected"),
    [
        (("(intercept)", "x2", "x1"), "const,1\nx1,2\nx2,3\n", [1, 3, 2]),
        (("a", "A"), "A,1\na,2\n", [2, 1]),
        (("(intercept)", "2020", "2021"), "term,x\n2021,3\nconst,1\n2020,2\n", [1, 2, 3]),
        (("(intercept)", "t", "t^2"), "I(t ** 2),3\nt,2\nIntercept,1\n", [1, 2, 3]),
        (("(intercept)", "t"), "slope,2\nintercept,1\n", [1, 2]),
        (("column 1", "column 2"), "height,1\nweight,2\n", [1, 2]),
        (("u", "v"), "term,b1,b2\nv,3,4\nu,1,2\n", [[1, 2], [3, 4]]),
        (("u", "v"), "v,u\n3,1\n4,2\n", [[1, 2], [3, 4]]),
    ],
)
def test_labels_are_matched_to_any_column_names(write_file, columns, text, expected):
    assert load_answer(write_file(text), columns).x.tolist() == expected


@pytest.mark.parametrize(
    ("columns", "text", "expected"),
    [
        (LABELLED_COLUMNS, "const,1\nage,2\nheight,3\n", "the labels 'height' are repeated, or"),
        (LABELLED_COLUMNS, "const,1\nage,2\nage,3\n", "the labels 'age' are repeated"),
        (LABELLED_COLUMNS, "const,1\nage,2\n", "no coefficient is labelled 'soil=wet clay'"),
        (("(intercept)", "x1", "x2"), "x1,1\nx2,2\nx3,3\n", "the labels 'x3'"),
        (("u", "v"), "const,1\nv,2\n", "the labels 'const'"),
        (("column 1", "column 2"), "const,1\nx1,2\nx2,3\n", "match none of the columns"),
    ],
)
def test_labels_that_do_not_match_are_refused(write_file, columns, text, expected):
    with pytest.raises(UsageError, match=expected):
        load_answer(write_file(text), columns)


def test_matching_by_position_is_noted(write_file):
    answer = load_answer(write_file("const,1\nx1,2\nx2,3\n"), LABELLED_COLUMNS)
    assert answer.notes == ["matched the labels 'x1', 'x2' by position"]


def test_a_key_that_names_no_output_is_noted(write_file):
    answer = load_answer(write_file('{"x": [1, 2], "rss": 3, "stderr": [4, 5]}', "x.json"), COLUMNS)
    assert (list(answer.outputs), answer.notes) == (
        ["rss"],
        ["did not judge the answer's 'stderr'"],
    )
