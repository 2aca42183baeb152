"""NIST's Statistical Reference Datasets for linear regression."""

import re
from decimal import Decimal

from lsqcheck.datasets.dataset import INTERCEPT, CertifiedValues, Dataset, FileOptions
from lsqcheck.datasets.errors import omit_option_advice
from lsqcheck.datasets.exact import ExactColumn, build_ones_column, stack_columns
from lsqcheck.datasets.formats.text import TextFile, open_body_table
from lsqcheck.datasets.tables.columns import read_columns
from lsqcheck.datasets.tables.notation import Notation
from lsqcheck.datasets.tables.rows import normalize_name
from lsqcheck.errors import UsageError

_NUMBER = r"([-+]?\d*\.?\d+(?:[Ee][-+]?\d{1,3})?)"
# A certified parameter: its index, its estimate and its standard error.
_PARAMETER = re.compile(rf"^\s*B(\d{{1,3}})[ \t]+{_NUMBER}[ \t]+{_NUMBER}\s*$", re.MULTILINE)


def is_nist(file: TextFile) -> bool:
    """Return True if `file` starts with the banner of a NIST Statistical Reference Dataset."""
    return "".join(file.head).lstrip().upper().startswith("NIST/ITL STRD")


def read_nist(name: str, file: TextFile, options: FileOptions) -> Dataset:
    """Return the file's own model, with its certified values."""
    header = "".join(file.head)
    _search_header(r"Procedure:\s+Linear Least Squares", header, "a linear least-squares procedure")
    y, *predictors = _read_observations(file, header)

    # The model's formula is abridged with "...", but the certified values list every parameter.
    parameters = _PARAMETER.findall(header)
    indices = [int(index) for index, _, _ in parameters]
    count = int(_search_header(r"(\d{1,9}) Parameters?", header, "the number of parameters")[1])
    if not (indices and predictors) or len(indices) != count or 1 < len(predictors) != max(indices):
        raise UsageError("the certified parameters do not fit the model; get a complete copy")
    has_intercept = indices[0] == 0
    if _is_model_changed(options, y.name, has_intercept=has_intercept):
        raise UsageError("a NIST file states its own model; drop the options that change it")

    residual_sd = _search_header(
        rf"Residual\s+Standard Deviation\s+{_NUMBER}", header, "the residual standard deviation"
    )
    certified = CertifiedValues(
        coefficients=tuple(Decimal(estimate) for _, estimate, _ in parameters),
        standard_errors=tuple(Decimal(error) for _, _, error in parameters),
        residual_sd=Decimal(residual_sd[1]),
        r_squared=Decimal(_search_header(rf"R-Squared\s+{_NUMBER}", header, "R-Squared")[1]),
    )
    columns = [_build_design_column(index, predictors) for index in indices]
    return Dataset(
        name=name,
        columns=tuple(column.name for column in columns),
        A=stack_columns(columns),
        b=stack_columns([y]),
        response=y.name,
        intercept=has_intercept,
        certified=certified,
        abscissae=stack_columns(predictors) if has_intercept and len(predictors) == 1 else None,
    )


def _read_observations(file: TextFile, header: str) -> list[ExactColumn]:
    """Return the response column and then the predictors."""
    # The first "Data:" describes the variables; the second names the columns.
    heading = _search_header(r"^[ \t]*Data:[ \t]+([a-z].*)", header, "the heading of the data")
    first_row = header.count("\n", 0, heading.end()) + 2
    table = open_body_table(file, heading[1].split(), first_row)
    with omit_option_advice():
        columns = read_columns(table, range(table.width), Notation())
    declared = _search_header(r"(\d{1,9}) Observations", header, "the number of observations")
    if (row_count := len(columns[0].numerators)) != int(declared[1]):
        raise UsageError(
            f"the header declares {declared[1]} observations, but there are {row_count}; "
            "get a complete copy"
        )
    return columns


def _is_model_changed(options: FileOptions, response: str, *, has_intercept: bool) -> bool:
    """Return True if an option asks for another model than the certified one."""
    forms = {
        name for name, value in options.contract_keywords.items() if value and value != "classical"
    }
    return bool(
        forms - {"intercept"}
        or options.column_options.keys() - {"response"}
        or options.skip_rows
        or options.degree is not None
        or normalize_name(options.response or response) != normalize_name(response)
        or (has_intercept and options.intercept is False)
    )


def _build_design_column(index: int, predictors: list[ExactColumn]) -> ExactColumn:
    """Return what parameter B`index` multiplies: that predictor, or that power of the only one."""
    if index == 0:
        return build_ones_column(len(predictors[0].numerators), INTERCEPT)
    return predictors[index - 1] if len(predictors) > 1 else predictors[0].raise_to_power(index)


def _search_header(pattern: str, header: str, description: str) -> re.Match[str]:
    """Return the first match of `pattern`, or raise a UsageError that `description` is missing."""
    if match := re.search(pattern, header, re.MULTILINE):
        return match
    raise UsageError(
        f"this NIST file lacks {description}; only complete linear regression sets are read"
    )
