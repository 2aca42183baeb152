"""Single calls: every driver and precision, every variation, and what guards them."""

import subprocess
import sys

import numpy as np
import pytest

from lsqcheck.worker import lapack
from lsqcheck.worker.lapack import DRIVERS
from lsqcheck.worker.lapack_call import BufferOverrunError
from tests.solvers.helpers import build_solver

DTYPES = ["float32", "float64", "complex64", "complex128"]
A, B = np.array([[1.0, 0], [0, 2], [0, 0]]), np.array([1.0, 4, 3])


def draw_matrix(dtype, *shape):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


@pytest.mark.windows
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("library", ["numpy", "scipy"])  # 64-bit and 32-bit integers.
@pytest.mark.parametrize("driver", [name for name in DRIVERS if name != "gglse"])
def test_no_variation_changes_the_result(library, driver, dtype):
    solve, _ = lapack.load_driver(f"lapack:{library}:{driver}", [dtype])
    # Complex GELSD rejects its documented minimum LWORK, and ends the process in some builds.
    excluded = ("least-work", "less-work") if driver == "gelsd" and "complex" in dtype else ()
    variants = [name for name in lapack.get_call_variants(driver) if name not in excluded]
    for m, n in [(7, 4), (4, 7)]:
        A, b = draw_matrix(dtype, m, n), draw_matrix(dtype, m, 3)
        x, rss, rank, singular_values = np.linalg.lstsq(A, b)
        expected = {"x": x, "rss": rss, "rank": rank, "singular_values": singular_values}
        for quirks in [[], variants, *([name] for name in variants)]:
            for name, value in solve(A, b, quirks=quirks).items():
                np.testing.assert_allclose(value, expected[name], atol=500 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("driver", "outputs"),
    [
        ("gels", "rss"),
        ("gelst", "rss"),
        ("getsls", ""),
        ("gelsy", "rank"),
        ("gelss", "rank rss singular_values"),
        ("gelsd", "rank rss singular_values"),
    ],
)
def test_a_driver_returns_what_it_documents(driver, outputs):
    assert set(lapack.load_driver(f"lapack:scipy:{driver}")[0](A, B)) == {"x", *outputs.split()}


@pytest.mark.parametrize("dtype", DTYPES)
def test_gglse_keeps_its_constraints(dtype):
    solve, _ = lapack.load_driver("lapack:numpy:gglse", [dtype])
    arrays = [np.array(values, dtype) for values in (A, B, [[1, 1]], [8])]
    for quirks in [[], lapack.get_call_variants("gglse")]:
        result = solve(*arrays[:2], C=arrays[2], d=arrays[3], quirks=quirks)
        np.testing.assert_allclose([*result["x"], *result["rss"]], [5, 3, 29], rtol=1e-5)


@pytest.mark.parametrize("driver", ["gelsy", "gelss", "gelsd"])
def test_the_cutoff_of_the_contract_is_passed(driver):
    target = f"lapack:scipy:{driver}"
    solve = lapack.load_driver(target)[0]
    options = build_solver(target, rcond=1e-3).spec.options
    assert solve(A * [1, 1e-5], B)["rank"] == 2
    assert solve(A * [1, 1e-5], B, **options)["rank"] == 1


@pytest.mark.parametrize(
    ("variant", "condition"),
    [
        ("transposed", "*trans == 'T' && *m == 2 && *n == 3"),
        ("long-lda", "*lda > *m"),
        ("long-ldb", "*ldb > *m"),
        ("least-work", "*lwork == 4"),
        ("less-work", "4 < *lwork && *lwork < 60"),
        ("garbage", "work[1] != work[1]"),
        ("page-start", "((size_t) a | (size_t) b | (size_t) work) % 4096 == 0"),
    ],
)
def test_each_variation_reaches_the_routine(build_faulty_gels, variant, condition):
    solve, _ = lapack.load_driver(
        build_faulty_gels(before=f"if ({condition}) {{ *info = 7; return; }}")
    )
    np.testing.assert_allclose(solve(A, B)["x"], [1, 2])
    with pytest.raises(ArithmeticError, match="dgels_ returned INFO = 7"):
        solve(A, B, quirks=[variant])


def test_gelsy_can_be_told_to_take_the_longest_column_first(compile_library):
    library = compile_library("""
        void dgelsy_(int *m, int *n, int *nrhs, double *a, int *lda, double *b, int *ldb, int *jpvt,
                     double *rcond, int *rank, double *work, int *lwork, int *info) {
            *info = 0, *work = 1, b[0] = jpvt[0], b[1] = jpvt[1];
        }""")
    solve, _ = lapack.load_driver(f"lapack:{library}:gelsy")
    assert list(solve(A, B)["x"]) == [0, 0]
    assert list(solve(A * 1e300, B, quirks=["fixed-column"])["x"]) == [0, 1]


@pytest.mark.parametrize(
    ("fault", "array"),
    [
        ("work[*lwork] = 0", "WORK"),
        ("double t = work[-1]; work[-1] = work[-2]; work[-2] = t", "WORK"),
        ("a[*m] *= 2", "A"),  # Between two columns.
        ("b[*ldb * *nrhs + 2] = 0", "B"),  # In a column that is not there.
        ("info[2] = 0", "INFO"),
    ],
)
def test_a_write_outside_an_array_is_detected(build_faulty_gels, fault, array):
    solve, _ = lapack.load_driver(build_faulty_gels(after=fault))
    with pytest.raises(BufferOverrunError, match=f"dgels_ wrote outside {array}$"):
        solve(A, B, quirks=["long-lda"])


def test_a_read_before_an_array_crashes_at_the_start_of_a_page(build_faulty_gels):
    target = build_faulty_gels(after="*info = work[-1] == 0.5")
    code = f"""if True:
        import numpy as np
        from lsqcheck.worker import lapack
        solve, _ = lapack.load_driver({target!r})
        for quirks in [], ["page-start"]:
            print(solve(np.eye(1), np.ones(1), quirks=quirks)["x"], flush=True)
    """
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout == "[1.]\n"
    assert process.returncode < 0


def test_an_illegal_argument_is_named(build_faulty_gels):
    solve, _ = lapack.load_driver(build_faulty_gels(after="*info = -10"))
    with pytest.raises(ValueError, match="INFO = -10, for an illegal LWORK"):
        solve(A, B)


@pytest.mark.parametrize(
    ("symbol", "integer"),
    [
        ("dgelsy_", "int"),
        ("dgelsy_", "long long"),
        ("dgelsy", "int"),
        ("DGELSY", "int"),
        ("dgelsy_64_", "long long"),
        ("dgelsy64_", "long long"),
        ("dgelsy_64", "long long"),
        ("dgelsy$NEWLAPACK", "int"),
    ],
)
def test_any_conventional_symbol_and_integer_width_is_loaded(compile_library, symbol, integer):
    library = compile_library(f"""
        typedef {integer} I;
        void {symbol}(I *m, I *n, I *nrhs, double *a, I *lda, double *b, I *ldb, I *jpvt,
                      double *rcond, I *rank, double *work, I *lwork, I *info) {{
            *info = 0, *work = 1;
            for (*rank = 0; *rank < *n && *lwork > 0; ++*rank)
                b[*rank] /= a[*rank * (*lda + 1)], jpvt[*rank] = 1;
        }}""")
    result = lapack.load_driver(f"lapack:{library}:gelsy")[0](A, B, quirks=["garbage"])
    assert (list(result["x"]), result["rank"]) == ([1, 2], 2)


def test_gelsy_is_not_blamed_for_leaving_b_unreferenced_without_rows():
    solve, _ = lapack.load_driver("lapack:scipy:gelsy")
    with pytest.raises(NotImplementedError, match="not referenced when M = 0"):
        solve(A[:0], B[:0], quirks=["garbage"])
