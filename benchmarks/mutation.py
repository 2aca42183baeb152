"""Mutation testing: do the tests detect one small change to the judge, or to the oracle?

    python -m benchmarks.mutation judge|oracle [--seconds S] [--only FILE[:LINE] ...]

The tests run once, to record which lines each one covers. Each mutant then replaces one function or
constant in a forked process, so this needs POSIX. It runs only the tests that cover the mutant,
starting with those that killed earlier ones. Surviving mutants are printed.
"""

import argparse
import ast
import gc
import os
import resource
import signal
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import CodeType, FunctionType

import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).parent.parent.resolve()
PROPERTIES, ORACLE = ROOT / "properties/lsqcheck_properties", ROOT / "oracle/lsqcheck_oracle"
# For each target: the files to mutate, and the arguments of pytest.
TARGETS = {
    "judge": (
        [
            *PROPERTIES.glob("checks/*.py"),
            *PROPERTIES.glob("outputs/*.py"),
            *(PROPERTIES / f"model/{name}.py" for name in ("reference", "spectrum")),
        ],
        ["tests/properties", "-m", "not slow"],
    ),
    # The trusted code: everything except the candidates and the cross-check in mpmath.
    "oracle": (
        [
            path
            for path in ORACLE.rglob("*.py")
            if path.parent.name != "candidates" and path.stem != "cross_check"
        ],
        ["tests/oracle"],
    ),
}
SWAPS = [
    *[(ast.Add, ast.Sub), (ast.Mult, ast.Div), (ast.And, ast.Or), (ast.LShift, ast.RShift)],
    *[(ast.Eq, ast.NotEq), (ast.Lt, ast.GtE), (ast.Gt, ast.LtE), (ast.Is, ast.IsNot)],
    *[(ast.In, ast.NotIn), ("min", "max"), ("any", "all"), ("real", "imag"), ("pass", "fail")],
]
REPLACEMENTS = dict(SWAPS) | {new: old for old, new in SWAPS} | {"undecided": "pass"}
MAX_MEMORY_BYTES = 4 << 30


def iterate_mutations(node):
    """Yield (field, new value) for each mutation of this AST node."""
    for field, value in ast.iter_fields(node):
        if field == "op" and type(value) in REPLACEMENTS:
            yield field, REPLACEMENTS[type(value)]()
        elif field == "ops":
            for index, operator in enumerate(value):
                yield field, [*value[:index], REPLACEMENTS[type(operator)](), *value[index + 1 :]]
        elif field == "test":
            yield from ((field, ast.Constant(truth)) for truth in (True, False))
        elif field == "values" and isinstance(node, ast.BoolOp):
            for index in range(len(value)):
                yield field, [*value[:index], *value[index + 1 :], value[index - 1]]
        elif isinstance(value, str) and value in REPLACEMENTS:
            yield field, REPLACEMENTS[value]
        elif isinstance(node, ast.Constant) and isinstance(value, bool):
            yield field, not value
        elif isinstance(node, ast.Constant) and isinstance(value, int | float):
            yield field, 2 * value or 1


def find_signature_nodes(statement):
    """Return the nodes of annotations, defaults and decorators, which are in no function's code."""
    roots = []
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef):
            roots += filter(None, [node.args, node.returns, *node.decorator_list])
        elif isinstance(node, ast.AnnAssign):
            roots.append(node.annotation)
    return {node for root in roots for node in ast.walk(root)}


def iterate_mutants(path):
    """Yield (tree, statement, node, original text). The tree stays mutated until the next one."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for statement in tree.body:
        skipped = find_signature_nodes(statement)
        for node in ast.walk(statement):
            for field, value in [] if node in skipped else list(iterate_mutations(node)):
                original_text, original = format_node(node), getattr(node, field)
                setattr(node, field, value)
                yield ast.fix_missing_locations(tree), statement, node, original_text
                setattr(node, field, original)


def format_node(node):
    return ast.unparse(node).splitlines()[0]


def install_mutant(path, tree, statement, functions):
    """Replace the loaded constants and functions of `path` by those of the mutated `tree`."""
    if isinstance(statement, ast.Assign):
        modules = [module for name, module in sys.modules.items() if name.startswith("lsqcheck")]
        source_module = next(module for module in modules if module.__file__ == str(path))
        values = {}
        exec(compile(ast.Module([statement], []), path, "exec"), vars(source_module), values)
        for name, value in values.items():
            original = getattr(source_module, name)
            for module in modules:
                if vars(module).get(name) is original:
                    setattr(module, name, value)
    codes = [compile(tree, str(path), "exec")]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for function in functions[get_code_key(code)]:
            if function.__code__.co_freevars == code.co_freevars:
                function.__code__ = code


def get_code_key(code):
    return code.co_filename, code.co_qualname, code.co_firstlineno


def run_test(item):
    """Run one collected test, and return True if it passes."""
    return not any(report.failed for report in runtestprotocol(item, log=False, nextitem=None))


def shuffle_indices(indices):
    """Return `indices` in a scrambled order that is the same in every run."""
    return sorted(indices, key=lambda index: hash((index, 0.5)))


class MutationPlugin:
    """A pytest plugin that replaces the test loop once the tests are collected."""

    def __init__(self, paths, seconds, selected_locations):
        self.paths = sorted(paths, key=lambda path: (path.parent.name, path.name))
        self.seconds, self.selected_locations = seconds, set(selected_locations or ())
        self.tests_by_line, self.durations, self.kill_counts = defaultdict(set), {}, Counter()

    def pytest_runtestloop(self, session):
        self.items, self.functions = session.items, defaultdict(list)
        seconds_by_function = Counter()  # A test function with many cases gives a sample of them.
        for index in shuffle_indices(range(len(self.items))):
            name = self.items[index].originalname
            if seconds_by_function[name] < 2 * self.seconds:
                self.record_coverage(index)
                seconds_by_function[name] += self.durations[index]
        for value in gc.get_objects():
            if isinstance(value, FunctionType):
                self.functions[get_code_key(value.__code__)].append(value)
        gc.freeze()
        outcomes = Counter()
        for path in self.paths:
            for tree, statement, node, original_text in iterate_mutants(path):
                location = f"{path.name}:{node.lineno}"
                if self.selected_locations and not {location, path.name} & self.selected_locations:
                    continue
                is_killed = self.is_killed(path, tree, statement, node)
                outcomes[is_killed] += 1
                if not is_killed:
                    print(f"{location}: {original_text}  ->  {format_node(node)}", flush=True)
        print(f"{outcomes[True]} of {outcomes.total()} mutants killed")
        return True

    def record_coverage(self, index):
        """Run the test with this index, and record its duration and the lines that it covers."""
        filenames = set(map(str, self.paths))

        def trace_call(frame, event, argument):
            return trace_line if frame.f_code.co_filename in filenames else None

        def trace_line(frame, event, argument):
            self.tests_by_line[frame.f_code.co_filename, frame.f_lineno].add(index)
            return trace_line

        start = time.process_time()
        sys.settrace(trace_call)
        has_passed = run_test(self.items[index])
        sys.settrace(None)
        self.durations[index] = time.process_time() - start
        if not has_passed:
            pytest.exit(f"{self.items[index].nodeid} fails with no mutant")

    def order_tests(self, filename, lines):
        """Return the tests that cover `lines`: earlier killers, then each function in turn."""
        tests = set().union(*(self.tests_by_line[filename, line] for line in lines))
        case_counts, priorities = Counter(), {}
        for index in shuffle_indices(tests):
            name = self.items[index].originalname
            case_counts[name] += 1
            cost = case_counts[name] * (self.durations[index] + 0.01)
            priorities[index] = -self.kill_counts[filename, index], cost
        return sorted(tests, key=priorities.get)

    def is_killed(self, path, tree, statement, node):
        """Return True if a test fails, crashes or hangs with the mutant, in a forked process."""
        is_constant = isinstance(statement, ast.Assign)
        lines = range(tree.body[-1].end_lineno + 1) if is_constant else [node.lineno]
        tests = self.order_tests(str(path), lines)
        reader, writer = os.pipe()
        if not (child := os.fork()):
            signal.setitimer(signal.ITIMER_PROF, 2 * self.seconds + 3)
            resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stderr__.fileno())
            install_mutant(path, tree, statement, self.functions)
            start = time.process_time()
            for index in tests:
                if not run_test(self.items[index]):
                    os.write(writer, str(index).encode())
                    os._exit(1)
                if time.process_time() - start > self.seconds:
                    break
            os._exit(0)
        os.close(writer)
        status = os.waitpid(child, 0)[1]
        if killer := os.read(reader, 20):
            self.kill_counts[str(path), int(killer)] += 1
        os.close(reader)
        return status != 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=2, help="of tests for each mutant")
    parser.add_argument("--only", nargs="+", metavar="FILE[:LINE]")
    parser.add_argument("--tests", nargs="+", metavar="PATH", help="instead of the target's")
    arguments = parser.parse_args()
    paths, tests = TARGETS[arguments.target]
    flags = ["-qs", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    plugin = MutationPlugin(paths, arguments.seconds, arguments.only)
    pytest.main([*flags, *(arguments.tests or tests)], [plugin])


if __name__ == "__main__":
    main()
