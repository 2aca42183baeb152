"""The constructions of a large run, and the simpler ones that a failure is shrunk to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, get_args

import numpy as np

from lsqcheck_properties.large.construction import (
    LARGE_FAMILIES,
    MIN_COLUMN_COUNT,
    Construction,
    ResidualSize,
    count_min_rows,
)
from lsqcheck_properties.large.judge import is_covered
from lsqcheck_properties.large.problem import InexactConstructionError, LargeProblem
from lsqcheck_properties.model.contract import Contract, format_flag

DEFAULT_CASE_COUNT = 24
# Sizes lie just past powers of two, where block counts and index types change.
_SPARSE_SHAPES = (100_000, 10_000), (140_001, 32_769), (262_145, 65_537), (1_000_000, 100_000)
_DENSE_SHAPES = (100_000, 20), (131_073, 65), (1_048_577, 17), (100_003, 500)
_RIDGES = 1.0, 4.0
# The plan ends after this many consecutive attempts that give no problem within the contracts.
_MAX_REJECTIONS = 24


def plan_large_run(
    domain: Contract, contracts: Sequence[Contract], seed: int
) -> Iterator[LargeProblem]:
    """Yield problems of `domain` that all `contracts` cover, without end unless there are none.

    Successive problems cycle through the families, and then through the sizes, smallest first.
    Raises ValueError, naming the cause, if no construction fits `domain`.
    """
    cells = _list_cells(domain)
    dtypes = [dtype for dtype in domain.dtype if dtype in ("float64", "float32")]
    if not dtypes:
        raise ValueError(f"--large needs dtype float64 or float32, not {' or '.join(domain.dtype)}")
    containers = ["csr", "csc", "coo"] if domain.sparse else []
    if domain.operator:
        containers.append("operator")
    residuals, rejection_count = get_args(ResidualSize), 0
    for index in count():
        rng = np.random.default_rng([seed % 2**64, index])
        (name, shape), sweep = cells[index % len(cells)], index // len(cells)
        stiffnesses = LARGE_FAMILIES[name].stiffnesses
        fields: dict[str, Any] = {
            "family": name,
            "shape": shape,
            "seed": int(rng.integers(2**31)),
            "residual": residuals[(index % len(cells) + sweep) % len(residuals)],
            "dtype": str(rng.choice(dtypes)),
            "container": str(rng.choice(containers or ["dense"])),
            "ridge": float(rng.choice(_RIDGES)) if domain.ridge else 0.0,
            "intercept": domain.intercept,
        }
        # Half of the problems are the stiffest that the contracts cover.
        start = int(rng.integers(len(stiffnesses))) if rng.random() < 0.5 else 0
        candidates = (Construction(stiffness=value, **fields) for value in stiffnesses[start:])
        problems = (build_covered_problem(candidate, contracts) for candidate in candidates)
        if problem := next(filter(None, problems), None):
            rejection_count = 0
            yield problem
        elif (rejection_count := rejection_count + 1) == _MAX_REJECTIONS:
            return


def _list_cells(domain: Contract) -> list[tuple[str, tuple[int, int]]]:
    """Return each pair of a family and a shape that `domain` allows, or raise ValueError."""
    unsupported = [name for name in domain.forms if name not in ("ridge", "intercept")]
    unsupported += [name for name in ("batched", "ones_column") if getattr(domain, name)]
    if unsupported:
        raise ValueError(f"--large cannot be combined with {format_flag(unsupported[0])}")
    if unknown := set(domain.only) - set(LARGE_FAMILIES):
        raise ValueError(f"{min(unknown)!r} is not a family of --large: see `lsqcheck list`")
    is_dense = not (domain.sparse or domain.operator)
    names = [
        name
        for name, family in LARGE_FAMILIES.items()
        if family.is_dense == is_dense
        and name in (domain.only or LARGE_FAMILIES)
        and name not in domain.skip
        and not (family.is_deficient and domain.full_rank and not domain.ridge)
    ]
    if not names:
        kind = "dense" if is_dense else "sparse"
        raise ValueError(f"no {kind} family of --large is left by --only, --skip and --full-rank")
    cells: dict[tuple[str, tuple[int, int]], None] = {}  # An ordered set.
    error = None
    for m, n in _DENSE_SHAPES if is_dense else _SPARSE_SHAPES:
        for name in names:
            shape = _fit_shape(m, n, name, domain)
            try:
                Construction(
                    family=name,
                    shape=shape,
                    container="dense" if is_dense else "csr",
                    intercept=domain.intercept,
                )
            except ValueError as shape_error:
                error = error or shape_error
            else:
                cells[name, shape] = None
    if not cells:
        raise ValueError(f"no problem of --large fits the size flags: {error}")
    return list(cells)


def _fit_shape(m: int, n: int, family_name: str, domain: Contract) -> tuple[int, int]:
    """Return the shape nearest m x n within the size limits, with enough rows if they allow."""
    rows_per_column = count_min_rows(LARGE_FAMILIES[family_name], 1, domain.intercept)
    m = _clamp(m, domain.min_rows, domain.max_rows)
    n = _clamp(min(n, m // rows_per_column), domain.min_cols, domain.max_cols)
    return _clamp(max(m, rows_per_column * n), None, domain.max_rows), n


def _clamp(value: int, minimum: int | None, maximum: int | None) -> int:
    """Return `value` limited to `minimum` (0 if None) and `maximum` (no limit if None or 0)."""
    value = max(value, minimum or 0)
    return min(value, maximum or value)


def build_covered_problem(
    construction: Construction, contracts: Sequence[Contract]
) -> LargeProblem | None:
    """Return the problem, or None if its dtype cannot hold it or a contract does not cover it."""
    try:
        problem = LargeProblem(construction)
    except InexactConstructionError:
        return None
    return problem if all(is_covered(problem, contract) for contract in contracts) else None


def iter_simplifications(construction: Construction, contract: Contract) -> Iterator[Construction]:
    """Yield constructions within `contract` that reduce one parameter, largest step first."""
    (m, n), family = construction.shape, LARGE_FAMILIES[construction.family]
    min_columns = max(MIN_COLUMN_COUNT, contract.min_cols or 0)
    shapes = [(m // divisor, max(n // divisor, min_columns)) for divisor in (64, 8, 2)]
    shapes += [(m, max(n // divisor, min_columns)) for divisor in (64, 8, 2)]
    shapes += [(m // divisor, n) for divisor in (8, 2)]
    changes: list[dict[str, Any]] = [
        {"shape": shape} for shape in shapes if contract.allows_shape(*shape)
    ]
    changes += [{"residual": "zero"}, {"stiffness": family.stiffnesses[-1]}]
    if construction.container in ("csc", "coo"):
        changes.append({"container": "csr"})
    for change in changes:
        with suppress(ValueError):  # The shape has too few rows for its columns.
            if (simpler := construction.replace(**change)) != construction:
                yield simpler
