"""The parameters of a large problem, which are all that is stored of it.

Every process loads the stored model, so this module imports neither SciPy nor the builders.
"""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from lsqcheck_properties.model.call import Container

ResidualSize = Literal["zero", "small", "large"]

MIN_COLUMN_COUNT = 16
MAX_DENSE_ENTRIES = 500_000_000
MAX_SPARSE_ROWS = 20_000_000
# The intercept of a problem that has one.
_INTERCEPT = 37
# For each dtype: the largest entry of x*, and ‖r*‖ / ‖Ax*‖ for a small residual. Both keep b exact.
_MAX_ENTRIES = {"float64": 1000, "float32": 30}
_SMALL_RESIDUALS = {"float64": 2.0**-26, "float32": 2.0**-10}


class LargeFamily(NamedTuple):
    """`functions` names its builder in `builders`, and then the functions that the builder calls.

    The base has at most `rows_per_column` times n rows. `stiffnesses` descend.
    """

    description: str
    functions: tuple[str, ...]
    rows_per_column: int
    stiffnesses: tuple[int, ...] = (1,)
    is_dense: bool = False
    is_deficient: bool = False


_DENSE_STIFFNESSES = (2**24, 2**22, 2**20, 2**16, 2**12, 2**9, 2**6, 2**3, 2)
LARGE_FAMILIES = {
    "smoother": LargeFamily(
        "Sparse: the identity above a multiple of the second differences.",
        ("build_smoother", "build_difference_matrix"),
        rows_per_column=2,
        stiffnesses=(30, 4, 1),
    ),
    "grid-gradient": LargeFamily(
        "Sparse, rank-deficient: the differences between neighbors on a square grid.",
        ("build_grid_gradient", "build_difference_matrix"),
        rows_per_column=2,
        is_deficient=True,
    ),
    "spline-surface": LargeFamily(
        "Sparse: a tensor product of quadratic B-splines.",
        ("build_spline_surface", "bound_smallest_eigenvalue"),
        rows_per_column=16,
    ),
    "two-way-effects": LargeFamily(
        "Sparse, rank-deficient: indicators of workers and firms, with high or low mobility.",
        ("build_two_way_effects", "bound_smallest_eigenvalue"),
        rows_per_column=4,
        stiffnesses=(50, 2),
        is_deficient=True,
    ),
    "hadamard": LargeFamily(
        "Dense: chosen singular values between Hadamard matrices.",
        ("build_hadamard",),
        rows_per_column=4,
        stiffnesses=_DENSE_STIFFNESSES,
        is_dense=True,
    ),
    "deficient-hadamard": LargeFamily(
        "Dense, rank-deficient: the same, with one singular value in 16 set to zero.",
        ("build_deficient_hadamard", "build_hadamard"),
        rows_per_column=4,
        stiffnesses=_DENSE_STIFFNESSES,
        is_dense=True,
        is_deficient=True,
    ),
}


class Construction(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The parameters from which `LargeProblem` builds one problem."""

    family: str
    shape: tuple[int, int]
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    stiffness: Annotated[int, msgspec.Meta(ge=1, le=2**30)] = 1
    residual: ResidualSize = "large"
    dtype: Literal["float64", "float32"] = "float64"
    container: Container = "dense"
    ridge: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    intercept: bool = False

    def __post_init__(self) -> None:
        """Raise ValueError if `family` is unknown, or does not allow `container` or `shape`."""
        if self.family not in LARGE_FAMILIES:
            raise ValueError(f"family must be one of {list(LARGE_FAMILIES)}, not {self.family!r}")
        (m, n), family = self.shape, LARGE_FAMILIES[self.family]
        if family.is_dense != (self.container == "dense"):
            raise ValueError(f"the family {self.family} cannot have container {self.container!r}")
        min_rows = count_min_rows(family, n, self.intercept)
        if n < MIN_COLUMN_COUNT or m < min_rows:
            raise ValueError(
                f"shape is {self.shape}, but {self.family} needs {MIN_COLUMN_COUNT} columns, and "
                f"{min_rows:,} rows for {n:,} columns"
            )
        if m * n > MAX_DENSE_ENTRIES if family.is_dense else m > MAX_SPARSE_ROWS:
            raise ValueError(
                f"shape is {self.shape}, but the limits are {MAX_DENSE_ENTRIES:,} entries for a "
                f"dense A and {MAX_SPARSE_ROWS:,} rows for a sparse one"
            )

    def replace(self, **changes: Any) -> Construction:
        """Return a copy with these fields changed. Raise ValueError if that is invalid."""
        return Construction(**msgspec.structs.asdict(self) | changes)

    @property
    def exact_intercept(self) -> int:
        """The intercept of the exact solution, or 0 if the problem has no intercept."""
        return _INTERCEPT if self.intercept else 0

    def get_expansion_arguments(self) -> dict[str, Any]:
        """Return the keywords of `builders.expand_base`."""
        relative_residuals = {"zero": 0, "small": _SMALL_RESIDUALS[self.dtype], "large": 1}
        return {
            "m": self.shape[0],
            "max_entry": _MAX_ENTRIES[self.dtype],
            "relative_residual": relative_residuals[self.residual],
            "ridge": self.ridge,
            "intercept": self.exact_intercept,
        }

    def describe(self) -> str:
        """Return text such as "800x50 float64 spline-surface problem (csr, zero residual, ...)"."""
        (m, n), family = self.shape, LARGE_FAMILIES[self.family]
        details: list[str] = [] if family.is_dense else [self.container]
        if family.is_deficient:
            details.append("rank-deficient")
        if len(family.stiffnesses) > 1:
            details.append(f"stiffness {self.stiffness}")
        if self.ridge:
            details.append(f"ridge {self.ridge:g}")
        if self.intercept:
            details.append("an intercept")
        details += [f"{self.residual} residual", f"seed {self.seed}"]
        return f"{m:,}x{n:,} {self.dtype} {self.family} problem ({', '.join(details)})"


def count_min_rows(family: LargeFamily, column_count: int, has_intercept: bool) -> int:
    """Return the fewest rows that a problem of `family` with this many columns can have."""
    return family.rows_per_column * column_count * (2 if has_intercept else 1)
