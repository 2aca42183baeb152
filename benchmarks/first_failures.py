"""How soon does a default run catch each planted fault in forms, formats, contracts and outputs?

    python -m benchmarks.first_failures [--seed N] [NAME ...]

It follows the plan of a default run, but drops each solver at its first failure.
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks.solvers import form_faults, input_format_faults, loose_faults, regression_faults
from benchmarks.solvers.spec import collect_solver_specs
from lsqcheck.config import find_config
from lsqcheck.engine.plan import generate_run
from lsqcheck.resolve import resolve_solver
from lsqcheck.solvers.session_pool import open_session
from lsqcheck_properties.checks.judge import judge_result
from lsqcheck_properties.model.contract import Contract


def find_first_failures(specs, seed):
    """Yield each solver's name, the position of its first failure (0 if none), and the symptom."""
    sessions_by_contract = defaultdict(dict)
    for spec in specs:
        solver, _ = resolve_solver(spec.create_solver(), spec.contract, find_config())
        sessions_by_contract[Contract.from_keywords(spec.contract)][spec.name] = open_session(
            solver
        )
    for contract, sessions in sessions_by_contract.items():
        for position, reference in enumerate(generate_run(contract, seed), 1):
            for name, session in list(sessions.items()):
                verdict = judge_result(reference, session.call(reference.problem, np.inf), contract)
                if verdict.failed:
                    del sessions[name]
                    yield name, position, str(verdict).splitlines()[0]
            if not sessions:
                break
        yield from ((name, 0, "missed") for name in sessions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for module in (form_faults, input_format_faults, loose_faults, regression_faults):
        specs = collect_solver_specs(module)
        specs = [spec for spec in specs if spec.name in arguments.names or not arguments.names]
        caught_count = 0
        with np.errstate(all="ignore"):
            for name, position, symptom in find_first_failures(specs, arguments.seed):
                print(f"{name:<48}{position:>7}  {symptom[:60]}", flush=True)
                caught_count += position > 0
        print(f"{module.__name__}: {caught_count} of {len(specs)} caught")


if __name__ == "__main__":
    main()
