"""Memory layouts and SciPy's types, none of which may change an argument's value."""

from itertools import combinations

import numpy as np
import pytest

from lsqcheck.worker.arguments import apply_layout, convert_to_operator, convert_to_sparse
from lsqcheck_properties.model.call import MEMORY_VIEWS, SPARSE_VARIANTS

A, b = np.arange(12.0).reshape(4, 3), np.arange(4.0)
EXPECTED_STRIDES = {
    "c": (24, 8),
    "fortran": (8, 32),
    "strided": (144, 24),
    "reversed": (-24, -8),
    "flipped": (-24, 8),
    "padded": (40, 8),
    "padded-fortran": (8, 48),
    "offset": (24, 8),
    "read-only": (24, 8),
    "shared": (32, 8),
}
EDGE_CASE_MATRICES = [
    np.array([[5e-324, 0, 3], [np.inf, 0.1, 1.7e308], [0, 0, 0], [np.nan, -1.5e-323, 7]]),
    np.array([[0.1, 0], [1e-45, 3]], np.float32),
    np.array([[1 + 0.1j, 0, 2j]]),
    np.array([[7, 0], [-3, 1]]),
    np.zeros((2, 2)),
    np.zeros((0, 2)),
]


@pytest.mark.parametrize("layout", ["c", "shared", *MEMORY_VIEWS])
@pytest.mark.parametrize("rhs", [b, A], ids=["vector", "matrix"])
def test_a_layout_copies_the_values_into_its_own_memory(layout, rhs):
    copies = apply_layout({"A": A, "b": rhs}, layout)
    assert [copy.tolist() for copy in copies.values()] == [A.tolist(), rhs.tolist()]
    assert not any(np.shares_memory(copy, A) for copy in copies.values())
    assert copies["A"].flags.writeable == (layout != "read-only")
    assert apply_layout({"A": A, "b": b}, layout)["A"].strides == EXPECTED_STRIDES[layout]


def test_each_array_can_have_its_own_layout():
    copies = apply_layout({"A": A, "b": b}, "c+strided")
    assert (copies["A"].strides, copies["b"].strides) == ((24, 8), (16,))


def test_reused_arrays_are_the_same_objects_if_they_fit():
    previous = apply_layout({"A": A, "b": b}, "c")
    reused = apply_layout({"A": 2 * A, "b": b}, "reused", previous)
    assert reused["A"] is previous["A"]
    assert (reused["A"] == 2 * A).all()
    assert apply_layout({"A": A[1:], "b": b[1:]}, "reused", previous)["A"].shape == (3, 3)


@pytest.mark.parametrize("layout", ["shared", "fortran+strided", *MEMORY_VIEWS])
@pytest.mark.parametrize("shape", [(2, 4, 3), (0, 3), (4, 0), (4,)], ids=str)
def test_batches_points_and_empty_arrays_have_every_layout(layout, shape):
    first = np.arange(np.prod(shape), dtype=float).reshape(shape)
    arrays = {"A": first, "b": np.ones(shape[: max(len(shape) - 1, 1)]), "lower": np.zeros(3)}
    copies = apply_layout(arrays, layout)
    assert all(np.array_equal(copies[name], array) for name, array in arrays.items())


@pytest.mark.parametrize("container", ["csr", "csc", "coo"])
@pytest.mark.parametrize("variant_count", range(len(SPARSE_VARIANTS) + 1))
def test_no_variant_changes_the_value_of_a_sparse_array(container, variant_count):
    for variants in combinations(SPARSE_VARIANTS, variant_count):
        for dense in EDGE_CASE_MATRICES:
            sparse = convert_to_sparse(dense, container, variants)
            assert (sparse.format, sparse.dtype) == (container, dense.dtype)
            np.testing.assert_array_equal(sparse.toarray(), dense)


@pytest.mark.parametrize("container", ["csr", "csc"])
def test_each_variant_changes_the_storage(container):
    canonical = convert_to_sparse(A, container)
    assert (canonical.has_canonical_format, canonical.indices.dtype) == (True, np.int32)
    assert not convert_to_sparse(A, container, ["unsorted"]).has_sorted_indices
    assert convert_to_sparse(A, container, ["duplicates"]).nnz > canonical.nnz
    assert not convert_to_sparse(A, container, ["stored-zeros"]).data.all()
    assert convert_to_sparse(A, container, ["int64-indices"]).indices.dtype == np.int64


def test_an_operator_multiplies_by_the_matrix_and_by_its_adjoint():
    operator = convert_to_operator(A * 1j)
    assert (operator @ A[0] == 1j * A @ A[0]).all()
    assert (operator.H @ b == -1j * A.T @ b).all()
