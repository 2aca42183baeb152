import struct
import sys
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from lsqcheck.datasets import FileOptions, load_dataset
from tests.datasets.helpers import get_error_line, load_exact, solve_to_json

A = np.array([[1.0, 0.1], [0, 2], [-3, 4]])
b = np.array([1.5, 2, 3])
MAT_7_3_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM"


def load_floats(*paths, **options):
    return [
        array.tolist() for array in load_dataset(*paths, options=FileOptions(**options)).to_floats()
    ]


def save_mat73(path, **arrays):
    """Lay the file out as MATLAB's save -v7.3 does."""
    h5py = pytest.importorskip("h5py")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if scipy.sparse.issparse(array):
                node = file.create_group(name)
                node.attrs["MATLAB_sparse"] = np.uint64(array.shape[0])
                node["data"] = array.data
                node["ir"], node["jc"] = array.indices.astype("u8"), array.indptr.astype("u8")
            else:
                stored = np.atleast_2d(array).T.copy()
                pairs = [("real", "f8"), ("imag", "f8")] if np.iscomplexobj(array) else "f8"
                node = file.create_dataset(name, data=stored.view(pairs))
            node.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(MAT_7_3_HEADER)


def save_mat(path, **arrays):
    scipy.io.savemat(path, arrays)


SAVERS = [("p.npz", np.savez), ("p.mat", save_mat), ("p.mat", save_mat73)]


@pytest.mark.parametrize(("name", "save"), SAVERS)
@pytest.mark.parametrize(
    "arrays", [{"A": A, "b": b, "x": b[:2]}, {"y": b, "X": A}, {"A": A * 1j, "b": b}]
)
def test_one_file_holds_both(tmp_path, name, save, arrays):
    save(tmp_path / name, **arrays)
    assert load_floats(tmp_path / name) == [arrays.get("A", A).tolist(), b.tolist()]


@pytest.mark.parametrize(("name", "save"), SAVERS)
def test_other_names_must_be_given(tmp_path, name, save):
    save(tmp_path / name, G=A, d=b, e=b)
    assert "--matrix-name" in get_error_line(tmp_path / name)
    assert "no array 'f'" in get_error_line(
        tmp_path / name, "--matrix-name", "G", "--rhs-name", "f"
    )
    assert load_floats(tmp_path / name, matrix_name="G", rhs_name="d") == [A.tolist(), b.tolist()]


def test_a_matrix_and_a_vector_need_no_names(tmp_path):
    np.savez(tmp_path / "p.npz", A, b)
    assert load_floats(tmp_path / "p.npz") == [A.tolist(), b.tolist()]


@pytest.mark.parametrize("save", [save_mat, save_mat73])
def test_sparse_matlab_matrix(tmp_path, save):
    save(tmp_path / "p.mat", A=scipy.sparse.csc_array(A), b=b)
    assert load_floats(tmp_path / "p.mat") == [A.tolist(), b.tolist()]


def test_suitesparse_struct(tmp_path):
    save_mat(tmp_path / "p.mat", Problem={"title": "t", "A": scipy.sparse.csc_array(A), "b": b})
    assert load_floats(tmp_path / "p.mat") == [A.tolist(), b.tolist()]


def test_sparse_npz_with_several_right_hand_shape(tmp_path):
    scipy.sparse.save_npz(tmp_path / "A.npz", scipy.sparse.csr_array(A))
    np.save(tmp_path / "B.npy", A)
    assert solve_to_json(tmp_path / "A.npz", tmp_path / "B.npy")["x"] == [[1, 0], [0, 1]]


@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", "u8", "f2", "f4", ">f8", "g", "c8"])
def test_every_numeric_dtype(tmp_path, dtype):
    np.savez(tmp_path / "p.npz", A=np.array([[1, 0], [1, 1]], dtype=dtype), b=[1, 3])
    x = solve_to_json(tmp_path / "p.npz")["x"]
    assert [v["real"] if isinstance(v, dict) else v for v in x] == [1, 2]


def test_large_integers_are_not_rounded(tmp_path):
    np.savez(tmp_path / "p.npz", A=[2**60 + 1], b=[1])
    assert load_exact(tmp_path / "p.npz") == ([[2**60 + 1]], [[1]])


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (A.astype(object), "never unpickled"),
        (A.astype(str), "save it as floats"),
        (np.where(A == 2, np.nan, A), "row 2, column 2 of 'A' is not a finite number"),
        (np.ones((3, 2, 2)), "not a matrix"),
        (np.ones((3, 0)), "is empty"),
        (np.ones((2, 6000)), "past the limit"),
    ],
)
def test_a_bad_array_is_refused(tmp_path, matrix, expected):
    np.savez(tmp_path / "p.npz", A=matrix, b=b)
    assert expected in get_error_line(tmp_path / "p.npz")


def test_declared_sizes_are_refused_before_reading(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 10)}
    with zipfile.ZipFile(tmp_path / "A.npz", "w") as archive, archive.open("A.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.coo_array((10**9, 10**9)))
    save_mat(tmp_path / "A.mat", A=scipy.sparse.csc_array((10**9, 10)))
    for name in ("A.npz", "sparse.npz", "A.mat"):
        assert "past the limit" in get_error_line(tmp_path / name, tmp_path / name)


def test_sparse_indices_outside_the_matrix(tmp_path):
    path = tmp_path / "A.npz"
    np.savez(path, format="csr", shape=[1, 1], data=[1.0], indices=[10**8], indptr=[0, 1])
    assert "cannot be read as a .npz file" in get_error_line(path, path)


@pytest.mark.parametrize("name", ["A.npy", "A.npz", "A.mat", "A.xlsx"])
@pytest.mark.parametrize("text", ["", "not what its name says " * 9], ids=["empty", "text"])
def test_a_damaged_file(write_file, name, text):
    assert f"{name}: cannot be read as" in get_error_line(write_file(text, name), write_file("1"))


@pytest.mark.parametrize(("name", "save"), SAVERS)
@pytest.mark.parametrize("names", ["Ab", "Xy", "AB", "xY"])
def test_names_take_precedence_over_shapes(tmp_path, name, save, names):
    save(tmp_path / name, **{names[0]: b, names[1]: A})
    assert load_floats(tmp_path / name) == [b[:, None].tolist(), A.tolist()]


def test_a_name_that_contradicts_the_shapes_is_ambiguous(tmp_path):
    np.savez(tmp_path / "p.npz", A=b, other=A)
    assert "name b with --rhs-name" in get_error_line(tmp_path / "p.npz")


def test_two_vectors_saved_as_matlab_rows(tmp_path):
    save_mat(tmp_path / "p.mat", A=b, b=2 * b)
    assert solve_to_json(tmp_path / "p.mat")["x"] == [2]


def encode_element(kind, data):
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def encode_matlab_array(name, matlab_class, data):
    flags, shape = struct.pack("<II", matlab_class, 0), struct.pack("<ii", 1, 1)
    return encode_element(
        14, encode_element(6, flags) + encode_element(5, shape) + encode_element(1, name) + data
    )


@pytest.mark.parametrize("names", ["Ab", "Gd"])
def test_matlab_objects_beside_the_problem(tmp_path, names):
    """MATLAB saves a string as an opaque array (class 17), and its text in one without a name."""
    path = tmp_path / "p.mat"
    save_mat(path, **{names[0]: A, names[1]: b}, note="text", cells=np.array([1, "a"], object))
    texts = b"".join(encode_element(1, text) for text in (b"label", b"MCOS", b"string"))
    reference = encode_matlab_array(b"", 13, encode_element(6, bytes(4)))
    opaque = encode_element(14, encode_element(6, struct.pack("<II", 17, 0)) + texts + reference)
    saved = path.read_bytes()
    path.write_bytes(
        saved[:128] + opaque + saved[128:] + encode_matlab_array(b"", 9, encode_element(2, b"1"))
    )
    assert load_floats(path) == [A.tolist(), b.tolist()]


def test_only_mat_7_3_is_refused_without_h5py(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "new.mat").write_bytes(MAT_7_3_HEADER + bytes(512))
    message = get_error_line(tmp_path / "new.mat")
    assert "a MAT 7.3 file needs h5py" in message
    assert "save -v7" in message
    save_mat(tmp_path / "old.mat", A=A, b=b)
    assert load_floats(tmp_path / "old.mat") == [A.tolist(), b.tolist()]


@pytest.mark.parametrize("shape", [(100_000, 10_000), (100_000, 1_000)])
def test_a_large_sparse_matrix_is_refused_before_it_is_densified(tmp_path, monkeypatch, shape):
    matrix = scipy.sparse.eye_array(*shape, format="csc")
    scipy.sparse.save_npz(tmp_path / "A.npz", matrix)
    save_mat(tmp_path / "A.mat", A=matrix)
    scipy.io.mmwrite(tmp_path / "A.mtx", matrix)
    monkeypatch.setattr(scipy.sparse.csc_array, "toarray", None)
    for name in ("A.npz", "A.mat", "A.mtx"):
        assert "past the limit" in get_error_line(tmp_path / name, tmp_path / name)
