"""Which generated problems are judged: those within the contract that the oracle solves quickly."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import compute_magnitudes, scale_by_power_of_two
from lsqcheck_properties.model.problem import Problem
from lsqcheck_properties.model.reference import ReferenceSolution
from lsqcheck_properties.model.spectrum import normalize_array

_MAX_GROUP_SIZE = 64
# The range check needs the exact solution, which is costly for a large ill-posed problem. In double
# precision and at moderate scales, such a problem is in range anyway.
_MAX_SIZE_FOR_RANGE_CHECK = 16
_MAX_MODERATE_EXPONENT = 199
_DOUBLE_EPS = 2.0**-52

# Limits on min(m, n) for a matrix that is singular only to working precision.
_MAX_SIZE_ALWAYS_AFFORDABLE = 64
_MAX_SIZE_WITH_SHORT_ENTRIES = 260
_MAX_SIZE_WITH_COLUMN_SCALING = 520
_SHORT_ENTRY_BITS = 20
_MAX_KAPPA = 1e14
_MAX_KAPPA_IF_DEFICIENT = 1e5


def filter_admissible(
    problems: Iterable[Problem], contract: Contract, expected_count: int = 1
) -> Iterator[ReferenceSolution]:
    """Yield the reference solution of each problem that is valid, covered, in range and affordable.

    The first `expected_count` problems take each step together, which keeps the step's code in the
    processor's cache. Later ones are read one at a time, so `problems` may be endless.
    """
    problems = iter(problems)
    while group := list(islice(problems, min(max(expected_count, 1), _MAX_GROUP_SIZE))):
        candidates = [_create_reference(problem, contract) for problem in group]
        affordable = filter(_is_affordable, filter(None, candidates))
        covered = [reference for reference in affordable if reference.is_covered_by(contract)]
        for attribute in ("rank", "kappa", "scale_exponents"):
            for reference in covered:
                getattr(reference, attribute)
        admissible = [reference for reference in covered if _is_in_range(reference, contract)]
        expected_count -= len(admissible)
        yield from admissible


def is_admissible(problem: Problem, contract: Contract) -> bool:
    """Return True if `problem` is valid, covered by `contract`, in range and affordable."""
    return any(filter_admissible([problem], contract))


def _create_reference(problem: Problem, contract: Contract) -> ReferenceSolution | None:
    """Return the reference solution, or None if `problem` is invalid or has the wrong structure."""
    try:
        return ReferenceSolution(problem) if problem.matches_structure(contract) else None
    except ValueError:
        return None


def _is_in_range(reference: ReferenceSolution, contract: Contract) -> bool:
    """Return `reference.is_in_range(contract)`, or True at once where the scales imply that."""
    is_moderate = max(map(abs, reference.scale_exponents)) <= _MAX_MODERATE_EXPONENT
    is_large = min(reference.m, reference.n) > _MAX_SIZE_FOR_RANGE_CHECK
    if is_large and is_moderate and reference.eps <= _DOUBLE_EPS:
        return True
    return reference.is_in_range(contract)


def _is_affordable(reference: ReferenceSolution) -> bool:
    """Return False if the exact solution would cost as much as thousands of others.

    Iterative refinement fails on a matrix that is singular only to working precision. With many
    columns, such a matrix is kept only if its entries are short, or if column scaling corrects it.
    A very large rank-deficient matrix must also be well-conditioned on its row space.
    """
    full_rank = min(reference.m, reference.n)
    # The oracle treats a complex matrix as a real one of twice the size.
    size = 2 * full_rank if reference.A.dtype.kind == "c" else full_rank
    if size <= _MAX_SIZE_ALWAYS_AFFORDABLE:
        return True
    if size > _MAX_SIZE_WITH_COLUMN_SCALING and _is_singular_without_gap(reference):
        return False  # Decided before the exact rank is computed.
    is_large_and_deficient = size > _MAX_SIZE_WITH_SHORT_ENTRIES and reference.rank < full_rank
    if reference.kappa < (_MAX_KAPPA_IF_DEFICIENT if is_large_and_deficient else _MAX_KAPPA):
        return True
    if is_large_and_deficient or size > _MAX_SIZE_WITH_COLUMN_SCALING:
        return False
    A = normalize_array(reference.standard_form.A)[0]
    column_exponents = np.frexp(compute_magnitudes(A).max(axis=0))[1]
    A = scale_by_power_of_two(A, _SHORT_ENTRY_BITS - column_exponents)
    if size <= _MAX_SIZE_WITH_SHORT_ENTRIES and (np.round(A) == A).all():
        return True
    singular_values = np.linalg.svd(A, compute_uv=False)
    return bool(singular_values[-1] * _MAX_KAPPA > singular_values[0])


def _is_singular_without_gap(reference: ReferenceSolution) -> bool:
    """Return True if A is numerically singular, and ill-conditioned within its numerical rank."""
    spectrum = reference.spectrum
    if spectrum.compute_condition_number(min(reference.m, reference.n)) < _MAX_KAPPA:
        return False
    numerical_rank = int(np.count_nonzero(spectrum.relative_values * _MAX_KAPPA > 1))
    return spectrum.compute_condition_number(numerical_rank) >= _MAX_KAPPA_IF_DEFICIENT
