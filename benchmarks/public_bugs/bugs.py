"""Bugs of released libraries, each with a predicate and a run that should find it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqcheck_properties.checks.judge import Measurement
from lsqcheck_properties.model.features import compute_features


class ObservedFailure:
    """One failing answer, with the predicates by which a known bug is recognised."""

    def __init__(self, measurement: Measurement, symptoms: tuple[str, ...]) -> None:
        self.problem, self.result = measurement.reference.problem, measurement.result
        self.labels = {*symptoms, *compute_features(measurement.reference)}
        self._reference = measurement.reference

    def has_labels(self, *labels: str, moderate: bool = False) -> bool:
        """Return True if it has these symptoms or features, and if `moderate` no extreme scale."""
        return self.labels >= set(labels) and not (moderate and "extreme-scale" in self.labels)

    def get_peak(self, name: str) -> float:
        return float(np.abs(self.problem.arrays[name]).max(initial=0))

    @property
    def has_huge_x(self) -> bool:
        exact = np.abs(self._reference.exact.to_numpy()).max()
        return np.abs(self.result.x).max() > 1e8 * max(
            exact, self.get_peak("b") / self.get_peak("A")
        )

    @property
    def row_spread(self) -> float:
        sizes = np.abs(self.problem.A).max(axis=1)
        return sizes.max() / np.median(sizes)

    @property
    def has_small_units(self) -> bool:
        """Whether A and b are small enough for an absolute tolerance, but not to underflow."""
        return 1e-250 < self.get_peak("A") * self.get_peak("b") < 1e-9

    @property
    def has_short_step(self) -> bool:
        """Whether the box is narrow, on data too large for an absolute tolerance to matter."""
        width = (self.problem.upper - self.problem.lower).min()
        size = self.get_peak("b") / (self.get_peak("A") or 1)
        return width < 1e-9 * size and self.get_peak("A") * self.get_peak("b") > 1e-3

    @property
    def has_constant_column(self) -> bool:
        A = self.problem.A[self.problem.weights > 0]
        return bool(((A[0] == A).all(axis=0) & (A[0] != 0)).any())

    @property
    def weighted_peak(self) -> float:
        return self.get_peak("A") * self.get_peak("weights") ** 0.5


class BugRun(NamedTuple):
    """`release` and `fixed` each hold a Python version or "npm", then the packages to install."""

    solver: str
    release: str
    bugs: dict[str, Callable[[ObservedFailure], bool]]
    keywords: dict[str, object] = {}  # noqa: RUF012
    fixed: str = ""


def _misses_dependence(failure: ObservedFailure) -> bool:
    return (
        failure.has_labels("wrong", moderate=True)
        and failure.has_labels("deficient") | failure.has_labels("wide")
        and failure.has_huge_x
    )


_SCIPY, _SKLEARN = "3.11 scipy==1.17.1", "3.11 scikit-learn==1.9.1 scipy==1.17.1"
_OLD_NUMPY = "cmd:{python} {source_directory}/wrappers.py"

RUNS = {
    "old-nnls": BugRun(
        "nnls",
        "3.11 scipy==1.14.1",
        {
            "returns 0 in small units": lambda failure: (
                failure.has_labels("wrong")
                and failure.has_small_units
                and not failure.result.x.any()
            ),
            "gives up on a heavy row": lambda failure: (
                failure.result.error_type == "RuntimeError"
                and failure.has_labels(moderate=True)
                and failure.row_spread > 100
            ),
        },
        fixed="3.11 scipy==1.15.3",
    ),
    "nnls": BugRun(
        "nnls",
        _SCIPY,
        {"misses a dependence": _misses_dependence},
    ),
    "new-nnls": BugRun(
        "nnls",
        "3.13 scipy==1.18.1",
        {"returns uninitialised memory for no rows": lambda failure: not failure.problem.shape[0]},
    ),
    "trf": BugRun(
        "scipy-trf",
        "3.13 scipy==1.18.1",
        {
            "never returns on a zero column": lambda failure: failure.has_labels(
                "hangs", "zero-column"
            ),
            "blows up on dependent columns": _misses_dependence,
        },
    ),
    "bvls": BugRun(
        "scipy-bvls",
        _SCIPY,
        {
            "misses a dependence": _misses_dependence,
            "stops on a short step": lambda failure: (
                failure.has_labels("wrong", moderate=True) and failure.has_short_step
            ),
            "has an absolute tolerance": lambda failure: (
                failure.has_labels("wrong") and failure.has_small_units
            ),
        },
    ),
    "ridge-cv": BugRun(
        "sklearn-ridge-cv",
        "3.11 scikit-learn==1.8.0",
        {
            "is far off for a tiny ridge": lambda failure: (
                failure.has_labels("wrong", moderate=True)
                and failure.problem.ridge < 1e-6 * failure.weighted_peak**2
            )
        },
        fixed="3.11 scikit-learn==1.9.0",
    ),
    "linear": BugRun(
        "sklearn-linear",
        _SKLEARN,
        {
            "fits a constant column's rounding error": lambda failure: (
                failure.has_labels("not-shortest") and failure.has_constant_column
            )
        },
        {"min_norm": True},
    ),
    "ridge-svd": BugRun(
        "sklearn-ridge-svd",
        _SKLEARN,
        {
            "cuts at 1e-15": lambda failure: (
                failure.has_labels("wrong", "penalised")
                and failure.weighted_peak < 1e-14
                and not failure.result.x.any()
            )
        },
    ),
    "qr": BugRun(
        "statsmodels-wls-qr",
        "3.11 statsmodels==0.15.0",
        {
            "loses the standard errors": lambda failure: failure.has_labels(
                "wrong-extra", "ill-conditioned", moderate=True
            )
        },
    ),
    "xarray": BugRun(
        "{source_directory}/wrappers.py:fit_xarray_polynomial",
        "3.11 xarray==2023.5.0 numpy==1.26.4 pandas==2.0.3 setuptools",
        {"overwrites b": lambda failure: failure.result.mutated_arrays == "b"},
        {"polynomial": True, "weights": True},
        "3.11 xarray==2023.6.0 numpy==1.26.4 pandas==2.0.3 setuptools",
    ),
    "ml-regression": BugRun(
        "cmd:env NODE_PATH={directory}/node_modules node {source_directory}/polynomial.js",
        "npm ml-regression-polynomial@3.0.0",
        {
            "is wrong for t far from 0": lambda failure: (
                failure.has_labels("wrong")
                and 0 < 100 * np.ptp(failure.problem.t) < failure.get_peak("t") < 1e12
            )
        },
        {"polynomial": True},
    ),
    "pinv": BugRun(
        "numpy-pinv",
        "3.13 numpy==2.4.6",
        {
            "never returns on an infinity": lambda failure: (
                failure.has_labels("hangs") and failure.get_peak("A") == np.inf
            )
        },
        fixed="3.13 numpy==2.5.5",
    ),
    "no-rows": BugRun(
        _OLD_NUMPY,
        "3.6 numpy==1.14.6",
        {
            "raises for no rows": lambda failure: (
                failure.has_labels("raises") and not failure.problem.shape[0]
            )
        },
        {"empty": True},
        "3.6 numpy==1.19.5",
    ),
    "many-sides": BugRun(
        _OLD_NUMPY,
        "3.6 numpy==1.13.3",
        {
            "aborts on many right-hand sides": lambda failure: failure.has_labels(
                "crashes", "multi-rhs"
            )
        },
        {"dtype": "complex128", "multi_rhs": True},
        "3.6 numpy==1.19.5",
    ),
}
