"""The families of matrices. Each is written once, for the seeded sweep and for Hypothesis.

A builder takes a `RandomSource`, m and n, and returns a matrix of at most m x n. The first line of
its docstring is its summary in `lsqcheck list`. Its numeric literals are only the probabilities
and the options of its random choices.
"""
