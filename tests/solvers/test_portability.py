"""A seed gives a solver the same problems on every system."""

import zlib

import pytest

from lsqcheck.engine.plan import generate_run
from lsqcheck_properties.model.contract import Contract

# As computed on Linux. Update it after a deliberate change to the generators.
EXPECTED_CHECKSUM = 3774243255


@pytest.mark.windows
def test_the_seeded_sweep_has_the_problems_that_it_has_on_linux():
    # These shapes are too large for Hypothesis to draw, so every problem is from the sweep.
    contract = Contract(dtype=("float64", "float32", "int64"), min_rows=21, max_rows=40, max_cols=8)
    checksum = 0
    for reference in generate_run(contract, 0, 100):
        for array in reference.problem:
            checksum = zlib.crc32(array.tobytes(), checksum)
    assert checksum == EXPECTED_CHECKSUM
