"""Small well-conditioned problems, to test that a solver can be called and to warm it up."""

from dataclasses import replace

import numpy as np

from lsqcheck_properties.forms import add_neutral_forms
from lsqcheck_properties.generation.problems import get_containers
from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.contract import Contract
from lsqcheck_properties.model.dtypes import cast_array
from lsqcheck_properties.model.problem import Batch, Problem

# There are several, since a real fault may affect one of them.
_SHAPES = ((7, 3), (5, 2), (3, 2))


def create_smoke_problems(contract: Contract) -> list[Problem]:
    """Return a few well-conditioned problems, as small as `contract` allows, with neutral forms."""
    input_format = InputFormat(container=get_containers(contract)[0])
    batch = Batch() if contract.batched else None
    rng, dtype, problems = np.random.default_rng(0), contract.dtype[0], []
    min_excess_rows = (contract.min_excess_rows or contract.intercept) + contract.fixed_effects
    for default_rows, default_columns in _SHAPES:
        n = max(min(default_columns, contract.max_cols or default_columns), contract.min_cols or 1)
        m = max(n + max(default_rows - default_columns, min_excess_rows), contract.min_rows or 1)
        m = min(m, contract.max_rows or m)
        n = max(min(n, m - min_excess_rows), contract.min_cols or 1)
        A = rng.integers(-2, 3, (m, n)) + 8 * n * np.eye(m, n, dtype=int)
        if contract.ones_column:
            A[:, 0] = 1
        b = rng.integers(1, 10, m)
        problem = Problem.from_system(cast_array(A, dtype), cast_array(b, dtype))
        problem = add_neutral_forms(problem, contract)
        if contract.ridge:
            problem = problem.replace_arrays(ridge=1)  # Some solvers divide by the penalty.
        problems.append(replace(problem, input_format=input_format, batch=batch))
    return problems
