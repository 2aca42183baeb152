"""The division of a run into shards, and what its seed fixes."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest

from lsqcheck.engine.plan import DEFAULT_CASE_COUNT, generate_run, get_generation_contract, plan_run
from lsqcheck_properties.generation.families.registry import FAMILIES
from lsqcheck_properties.generation.shapes import SIZE_CLASSES
from lsqcheck_properties.generation.shards import DRAWN, Shard, generate_shard
from lsqcheck_properties.model.contract import Contract


def test_the_first_cases_meet_every_family_and_the_run_meets_it_at_every_size():
    shards = list(plan_run(Contract(), 0, DEFAULT_CASE_COUNT))
    assert sum(shard.size for shard in shards) == DEFAULT_CASE_COUNT
    assert {shard.family for shard in shards[:50]} == set(FAMILIES)
    assert sum(shard.size for shard in shards[:50]) < 110
    size_classes = SIZE_CLASSES.keys() - {"blocked", "vast"}
    cells = {(shard.family, shard.size_class) for shard in shards}
    assert cells >= {(family, size_class) for family in FAMILIES for size_class in size_classes}


@pytest.mark.slow
def test_hypothesis_draws_a_thousand_distinct_problems_of_a_default_run():
    problems = [
        reference.problem
        for shard in plan_run(Contract(), 0, DEFAULT_CASE_COUNT)
        if shard.size_class == DRAWN
        for reference in generate_shard(shard, Contract())
    ]
    assert len({problem.fingerprint for problem in problems if problem.seed}) >= 1000
    assert {problem.family for problem in problems} == set(FAMILIES)


def test_a_seed_fixes_the_problems():
    def list_fingerprints(seed):
        references = generate_run(Contract(max_rows=9, max_cols=9), seed, 60)
        return [reference.problem.fingerprint for reference in references]

    assert list_fingerprints(1) == list_fingerprints(1) != list_fingerprints(2)


PRINT_DIGESTS = """
from zlib import crc32
from lsqcheck.engine.plan import generate_run
from lsqcheck_properties.model.contract import Contract

contract = Contract(dtype=("float64", "complex128"), min_rows=21, max_rows=40, max_cols=14)
for reference in generate_run(contract, 0, 120):
    print([crc32(array) for array in reference.problem])
"""


def test_the_sweep_does_not_depend_on_the_blas_kernel_or_the_instruction_set():
    def list_digests(**variables):
        command = [sys.executable, "-c", PRINT_DIGESTS]
        return subprocess.check_output(command, env=os.environ | variables).splitlines()

    extensions = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    digests = list_digests()
    assert len(digests) == 120
    assert digests == list_digests(
        NPY_DISABLE_CPU_FEATURES=" ".join(extensions), OPENBLAS_CORETYPE="Nehalem"
    )


@pytest.mark.parametrize(
    "contract", [Contract(), Contract(incremental=True)], ids=["plain", "machine"]
)
def test_the_drawn_problems_depend_on_the_seed_and_not_on_imported_modules(
    contract, tmp_path, monkeypatch
):
    def list_fingerprints(seed):
        references = generate_shard(Shard(seed, "random", DRAWN, 0, 20), contract)
        return [reference.problem.fingerprint for reference in references]

    expected = list_fingerprints(0)
    name = f"constants_{contract.incremental}"
    (tmp_path / f"{name}.py").write_text(
        f"VALUES = {[index / 100 for index in range(400)]}, {[*range(900)]}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module(name)
    assert expected == list_fingerprints(0) != list_fingerprints(1)


@pytest.mark.parametrize(
    "loose_fields", [{"tolerance": 1e-6}, {"rcond": 1e-5}, {"accuracy": "squared"}], ids=str
)
def test_a_loose_solver_removes_no_problem_from_a_strict_one(loose_fields):
    strict = Contract(full_rank=True, tall=True)
    loose = strict.replace(**loose_fields)
    assert get_generation_contract([loose, strict]) == strict
    assert get_generation_contract([strict, loose]) == strict
    assert get_generation_contract([loose]) == loose
