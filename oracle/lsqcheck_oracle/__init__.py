"""Exact linear least squares. This package knows nothing of solvers or tolerances."""

from lsqcheck_oracle.api import solve
from lsqcheck_oracle.arithmetic.complex_fraction import ComplexFraction
from lsqcheck_oracle.arithmetic.floating_point import (
    default_floating_point,
    with_default_floating_point,
)
from lsqcheck_oracle.arithmetic.inputs import ScaledColumns
from lsqcheck_oracle.cross_check import confirm
from lsqcheck_oracle.forms.arguments import Conflict, build_indicator_matrix, find_conflict
from lsqcheck_oracle.forms.bounds import BoundedSolution
from lsqcheck_oracle.forms.constrained import ConstrainedSolution, EqualitySolution
from lsqcheck_oracle.norms import ErrorNorms, ResidualNorms, SolutionNorms
from lsqcheck_oracle.regression.certified import CertifiedStatistics
from lsqcheck_oracle.regression.estimated import EstimatedStatistics, compute_p_values
from lsqcheck_oracle.regression.formulas import COVARIANCE_TYPES, InferenceOptions
from lsqcheck_oracle.solution import Solution

__all__ = [
    "COVARIANCE_TYPES",
    "BoundedSolution",
    "CertifiedStatistics",
    "ComplexFraction",
    "Conflict",
    "ConstrainedSolution",
    "EqualitySolution",
    "ErrorNorms",
    "EstimatedStatistics",
    "InferenceOptions",
    "ResidualNorms",
    "ScaledColumns",
    "Solution",
    "SolutionNorms",
    "build_indicator_matrix",
    "compute_p_values",
    "confirm",
    "default_floating_point",
    "find_conflict",
    "solve",
    "with_default_floating_point",
]
