"""Hypothesis strategies for least-squares problems."""

from lsqcheck_properties.strategies import create_problem, matrices, problems

__all__ = ["create_problem", "matrices", "problems"]
