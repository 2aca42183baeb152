"""A solver's contract: which problems it accepts, and how accurate its results are.

Each field is declared once. Its flag, its description and its role in `compare` follow from that.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_type_hints

import msgspec
import numpy as np

from lsqcheck_properties.model.call import CallVariant
from lsqcheck_properties.model.dtypes import PRECISIONS, Dtype

Accuracy = Literal["stable", "forward", "squared"]
CovarianceType = Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
PositiveInt = Annotated[int, msgspec.Meta(ge=1)]
UnitInterval = Annotated[float, msgspec.Meta(ge=0, lt=1)]
ConditionNumber = Annotated[float, msgspec.Meta(ge=1, le=1e300)]
DigitCount = Annotated[float, msgspec.Meta(gt=0, le=16)]
Dtypes = Annotated[tuple[Dtype, ...], msgspec.Meta(min_length=1)]


@dataclass(frozen=True)
class FieldSpec:
    """The metadata of one field of `Contract`.

    `help` is the help text of its flag; a field without it has no flag. `description` is its part
    of `Contract.describe`, with {} for the value. `intersect` combines the values of several
    contracts into the one whose problems they all cover; it is None for a field that concerns the
    results and not the set of problems.
    """

    help: str
    description: str = ""
    intersect: Callable[[Sequence[Any]], Any] | None = None
    metavar: str = "N"
    is_form: bool = False


def _get_min_limit(limits: Iterable[float | None]) -> float | None:
    """Return the least of `limits`, ignoring None and 0; None if none remains."""
    return min(filter(None, limits), default=None)


def _get_max_limit(limits: Iterable[float | None]) -> float | None:
    """Return the greatest of `limits`, ignoring None and 0; None if none remains."""
    return max(filter(None, limits), default=None)


def _unite_names(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the sorted union of the names in `lists`."""
    return tuple(sorted({name for names in lists for name in names}))


def _intersect_names(lists: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Return the names that are in all of `lists`, in the order of the first."""
    return tuple(name for name in lists[0] if all(name in names for names in lists))


def _declare_form(help: str, description: str) -> FieldSpec:
    """Return the spec of a field that enables the form of the same name."""
    return FieldSpec(help, description, all, is_form=True)


class Contract(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """By default: a least-squares solution of any real float64 problem, to rounding error."""

    # The forms, in the order in which they are generated and reduced.
    rolling: Annotated[
        bool, _declare_form("f(A, b, window=w) returns a fit for each row.", "a rolling window")
    ] = False
    expanding: Annotated[
        bool, _declare_form("f(A, b) returns the fit up to each row.", "an expanding window")
    ] = False
    incremental: Annotated[
        bool, _declare_form("A class with add_row, solve and remove_row.", "incremental updates")
    ] = False
    polynomial: Annotated[
        bool, _declare_form("Called as f(t, b, degree=k).", "a polynomial in t")
    ] = False
    intercept: Annotated[
        bool, _declare_form("It fits an intercept of its own.", "an intercept")
    ] = False
    fixed_effects: Annotated[
        bool, _declare_form("Takes fixed_effects=, m x k integer labels.", "fixed effects")
    ] = False
    weights: Annotated[bool, _declare_form("Takes weights=w: minimise Σ wᵢ rᵢ².", "weights")] = (
        False
    )
    frequency_weights: Annotated[
        bool, _declare_form("Takes weights= that count repeated rows.", "weights as counts")
    ] = False
    gls: Annotated[
        bool, _declare_form("Takes error_covariance=V: minimise rᵀV⁻¹r.", "an error covariance")
    ] = False
    # It has no flag, since it is True exactly when `covariance_type` is "cluster".
    clusters: Annotated[bool, _declare_form("", "clusters")] = False
    ridge: Annotated[
        bool, _declare_form("Takes ridge=λ: minimise ‖r‖² + λ‖x‖².", "a ridge penalty")
    ] = False
    nonnegative: Annotated[bool, _declare_form("It minimises within x >= 0.", "x >= 0")] = False
    bounds: Annotated[bool, _declare_form("Takes lower= and upper=, for x.", "bounds on x")] = False
    equality: Annotated[bool, _declare_form("Takes C= and d=: subject to Cx = d.", "Cx = d")] = (
        False
    )
    missing: Annotated[
        bool, _declare_form("It drops rows with NaN in A, b or the weights.", "missing values")
    ] = False
    warm_start: Annotated[
        bool, _declare_form("Takes x0=, which must not change the fit.", "a warm start")
    ] = False

    # The set of problems.
    full_rank: Annotated[bool, FieldSpec("Only problems safely of rank min(m, n).", "", any)] = (
        False
    )
    tall: Annotated[bool, FieldSpec("Only problems with m >= n.", "", any)] = False
    overdetermined: Annotated[
        bool, FieldSpec("Only problems with more rows than fitted parameters.", "", any)
    ] = False
    max_condition: Annotated[
        ConditionNumber | None,
        FieldSpec(
            "Only condition numbers up to K.", "condition number at most {:g}", _get_min_limit, "K"
        ),
    ] = None
    max_rows: Annotated[
        PositiveInt | None, FieldSpec("Only m <= N.", "at most {} row{plural}", _get_min_limit)
    ] = None
    max_cols: Annotated[
        PositiveInt | None, FieldSpec("Only n <= N.", "at most {} column{plural}", _get_min_limit)
    ] = None
    min_rows: Annotated[
        PositiveInt | None, FieldSpec("Only m >= N.", "at least {} row{plural}", _get_max_limit)
    ] = None
    min_cols: Annotated[
        PositiveInt | None, FieldSpec("Only n >= N.", "at least {} column{plural}", _get_max_limit)
    ] = None
    only: Annotated[
        tuple[str, ...],
        FieldSpec("Try only this family. Repeatable.", "only {}", _unite_names, "FAMILY"),
    ] = ()
    skip: Annotated[
        tuple[str, ...],
        FieldSpec("Leave out a family. Repeatable.", "except {}", _unite_names, "FAMILY"),
    ] = ()
    ones_column: Annotated[
        bool, FieldSpec("Only designs whose first column is ones.", "first column all ones", any)
    ] = False
    dtype: Annotated[
        Dtypes, FieldSpec(f"Repeatable: {', '.join(PRECISIONS)}.", "", _intersect_names, "T")
    ] = ("float64",)
    multi_rhs: Annotated[bool, FieldSpec("b may be a matrix.", "several right-hand sides", all)] = (
        False
    )
    empty: Annotated[
        bool, FieldSpec("Also no rows, no columns or no right-hand sides.", "empty arrays", all)
    ] = False
    non_finite: Annotated[
        bool, FieldSpec("Also NaN and infinity: the call must end.", "NaN and infinity", all)
    ] = False
    full_range: Annotated[
        bool, FieldSpec("Also entries out to the edge of the dtype.", "the dtype's full range", all)
    ] = False
    large: Annotated[
        bool,
        FieldSpec(
            "Only large problems with a constructed solution, from 100,000 rows.",
            "large constructed problems",
            any,
        ),
    ] = False

    # The input format.
    sparse: Annotated[bool, FieldSpec("A is a SciPy CSR, CSC or COO array.", "sparse A", all)] = (
        False
    )
    operator: Annotated[
        bool, FieldSpec("A is a SciPy LinearOperator.", "A as an operator", all)
    ] = False
    batched: Annotated[bool, FieldSpec("A is k x m x n, and b is k x m.", "in batches", all)] = (
        False
    )
    may_overwrite: Annotated[
        bool, FieldSpec("It may overwrite A and b.", "may overwrite its input", any)
    ] = False
    # The call variants that the solver's adapter supports, such as a LAPACK driver's LWORK.
    quirks: Annotated[tuple[CallVariant, ...], FieldSpec("", "", _intersect_names)] = ()

    # The results.
    min_norm: Annotated[bool, FieldSpec("It returns the minimum-norm solution.")] = False
    scale_invariant: Annotated[
        bool, FieldSpec("Its accuracy does not depend on the columns' units.", "in any units")
    ] = False
    accuracy: Annotated[
        Accuracy,
        FieldSpec(
            "Backward stable (default); x as accurate as that; or error up to kappa² eps.",
            "{} accuracy",
            metavar="stable|forward|squared",
        ),
    ] = "stable"
    history_dependent: Annotated[
        bool, FieldSpec("Its error may depend on rows that it has removed.", "history-dependent")
    ] = False
    tolerance: Annotated[
        UnitInterval, FieldSpec("Its own stopping tolerance.", "tolerance {:g}", metavar="T")
    ] = 0.0
    rcond: Annotated[
        UnitInterval,
        FieldSpec("It cuts singular values at R times the largest.", "cutoff {:g}", metavar="R"),
    ] = 0.0
    covariance_type: Annotated[
        CovarianceType,
        FieldSpec(
            "classical (default), HC0 to HC3, or cluster, which passes clusters=.",
            "{} covariance",
            metavar="TYPE",
        ),
    ] = "classical"
    min_digits: Annotated[
        DigitCount | None,
        FieldSpec(
            "On your own data: each coefficient's correct digits.", "{:g} digits", metavar="D"
        ),
    ] = None

    def __post_init__(self) -> None:
        """Raise ValueError for contradictory fields, and set the fields that others imply."""
        if self.history_dependent and not (self.rolling or self.incremental):
            raise ValueError("--history-dependent needs --rolling or --incremental")
        is_inexact = self.tolerance or self.rcond or self.accuracy != "stable"
        if is_inexact and self.dtype == ("rational",):
            raise ValueError(
                "dtype rational allows no error, so it contradicts tolerance, rcond and accuracy"
            )
        if self.clusters and self.covariance_type not in ("classical", "cluster"):
            raise ValueError(f"clusters need covariance_type cluster, not {self.covariance_type}")
        if self.clusters or self.covariance_type == "cluster":
            msgspec.structs.force_setattr(self, "clusters", True)
            msgspec.structs.force_setattr(self, "covariance_type", "cluster")
        if self.frequency_weights:
            msgspec.structs.force_setattr(self, "weights", True)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate a user's keywords, and raise a ValueError that names an invalid one.

        A single value may stand for a list of one, and NumPy scalars and dtypes are accepted.
        """
        fields = {key: _convert_to_builtin(value) for key, value in keywords.items()}
        for key in fields.keys() & FIELD_SPECS.keys():
            if isinstance(getattr(DEFAULT_CONTRACT, key), tuple):
                values = fields[key] if isinstance(fields[key], list | tuple) else [fields[key]]
                fields[key] = list(dict.fromkeys(map(_convert_to_builtin, values)))
        try:
            return msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            raise ValueError(f"bad contract: {format_validation_error(error)}") from None

    @classmethod
    def from_intersection(cls, contracts: Sequence[Contract]) -> Self:
        """Return the contract for the problems that all `contracts` cover, or raise ValueError."""
        fields = {
            name: spec.intersect([getattr(contract, name) for contract in contracts])
            for name, spec in FIELD_SPECS.items()
            if spec.intersect
        }
        if not fields["dtype"]:
            raise ValueError("the solvers have no dtype in common; choose one with --dtype")
        for name in (*FORM_NAMES, "batched", "sparse", "operator"):
            if any(getattr(contract, name) != fields[name] for contract in contracts):
                raise ValueError(
                    f"only some of the solvers have {format_flag(name)} in their contract, so "
                    f"their arguments differ: give {format_flag(name)} or "
                    f"{format_flag('no_' + name)} for all"
                )
        return cls(**fields)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the given fields changed."""
        return msgspec.structs.replace(self, **changes)

    @property
    def forms(self) -> list[str]:
        """The names of the enabled forms."""
        return [name for name in FORM_NAMES if getattr(self, name)]

    @property
    def min_excess_rows(self) -> int | None:
        """The minimum of m - n, where n excludes any intercept; None if A may be wide."""
        if self.tall or self.overdetermined:
            return self.intercept + self.overdetermined
        return None

    def allows_shape(self, m: int, n: int) -> bool:
        """Return True if an m x n matrix A is within the contract's limits on size and shape."""
        return (
            (self.min_rows or 0) <= m <= (self.max_rows or math.inf)
            and (self.min_cols or 0) <= n <= (self.max_cols or math.inf)
            and (self.min_excess_rows is None or m - n >= self.min_excess_rows)
        )

    def describe(self) -> str:
        """Return the contract as text, such as "least squares, any real float64 problem"."""
        adjectives = ["full-rank"] if self.full_rank else []
        if self.overdetermined:
            adjectives.append("overdetermined")
        elif self.tall:
            adjectives.append("tall")
        adjectives.append("real float64" if self.dtype == ("float64",) else " or ".join(self.dtype))
        phrases = [
            "minimum-norm least squares" if self.min_norm else "least squares",
            f"any {' '.join(adjectives)} problem",
        ]
        for name, spec in FIELD_SPECS.items():
            value = getattr(self, name)
            if spec.description and value != getattr(DEFAULT_CONTRACT, name):
                value = " and ".join(value) if isinstance(value, tuple) else value
                phrases.append(spec.description.format(value, plural="" if value == 1 else "s"))
        return ", ".join(phrases)


DEFAULT_CONTRACT = Contract()
FIELD_SPECS: dict[str, FieldSpec] = {
    name: hint.__metadata__[-1]
    for name, hint in get_type_hints(Contract, include_extras=True).items()
    if name in Contract.__struct_fields__
}
FORM_NAMES = [name for name, spec in FIELD_SPECS.items() if spec.is_form]


def format_flag(name: str) -> str:
    """Return the command-line flag of the field `name`: "--min-norm" for "min_norm"."""
    return f"--{name.replace('_', '-')}"


def format_validation_error(error: msgspec.ValidationError) -> str:
    """Return the message of `error`, with key names in place of JSON paths."""
    message = str(error).replace("Object contains unknown field", "unknown key")
    return message.replace(" - at `$.", " for `")


def _convert_to_builtin(value: Any) -> Any:
    """Return the name of a dtype, the Python value of a NumPy scalar, or `value` itself."""
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    return value.item() if isinstance(value, np.generic) else value
