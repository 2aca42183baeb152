"""Mutations of a problem, for the targeted search.

Most keep the zero pattern and any exact dependence, which a random perturbation would destroy.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lsqcheck_properties.generation.families.registry import get_families
from lsqcheck_properties.generation.problems import VARIATIONS, generate_problems
from lsqcheck_properties.generation.rhs import draw_rhs
from lsqcheck_properties.generation.transformations import TRANSFORMATIONS
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import Array, scale_by_power_of_two
from lsqcheck_properties.model.problem import Axis, Problem
from lsqcheck_properties.model.random_source import RandomSource
from lsqcheck_properties.model.spectrum import normalize_array

_FRESH_PROBLEM_PROBABILITY = 0.2
_DELETION_PROBABILITY = 0.1


def generate_mutations(
    source: RandomSource, parent: Problem, contract: Contract
) -> Iterator[Problem]:
    """Yield, without end, mutations of `parent` and fresh problems of about its shape."""
    families = [family.name for family in get_families(contract)]
    parent_family = parent.family if parent.family in families else families[0]
    while True:
        if source.draw_boolean(_FRESH_PROBLEM_PROBABILITY):
            growth = source.choose((0, 0, 0, 1, -1, min(parent.shape) // 4))
            m, n = (max(length + growth, 1) for length in parent.shape)
            family = source.choose((parent_family, source.choose(families)))
            yield from generate_problems(source, family, (m, n), contract)
        else:
            yield mutate_problem(source, parent, contract, source.choose((1, 1, 2, 3, 5, 8)))


def draw_restart_problem(source: RandomSource, parent: Problem, contract: Contract) -> Problem:
    """Return a problem of any family, with the shape and dtype of `parent` and no variations."""
    family = source.choose(get_families(contract)).name
    contract = contract.replace(dtype=(parent.dtype,), multi_rhs=False, skip=tuple(VARIATIONS))
    problems = generate_problems(source, family, parent.shape, contract)
    return next((problem for problem in problems if problem.size), parent)


@np.errstate(all="ignore")
def mutate_problem(
    source: RandomSource, parent: Problem, contract: Contract, mutation_count: int = 1
) -> Problem:
    """Return `parent`, outside any batch, after `mutation_count` random mutations."""
    source.set_dtype(parent.dtype)
    problem = replace(parent, batch=None, seed="")
    for _ in range(mutation_count):
        if source.draw_boolean(_DELETION_PROBABILITY) and min(problem.shape) > 2:
            problem = _delete_row_or_column(source, problem)
        else:
            problem = _mutate_array(source, problem, contract)
    return problem


def _delete_row_or_column(source: RandomSource, problem: Problem) -> Problem:
    """Return `problem` without a row, a column or both, which tightens its bounds and cutoffs."""
    m, n = problem.shape
    i, j = source.draw_integer(0, m - 1), source.draw_integer(0, n - 1)
    row: dict[Axis, slice] = {"rows": slice(i, i + 1)}
    column: dict[Axis, slice] = {"columns": slice(j, j + 1)}
    deletions = [row | column] if m == n else [row if m > n else column, row | column]
    return problem.delete_slices(source.choose(deletions))


def _mutate_array(source: RandomSource, problem: Problem, contract: Contract) -> Problem:
    """Return `problem` with one array changed, usually A; or unchanged, if that overflows."""
    names = [name for name, spec in problem.array_specs.items() if spec.kind in ("entry", "real")]
    name = source.choose(names) if source.draw_boolean(0.25) else names[0]
    # The array is mutated at scale 1, so that no intermediate value overflows.
    array, exponent = normalize_array(np.atleast_1d(problem.arrays[name]))
    if name == "b" and "A" in problem.arrays and array.ndim == 1 and source.draw_boolean(0.5):
        array = draw_rhs(source, normalize_array(problem.A)[0])
    elif name == "A" and "twists" not in contract.skip and source.draw_boolean(0.1):
        transformed = source.choose(TRANSFORMATIONS)(source, array.copy())
        array = transformed if transformed.shape == array.shape else array
    elif array.size:
        matrix = np.atleast_2d(array)
        _mutate_rows_in_place(source, matrix if source.draw_boolean(0.5) else matrix.T)
    array = scale_by_power_of_two(array, exponent).reshape(problem.arrays[name].shape)
    return problem.replace_arrays(**{name: array}) if np.isfinite(array).all() else problem


def _mutate_rows_in_place(source: RandomSource, M: Array) -> None:
    """Scale, combine, swap, copy or perturb rows of M. Pass the transpose to change columns."""
    target, other = (source.draw_integer(0, len(M) - 1) for _ in range(2))
    factor = source.choose((2, 0.5, -1, 1.5, 0.75, 1.25, 0.875, 4, 0.25))
    match source.draw_integer(0, 10):
        case 0 | 1:
            M[target] *= factor
        case 2:
            M[target] += M[other] * source.choose((1, -1, factor))
        case 3:
            M[[target, other]] = M[[other, target]]
        case 4:  # The same problem, with other rounding errors.
            M *= source.choose((3, 5, 4 + source.draw_epsilon()))
            M /= 4
        case 5:
            M *= 1 + source.draw_real_normal(*M.shape) * 2.0 ** -source.draw_integer(1, 10)
        case 6 | 7:  # One more dependence.
            M[target] = M[other] * source.choose((0, 0, 1))
        case 8:
            M[:] = M[source.draw_permutation(len(M))]
        case _ if nonzero := np.flatnonzero(M).tolist():
            for _ in range(source.choose((1, 2, 1 + min(len(nonzero) // 4, 20)))):
                target, other = source.choose(nonzero), source.choose(nonzero)
                M.flat[target] = source.choose((M.flat[other], M.flat[target] * factor))
