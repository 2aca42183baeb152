"""A least-squares problem as its files state it, and the options that say how to read them."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from lsqcheck.datasets.exact import ExactMatrix, Mask, get_shape, to_floats
from lsqcheck.errors import UsageError

INTERCEPT = "(intercept)"
_SHARED_WITH_CONTRACT = (
    "intercept",
    "nonnegative",
    "covariance_type",
    "frequency_weights",
    "fixed_effects",
    "missing",
    "gls",
)
_COLUMN_OPTIONS = (
    "response",
    "columns",
    "categorical",
    "weights_column",
    "clusters_column",
    "fixed_effects_columns",
)


@dataclass(frozen=True)
class CertifiedValues:
    """NIST's values, to the 15 digits that it publishes."""

    coefficients: tuple[Decimal, ...]
    standard_errors: tuple[Decimal, ...]
    residual_sd: Decimal
    r_squared: Decimal


@dataclass(frozen=True, eq=False)
class Dataset:
    """A problem read from files. A, b and the weights are matrices: a single b is m × 1."""

    name: str
    columns: tuple[str, ...]
    A: ExactMatrix
    b: ExactMatrix
    response: str | None = None
    """The name of b, if the problem is a regression."""
    intercept: bool = False
    """Whether A's first column is ones."""
    certified: CertifiedValues | None = None
    notes: tuple[str, ...] = ()
    """What was not read as data, such as a title or row labels."""
    weights: ExactMatrix | None = None
    keywords: dict[str, Any] = field(default_factory=dict)
    """Further keywords of `solve`. A ridge and constraints do not apply to the intercept."""
    abscissae: ExactMatrix | None = None
    """t, if A's columns are its powers from 0."""
    covariance_type: str = "classical"
    missing_rows: dict[str, Mask] = field(default_factory=dict)
    """The rows in which "A", "b" or "weights" has a missing value. A zero stands in for it."""

    @property
    def shape(self) -> tuple[int, int]:
        """The row count and column count of A."""
        return get_shape(self.A)[0], len(self.columns)

    def to_floats(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return A and b rounded to floats, complex if either is, with NaN in incomplete rows.

        A single b is a vector.
        """
        try:
            A, b = to_floats(self.A), to_floats(self.b)
        except OverflowError:
            raise UsageError(
                f"{self.name}: an entry is too large for float64, so no solver can be "
                "given it; rescale its column"
            ) from None
        if A.dtype != b.dtype:
            A, b = A.astype(complex), b.astype(complex)
        A[self.missing_rows.get("A", [])] = b[self.missing_rows.get("b", [])] = np.nan
        return A, b[:, 0] if b.shape[1] == 1 else b


def get_default_column_name(index: int) -> str:
    """Return the name of the unnamed column at the 0-based `index`."""
    return f"column {index + 1}"


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """One field for each command-line option. None means "detect it from the file".

    A column is given by its name or its number. Rows and columns count from 1, as in an editor.
    """

    # The model.
    response: str | None = None
    columns: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    similar_levels: Literal["merge", "keep"] | None = None
    intercept: bool | None = None
    """By default a regression and a polynomial have one, and a matrix has none."""
    weights_column: str | None = None
    weights_file: Path | None = None
    ridge_value: Fraction | None = None
    nonnegative: bool | None = None
    degree: int | None = None
    covariance_type: str | None = None
    clusters_column: str | None = None
    frequency_weights: bool | None = None
    fixed_effects: bool | None = None
    fixed_effects_columns: tuple[str, ...] = ()
    missing: bool | None = None
    gls: bool | None = None
    error_covariance_file: Path | None = None
    window: int | None = None

    # The file's syntax.
    delimiter: str | None = None
    """One character; a space stands for any run of spaces and tabs."""
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header_row: int | None = None
    """0 if there is no header."""
    skip_rows: tuple[range, ...] = ()
    comments: bool | None = None
    """Whether a row that starts with # or % is a comment."""
    keep_totals: bool = False
    sheet: str | None = None
    matrix_name: str | None = None
    rhs_name: str | None = None
    ignore_array: tuple[str, ...] = ()
    allow_slow: bool = False

    @property
    def contract_keywords(self) -> dict[str, Any]:
        """The contract's fields that these options set or imply."""
        keywords = {name: getattr(self, name) for name in _SHARED_WITH_CONTRACT}
        if self.weights_column or self.weights_file:
            keywords["weights"] = True
        if self.ridge_value is not None:
            keywords["ridge"] = True
        if self.clusters_column:
            keywords["covariance_type"] = self.covariance_type or "cluster"
        if self.fixed_effects_columns:
            keywords["fixed_effects"] = True
        if self.error_covariance_file:
            keywords["gls"] = True
        if self.window:
            keywords["rolling"] = True
        return {name: value for name, value in keywords.items() if value is not None}

    @property
    def requires_file(self) -> bool:
        """Whether an option is set that has no meaning for generated problems."""
        unset: dict[str, Any] = dict.fromkeys(_SHARED_WITH_CONTRACT)
        return replace(self, **unset) != FileOptions()

    @property
    def column_options(self) -> dict[str, Any]:
        """The options that select columns of a table and are set, by field name."""
        return {name: value for name in _COLUMN_OPTIONS if (value := getattr(self, name))}

    @property
    def response_name(self) -> str | None:
        """The response, unless it is a number, which could be any cell and so finds no header."""
        return None if self.response is None or self.response.isdecimal() else self.response

    def is_skipped(self, row_number: int) -> bool:
        """Return True if `row_number` is in one of the ranges of `skip_rows`."""
        return any(row_number in rows for rows in self.skip_rows)

    def clear_column_options(self) -> Self:
        """Return the options for a second file, all of whose columns are read."""
        return replace(self, **{name: getattr(FileOptions, name) for name in _COLUMN_OPTIONS})
