"""The benchmark's mutations, and the family that its survivors called for."""

import numpy as np

from benchmarks.lapack_source import iter_mutants
from lsqcheck_properties.generation.families.registry import FAMILIES
from lsqcheck_properties.model.random_source import RandomSource

_ROUTINE = """\
      IF( M.LT.0 ) INFO = -1
      CALL XERBLA( 'DTOY', -INFO )
*     A comment on M + 1.
      DO 10 I = 2, K
         CALL DORMQR( 'Left', 'T', X**P )
   10 CONTINUE
"""


def test_only_the_statements_after_the_argument_checks_are_mutated(tmp_path):
    (tmp_path / "SRC").mkdir()
    (tmp_path / "SRC" / "dtoy.f").write_text(_ROUTINE)
    changes = [(mutant.line, mutant.old, mutant.new) for mutant in iter_mutants(tmp_path, "dtoy")]
    assert changes == [(4, "I", "J"), (4, "2", "3"), (5, "'Left'", "'R'"), (5, "'T'", "'N'")]


def test_clustered_columns_lose_their_norms_to_cancellation():
    for seed in "abcdef":
        A = FAMILIES["clustered-columns"].build(RandomSource(seed), 60, 40)
        unit = A / np.linalg.norm(A, axis=0)
        assert np.triu(unit.T @ unit, 1).max() > 1 - 1e-8
