"""Measure whether a real solver's baseline holds on other seeds and other BLAS kernels.

    python -m benchmarks.baselines [--seeds 20] [--cases N] [--baseline-cases N]
        [--max-size N] [PRESET ...]

Each baseline comes from seed 0. The kernels run that seed again, through OPENBLAS_CORETYPE. The
other seeds call the preset in this process, which is faster.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import msgspec

from lsqcheck.baseline.model import Baseline
from lsqcheck.config import find_config
from lsqcheck.engine.campaign import CampaignSettings, run_campaign
from lsqcheck.resolve import resolve_solver
from lsqcheck.worker.presets import PRESETS

PRESET_NAMES = ["textbook", "scipy", "sklearn-ridge", "nnls"]
KERNELS = ["Haswell", "Sandybridge", "Nehalem"]


def run_solver(solver, **settings):
    return run_campaign([solver], CampaignSettings(jobs=1, database=False, **settings))[0]


def holds_against(baseline, solver, label, **settings):
    """Return True if `solver` passes against `baseline`; otherwise print why not."""
    report = run_solver(solver, baseline=baseline, triage_seconds=0, **settings)
    for finding in report.new_findings:
        print(
            f"  {label}: {finding.failures} x {finding.title}. {finding.baseline_note}", flush=True
        )
    if not report.ok and not report.new_findings:
        print(f"  {label}: {report.shortfall or report.accuracy.exceeded_ratios}", flush=True)
    return report.ok


def measure_preset(name, path, arguments):
    """Make the preset's baseline at `path`, and print on how many seeds and kernels it holds."""
    sizes = dict.fromkeys(("max_rows", "max_cols"), arguments.max_size)
    solver, _ = resolve_solver(name, sizes if arguments.max_size else {}, find_config())
    if not path.exists():
        run_solver(solver, cases=arguments.baseline_cases, save_baseline=path)
    baseline = Baseline.from_file(path)
    causes = [entry.cause for entry in baseline.findings]
    print(f"{name}: {baseline.cases} cases, {path.stat().st_size} bytes, {causes}", flush=True)
    local_solver = replace(solver, function=PRESETS[name].solve)
    # Without its seed, the baseline's own problems are not run again beside each other seed.
    unseeded = msgspec.structs.replace(baseline, seed=None)
    seed_count = sum(
        holds_against(unseeded, local_solver, f"seed {seed}", seed=seed, cases=arguments.cases)
        for seed in range(1, arguments.seeds + 1)
    )
    kernel_count = 0
    for kernel in arguments.kernels:
        with patch.dict(os.environ, OPENBLAS_CORETYPE=kernel):  # The solver's process inherits it.
            kernel_count += holds_against(baseline, solver, kernel, cases=baseline.cases)
    print(
        f"{name} holds on {seed_count} of {arguments.seeds} seeds, "
        f"and on {kernel_count} of {len(arguments.kernels)} kernels",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=PRESET_NAMES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--kernels", nargs="*", default=KERNELS)
    parser.add_argument("--cases", type=int, help="for each other seed; by default a full run")
    parser.add_argument("--baseline-cases", type=int)
    parser.add_argument("--max-size", type=int, help="the limit on rows and columns")
    parser.add_argument("--directory", help="where to keep the baselines, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in arguments.names:
            measure_preset(
                name, Path(arguments.directory or temporary_directory, f"{name}.json"), arguments
            )


if __name__ == "__main__":
    main()
