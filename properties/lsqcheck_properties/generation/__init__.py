"""Problem generation, from a `RandomSource` that is either seeded or drawn by Hypothesis.

No entry is computed by BLAS, whose last bits vary by processor. Exact rank deficiency is built
from small integers and powers of two, and the oracle states the rank.
"""
