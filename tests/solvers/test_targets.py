"""Each kind of SOLVER: parsing, loading under another interpreter, and the reproducer's code."""

import ast
import runpy
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from lsqcheck import worker
from lsqcheck.errors import UsageError
from lsqcheck.process import split_command
from lsqcheck.solvers.source_code import SOLVER_PATH_FILE, build_preset_code
from lsqcheck.solvers.targets import UnknownSolverError, parse_target
from lsqcheck.worker.presets import PRESETS
from lsqcheck_properties.forms import build_problem
from lsqcheck_reports.formatting import join_command
from tests.helpers import read_saved_report, solve_correctly, write_solver_file
from tests.solvers.helpers import FEW_CASES, TALL, build_solver, open_solver

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture(autouse=True)
def restored_imports(monkeypatch):
    """Undoes what a reproducer's code does to `sys.path`, and its import of `solver`."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("solver", None)


def load_reproducer_function(solver, problem=TALL, environment=None):
    """Return `solve`, as the code for a reproducer in another directory defines it."""
    directory = Path("output").absolute()
    directory.mkdir()
    if local_path := solver.target.get_local_path(solver.spec):
        (directory / SOLVER_PATH_FILE).write_text(local_path, encoding="utf-8")
    source = solver.target.get_source(solver.spec, problem, environment or {})
    assert str(Path.cwd()) not in source.code
    (directory / "script.py").write_text(source.code, encoding="utf-8")
    return runpy.run_path(str(directory / "script.py"))["solve"]


@pytest.mark.parametrize(
    ("text", "kind", "is_builtin"),
    [
        ("scipy", "preset", True),
        ("numpy.linalg:lstsq", "python", False),
        (r"C:\My Code\qr.py:solve", "python", False),
        ("lapack:scipy:gels", "lapack", True),
        (r"lapack:C:\lib\openblas.dll:gels", "lapack", False),
        ("cmd:./fit --fast", "command", False),
    ],
)
def test_a_target_is_recognised(text, kind, is_builtin):
    target = parse_target(text)
    assert (target.kind, target.is_builtin) == (kind, is_builtin)


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("cmd:", {}, "names no program"),
        ("cmd:'", {}, "cannot read the command"),
        ("cmd:fit", {"sparse": True}, "passes a SciPy object"),
        ("numpy", {"weights": True}, "numpy does not take --weights; presets that do include"),
        ("scipy-bvls", {"sparse": True}, "scipy-bvls does not take --sparse"),
        ("sklearn-positive", {"sparse": True}, "--nonnegative together with --sparse"),
        ("nnls", {"nonnegative": False}, "nnls cannot be called without --nonnegative"),
        ("lapack:numpy:gels", {"ridge": True}, "does not take --ridge"),
        ("lapack:scipy:dgelsd", {}, "name the driver gelsd, and its precision with --dtype"),
        ("lapack:scipy", {}, "give lapack:LIBRARY:DRIVER"),
        ("lapack:scipy:gels", {"dtype": "rational"}, "LAPACK has no rational routines"),
        ("numpy", {"options": {"rcond": object()}}, "options must be JSON values"),
    ],
)
def test_an_unusable_target_is_refused_with_the_cause(text, keywords, message):
    with pytest.raises(UsageError, match=message):
        build_solver(text, **keywords)


@pytest.mark.parametrize("text", ["nunpy", "module:", "C:/code/qr.py"])
def test_text_of_no_known_syntax_is_an_unknown_solver(text):
    with pytest.raises(UnknownSolverError):
        parse_target(text)


def test_a_backslash_in_a_command_is_a_separator_only_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    assert split_command(r"my\ fit '#1'") == ["my fit", "#1"]
    monkeypatch.setattr(sys, "platform", "win32")
    arguments = [r"C:\Program Files\R\Rscript.exe", r"r\lm.R"]
    assert split_command(join_command(arguments)) == arguments


def test_the_name_of_a_command_has_no_local_directory(working_directory):
    solver = build_solver(f"cmd:{working_directory}/fit --config={working_directory}/a.ini r/lm.R")
    name = solver.target.get_source(solver.spec, TALL, {}).function_name
    assert name == "fit --config=a.ini r/lm.R"


@pytest.mark.parametrize(
    "filename", ["solver.py", pytest.param("my résumé.py", marks=pytest.mark.windows)]
)
def test_a_file_is_found_by_its_absolute_path_and_by_its_reproducer(working_directory, filename):
    (working_directory / "my code").mkdir()
    text = write_solver_file("pass", name=str(working_directory / "my code" / filename))
    with open_solver(text) as session:
        x = session.call(TALL).x
    assert x == pytest.approx(load_reproducer_function(session.solver)(*TALL))
    source = session.solver.target.get_source(session.solver.spec, TALL, {})
    assert "def solve(A, b):" in source.wrapper_source


@pytest.mark.windows
def test_the_code_for_a_lapack_driver_calls_it():
    solve = load_reproducer_function(build_solver("lapack:scipy:gelsd"))
    x = solve(*TALL, quirks=("least-work", "page-start"))["x"]
    assert x == pytest.approx(solve_correctly(*TALL))


def test_the_code_for_a_preset_has_its_options_in_the_call_of_the_library():
    solver = build_solver("scipy-gelsy", options={"cond": np.inf, "a'b": "\n"})
    code = ast.unparse(ast.parse(solver.target.get_source(solver.spec, TALL, {}).code))
    assert "lstsq(A, b, lapack_driver='gelsy', cond=1e309, **{\"a'b\": '\\n'})" in code


@pytest.mark.parametrize("name", ["statsmodels", "pyfixest", "polars-ols"])
def test_the_code_for_a_preset_wraps_its_long_calls_and_dicts(name):
    code = build_preset_code(PRESETS[name].solve, ["A", "b", "weights"], {}, None)
    assert max(map(len, code.splitlines())) <= 100
    assert "    return {\n        'x': " in code


@pytest.mark.parametrize("as_instance", [False, True], ids=["class", "instance"])
def test_an_estimator_gets_its_parameters_from_the_contract(as_instance):
    from sklearn.linear_model import Ridge

    estimator = Ridge(solver="svd") if as_instance else Ridge
    arrays = {"A": [[0.0], [1], [2]], "b": [1.0, 3, 4], "weights": [1, 2, 1], "ridge": 2.0}
    with open_solver(estimator, weights=True, ridge=True, intercept=True) as session:
        result = session.call(build_problem({**arrays, "intercept": True}))
    assert [*result.intercept, *result.x] == pytest.approx([2, 0.75])
    with open_solver(estimator, weights=True, ridge=True) as session:
        assert session.call(build_problem(arrays)).x == pytest.approx([1.75])
    assert not hasattr(estimator, "coef_")


def test_an_estimator_is_loaded_by_the_worker_and_by_its_reproducer():
    Path("solver.py").write_text("""if True:
        import numpy as np

        class Model:
            positive = False

            def fit(self, X, y):
                self.coef_ = np.full(X.shape[1], 2.0 if self.positive else -1.0)
    """)
    problem = build_problem({**TALL.arrays, "nonnegative": True})
    with open_solver("solver:Model", nonnegative=True) as session:
        assert session.call(problem).x.tolist() == [2, 2]
    solve = load_reproducer_function(session.solver, problem, session.environment)
    assert solve(*problem)["x"].tolist() == [2, 2]


@pytest.fixture
def numpy_only_python(working_directory, monkeypatch):
    """The relative path of an interpreter that has NumPy and nothing else."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("bare", symlinks=True)
    (packages,) = working_directory.glob("bare/lib/*/site-packages")
    for path in Path(np.__file__).parent.parent.glob("numpy*"):
        (packages / path.name).symlink_to(path)
    return "bare/bin/python"


def test_another_interpreter_needs_only_numpy(numpy_only_python):
    body = "import importlib.util; assert not importlib.util.find_spec('lsqcheck')"
    with open_solver(write_solver_file(body), python=numpy_only_python) as session:
        assert session.call(TALL).call_error is None
    assert session.environment.keys() == {"python", "numpy", "blas"}


def test_a_missing_library_says_what_to_install(numpy_only_python):
    solver = open_solver("sklearn", python=numpy_only_python)
    with solver as session, pytest.raises(UsageError, match=r"python -m pip install scikit-learn$"):
        session.start()


@pytest.mark.windows
def test_a_run_takes_the_path_of_an_interpreter(cli):
    assert cli("run", "numpy", "--python", sys.executable, *FEW_CASES).exit_code == 0
    assert "blas" in read_saved_report()["environment"]


def test_the_worker_needs_only_python_3_8_and_numpy():
    for path in Path(worker.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 8)).body:
            if isinstance(node, ast.ImportFrom) and not node.level:
                assert node.module.partition(".")[0] in sys.stdlib_module_names
