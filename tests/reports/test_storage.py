"""Stored files read back exactly, in every format so far, and invalid ones are refused."""

import json
import os
from fractions import Fraction
from pathlib import Path

import jsonschema
import msgspec
import numpy as np
import pytest

import lsqcheck
from lsqcheck.baseline import Baseline
from lsqcheck.files import read_stored_file
from lsqcheck_properties.model.call import InputFormat
from lsqcheck_properties.model.problem import Batch
from lsqcheck_reports.model import Case, ExpectedOutput
from lsqcheck_reports.model.storage import FORMAT, decode_stored_file, encode_json
from tests.helpers import ROOT
from tests.reports.factories import B, make_problem

FILE_TYPES = {"report": lsqcheck.Report, "case": Case, "baseline": Baseline}
STORED_PATHS = sorted(Path(__file__).parent.glob("format-*/*.json"))
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    **msgspec.json.schema(lsqcheck.Report),
}
INF, NAN = np.inf, np.nan

PROBLEMS = {
    "float64": make_problem(
        A=[[-0.0, 5e-324], [np.pi, 1.7976931348623157e308]], b=[[1, 2], [3, 4]]
    ),
    "float32": make_problem("float32", A=[[0.1, 1e-45]], b=[3], weights=[0.3], ridge=0.1),
    "complex": make_problem("complex64", A=[[0.1 - 2j, complex(-0.0, 1e-40)]], b=[1j], weights=[2]),
    "int64": make_problem("int64", A=[[2**62 + 1, -7]], b=[1], ridge=0.5),
    "rational": make_problem(
        "rational", A=[[Fraction(-1, 3), 10**5000]], b=[1], ridge=Fraction(1, 7)
    ),
    "bounds": make_problem(lower=[-INF, -0.0], upper=[1, INF], intercept=True),
    "rational bounds": make_problem("rational", lower=[-INF, 0], upper=[Fraction(1, 3), INF]),
    "equality": make_problem(C=[[1, 1]], d=[1]),
    "polynomial": make_problem(t=B, degree=0, nonnegative=True),
    "not finite": make_problem(A=[[NAN, -NAN], [INF, -INF]], b=[NAN, 1]),
    "complex, not finite": make_problem("complex128", A=[[complex(1, NAN)]], b=[complex(-INF, 0)]),
    "no rows": make_problem("complex128", A=np.zeros((0, 3)), b=np.zeros((0, 2)), weights=[]),
    "no columns": make_problem("rational", A=np.zeros((4, 0))),
    "no rhs": make_problem(b=np.zeros((4, 0))),
    "sparse": make_problem(
        input_format=InputFormat("fortran+c", "csc", ("unsorted", "duplicates"))
    ),
    "batch": make_problem(ridge=2, batch=Batch((make_problem(b=-B, ridge=2).arrays,), 1)),
}


def get_bits(problem):
    return {
        name: (
            array.dtype,
            array.shape,
            array.tolist() if array.dtype == object else array.tobytes(),
        )
        for name, array in (problem.arrays | problem.get_arguments()).items()
    }


@pytest.mark.parametrize("name", PROBLEMS)
def test_case_reads_back_bit_for_bit(name):
    problem = PROBLEMS[name]
    loaded = decode_stored_file(encode_json(Case.from_problem(problem)), Case).to_problem()
    assert get_bits(loaded) == get_bits(problem)
    assert (loaded.forms, loaded.input_format) == (problem.forms, problem.input_format)


def contains_values(new, old):
    """Return True if every value of the old file is in the new one, under the same keys."""
    if isinstance(old, dict):
        return all(contains_values(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains_values, new, old, strict=False))
    return new == old


@pytest.mark.parametrize("path", STORED_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_stored_files_still_open_whole(path, working_directory):
    kind = path.stem.partition("-")[0]
    opened = read_stored_file(path, FILE_TYPES[kind], kind)
    fields = json.loads(path.read_bytes()) | {"format": FORMAT}
    if kind == "baseline" and path.parent.name != f"format-{FORMAT}":
        # The statistics of an earlier baseline are converted; its entries are kept.
        for entry in fields["findings"]:
            for key in ("rate", "problems", "families"):
                entry.pop(key, None)
    assert contains_values(json.loads(encode_json(opened)), fields)
    if kind == "case" and not opened.construction:
        assert opened.to_problem().dtype == opened.dtype
    if kind == "report":
        opened.error_histogram = []  # The plot is slow to draw.
        lsqcheck.write_report(opened, "out")
        assert lsqcheck.load_report("out/report.json") == opened
        jsonschema.validate(json.loads(encode_json(opened)), SCHEMA)


def test_timeout_of_format_1_is_migrated():
    fields = json.loads((STORED_PATHS[0].parent / "report.json").read_bytes())
    fields["findings"][0]["example"]["message"] = "no answer within 42 s"
    assert decode_stored_file(json.dumps(fields), lsqcheck.Report).findings[0].example.waited == 42


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wieghts": [1]}, "unknown key `wieghts`"),
        ({"format": 1, "weights": [1]}, "unknown key `weights` in a file of format 1"),
        ({"before": {"dtype": "float64", "A": [[1]], "b": [1], "tall": True}}, "`tall`"),
        ({"solver": {"name": "a", "target": "a", "env": {}}}, "`env`"),
        ({"others": [{"A": [[1]], "b": [1], "dtype": "int64"}]}, "`dtype`"),
        ({"format": 4}, "format 4"),
        ({"lower": [0]}, "lacks 'upper'"),
        ({"weights": [1, 2]}, "shape mismatch: weights"),
        ({"weights": ["nan"]}, "weights"),
        ({"dtype": "float32", "b": [1e300]}, "b is not"),
        ({"dtype": "int64", "b": [0.5]}, "b is not"),
        ({"A": [], "shapes": {"A": [2, 2]}}, "A is not"),
        ({"others": [{"A": [[1, 2]], "b": [1]}]}, "same shapes"),
        ({"others": [], "position": 1}, "position 1"),
    ],
)
def test_bad_case_is_refused_by_name(change, message):
    case = {"format": 2, "dtype": "float64", "A": [[1]], "b": [1], **change}
    with pytest.raises(ValueError, match=message):
        decode_stored_file(json.dumps(case), Case).to_problem()


def test_unknown_key_deep_in_a_report_is_refused():
    for path in Path(__file__).parent.glob("format-*/report.json"):
        fields = json.loads(path.read_bytes())
        fields["findings"][0]["example"]["checks"][0]["margin"] = 1
        with pytest.raises(ValueError, match="unknown key `margin`"):
            decode_stored_file(json.dumps(fields), lsqcheck.Report)


@pytest.mark.parametrize(
    ("check", "texts", "ranks", "expected"),
    [
        ("rank", ["3", "1 to 2 at this cutoff"], [1, 2], ExpectedOutput([2], [1], [0])),
        (
            "rss",
            ["1, nan", "2, 3"],
            None,
            ExpectedOutput(["2.0", "3.0"], [0.5] * 2, [0.5] * 2, [0, 1]),
        ),
    ],
)
def test_wrong_output_of_format_2_is_migrated(check, texts, ranks, expected):
    fields = json.loads(Path(__file__).with_name("format-2").joinpath("report.json").read_bytes())
    fields["findings"][0]["example"] |= {"extras": {check: texts}, "ranks": ranks}
    report = decode_stored_file(json.dumps(fields), lsqcheck.Report)
    assert report.findings[0].example.expected == {check: expected}


def test_documented_schema_is_the_models():
    """After a change to the model, UPDATE_SNAPSHOTS=1 rewrites the file."""
    path = ROOT / "docs" / "report.schema.json"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_bytes(encode_json(SCHEMA))
    documented = json.loads(path.read_bytes())["$defs"]
    for name, definition in SCHEMA["$defs"].items():
        assert documented[name]["properties"].keys() == definition["properties"].keys()
