"""Baselines: known findings, and a snapshot of the run that they came from."""

from lsqcheck.baseline.model import Baseline

__all__ = ["Baseline"]
