"""Solvers whose faults, or lack of them, are known: the ground truth for the benchmarks."""
