"""Every rendering holds the facts of a report, keeps to its size, and keeps users' text as text."""

import json
import os
import runpy
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from msgspec.structs import replace

import lsqcheck
from lsqcheck.output import write_comparison
from lsqcheck_properties.model.call import SolverResult
from lsqcheck_reports.model import (
    AccuracyComparison,
    AccuracyExample,
    Counts,
    Coverage,
    ErrorRatio,
    Reproducer,
    SolverSpec,
)
from lsqcheck_reports.render import documents, junit, plot
from tests.helpers import (
    QUICK_FLAGS,
    ROOT,
    SMALL_OPTIONS,
    double_when_wide,
    read_saved_report,
    write_solver_file,
)
from tests.reports.factories import make_problem, make_report

MARKUP = "<script>alert(1)</script> [red]x[/] ``` | **b** $a$ @me ]]> \x1b[31m\x00 '''\"\\"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HISTOGRAM = [(kappa, kappa - 16 + step, "pass", 5) for kappa in range(12) for step in range(3)]


class ParsedPage(HTMLParser):
    """The tags, links and text of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def parse_page(path):
    """Parse an HTML file, or the HTML to which a Markdown file renders."""
    text = Path(path).read_text(encoding="utf-8")
    is_markdown = Path(path).suffix == ".md"
    return ParsedPage(MarkdownIt().enable("table").render(text) if is_markdown else text)


def render_all(report):
    """Return the text of each rendering of `report`, by its file name."""
    lsqcheck.write_report(report, "out")
    names = ["report.html", "report.md", *(finding.issue_path for finding in report.findings)]
    texts = {name: parse_page(f"out/{name}").text for name in names}
    texts["junit.xml"] = "".join(ElementTree.parse("out/junit.xml").getroot().itertext())
    return texts | {"terminal": str(report)}


@pytest.fixture
def report(working_directory):
    return make_report(make_problem(), "x *= 2")


def test_user_text_stays_text(working_directory):
    name = '<b>`a`$x$ *b*[red] \'""".py'
    fault = f"import warnings; warnings.warn({MARKUP!r}); raise ValueError({MARKUP!r})"
    report = make_report(make_problem(), fault, name=name)
    report.solver.options = {"k": MARKUP}
    finding = report.findings[0]
    finding.diagnosis = finding.experiment = finding.baseline_note = MARKUP
    finding.facts = finding.example.traceback = [MARKUP]
    for file_name, text in render_all(report).items():
        assert "<script>alert(1)</script> [red]x[/] ``` | **b**" in text, file_name
        assert "\x1b" not in text or file_name == "raises.md"
    write_comparison([report, report], Path("both"))
    for path in (
        "out/report.html",
        "out/report.md",
        "out/raises.md",
        "both/report.html",
        "both/report.md",
    ):
        page = parse_page(path)
        assert not page.tags & {"script", "b", "em"}
        assert "<b>`a`$x$ *b*[red]" in page.text
    write_solver_file(f"raise ValueError({MARKUP!r} == k)", name, "A, b, k")
    with pytest.raises(ValueError, match="True"):
        runpy.run_path(str(working_directory / "out" / "raises.py"))


def test_experiment_facts_and_traceback_are_in_every_rendering(working_directory):
    frame = "fit/core.py:8 in vcov: return rss / (m - k)"
    result = SolverResult(call_error="raises", message="ZeroDivisionError", traceback=(frame,))
    report = make_report(make_problem(), result=result)
    finding = report.findings[0]
    finding.diagnosis, finding.experiment = "It overflows.", "It passes when A is halved."
    finding.facts, finding.untested = ["Only int64 fails."], 7
    for name, text in render_all(report).items():
        for expected in (frame, finding.experiment, *finding.facts, "7 more failures"):
            assert expected in text, name


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("x *= -1", "exact x: -1"),
        ("x *= 1 + 2e-9", "exact x: 1.000000002"),
        (
            "result['singular_values'] = np.linalg.svd(A)[1] * 0.75**0.5",
            "singular values: 0.866025",
        ),
    ],
)
def test_constant_ratio_is_in_every_rendering(working_directory, fault, expected):
    for name, text in render_all(make_report(make_problem(), fault)).items():
        assert expected in text, name


@pytest.mark.parametrize("fault", ["x *= [2, 2.01]", "x *= 0", "x *= [1 + 1e-9, 1 + 2e-9]"])
def test_varying_ratio_is_not_reported(working_directory, fault):
    assert not make_report(make_problem(), fault).findings[0].example.ratios


def test_single_coefficient_has_no_ratio(working_directory):
    report = make_report(make_problem(A=[[1], [2]], b=[1, 3]), "x *= 2")
    assert not report.findings[0].example.ratios


def test_every_rendering_of_a_pass_states_its_coverage(report):
    report.findings, report.coverage = [], Coverage(40, 12, 320, ["x", "rss"])
    for name, text in render_all(report).items():
        assert "up to 40 rows and 12 columns, and condition numbers up to 320" in text, name
        assert "Outputs judged: x, rss" in text


def test_loss_of_accuracy_is_in_every_rendering(report):
    example = AccuracyExample(report.findings.pop().example, 4e-15, 1e-16)
    ratios = [ErrorRatio("m >= 100", 90, 4.2, 3.9, 4.6, exceeded=True)]
    report.accuracy = AccuracyComparison("base.json", 1.5, ratios, example)
    for name, text in render_all(report).items():
        assert "4.2 times those of base.json (m >= 100)" in text, name
        assert "4e-15, against 1e-16" in text
    assert ElementTree.parse("out/junit.xml").find("testsuite").get("failures") == "1"
    assert Path("out/accuracy-loss.json").is_file()


def test_comparison_without_ratios_does_not_pass_a_maximum(report):
    report.findings, report.accuracy = [], AccuracyComparison("old", 2, [])
    assert report.ok
    assert "Accuracy: not compared" in str(report)
    report.narrowed = report.contract
    assert report.exit_status == 2
    assert "--max-error-ratio needs more problems" in documents.render_markdown_comparison([report])


def test_files_of_a_run(working_directory):
    report = lsqcheck.check(double_when_wide, **SMALL_OPTIONS, out="out")
    assert lsqcheck.load_report("out/report.json") == report
    schema = json.loads((ROOT / "docs" / "report.schema.json").read_text(encoding="utf-8"))
    jsonschema.validate(read_saved_report("out"), schema)
    page = parse_page("out/report.html")
    assert "svg" in page.tags
    assert page.text.index("Smallest input") < page.text.index("Each family of problems")
    assert all(
        link.startswith(("#", "data:")) or Path("out", link).is_file() for link in page.links
    )
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["10", "5", "4"]


def test_band_spans_the_error_bounds(report):
    report.limit_histogram = [(1, -13, 4), (1.25, -11, 1), (5, -9, 2)]
    axes = Figure().add_subplot()
    plot.draw_error_bounds(axes, report)
    corners = {tuple(vertex) for vertex in axes.collections[0].get_paths()[0].vertices}
    assert corners == {(1, -13), (1, -11), (1.25, -13), (1.25, -11), (5, -9)}


def test_known_finding_leaves_most_checks_passing(report):
    report.findings[0].state = "known"
    outcomes = [junit.get_check_outcome(report, check).outcome for check in report.table["dense"]]
    assert sorted(outcomes) == ["known", *["passed"] * 5]
    report.table["dense"]["projection"] = Counts(10, 80, 0)
    assert junit.get_check_outcome(report, "projection").outcome == "known"


def test_long_texts_keep_to_their_limits(report):
    for length in (60_000, 65_000, 10**6):
        reproducer = Reproducer("f", "#" * length, "python", "")
        text = documents.render_issue(report.findings[0], report, reproducer)
        assert len(text) <= 65_536
        assert ("see the attached `wrong.py`" in text) == (length > 60_000)
        assert "## Versions" in text
    report.findings *= 200
    text = documents.render_markdown_report(
        report, {"wrong": Reproducer("f", "#" * 10_000, "python", "")}
    )
    assert len(text.encode()) < 2**20
    assert text.count("## Wrong answer") == 200


def test_disagreement_with_mpmath_is_reported(report):
    report.findings[0].example.confirmed = False
    assert "mpmath disagrees" in str(report)


@pytest.mark.parametrize("path", ["/home/me/lib/fit.so", r"C:\Users\my name\fit.so"])
def test_issue_names_no_directory(report, path):
    report.findings[0].example.message = f"OSError: no {path}, 1/2 at https://a.org/b/c"
    text = documents.render_issue(report.findings[0], report, Reproducer("f", "", "python", ""))
    assert "OSError: no …/fit.so, 1/2 at https://a.org/b/c" in text


def test_issue_holds_the_source_of_a_wrapper(report, working_directory):
    text = render_all(report)["wrong.md"]
    assert "Save this wrapper as planted.py" in text
    assert "def solve_exactly" in text
    assert str(working_directory) not in text


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"min_norm": True, "max_rows": 9}, "within the documented contract"),
        ({"min_norm": True, "scale_invariant": True}, "not the documented contract"),
        ({"min_norm": True, "full_range": True}, "not the documented contract"),
    ],
)
def test_issue_tells_whether_the_documented_contract_is_broken(report, keywords, expected):
    report.solver = SolverSpec(name="numpy", target="numpy")
    report.contract = report.contract.replace(**keywords)
    assert expected in render_all(report)["wrong.md"]
    assert any("numpy.org" in link for link in parse_page("out/wrong.md").links)


def test_comparison_writes_a_report_for_each_solver(cli):
    result = cli("compare", write_solver_file("pass"), "numpy", *QUICK_FLAGS)
    assert result.exit_code == 0
    index = json.loads(Path("lsqcheck-out/comparison.json").read_text())
    reports = [lsqcheck.load_report(f"lsqcheck-out/{path}") for path in index["reports"]]
    assert [report.cases for report in reports] == [150, 150]
    for name in ("report.html", "report.md"):
        assert "Correct digits of x" in parse_page(f"lsqcheck-out/{name}").text


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")
def test_pages_fit_a_phone_in_chromium(report, working_directory):
    report.error_histogram = HISTOGRAM
    names = [f"solvers.py:solve_by_method_{index}" for index in range(6)]
    reports = [replace(report, solver=replace(report.solver, name=name)) for name in names]
    write_comparison(reports, Path("comparison"))
    lsqcheck.write_report(report, "run")
    # A frame gives a page the width of a phone, which a headless window cannot have.
    frames = [
        f"""<iframe src="{directory}/report.html" width="360" height="700" onload="
          const root = this.contentDocument.documentElement;
          const plot = root.querySelector('svg').getBoundingClientRect().width;
          const overflow = root.scrollWidth - root.clientWidth;
          document.title += `[overflow ${{overflow}}, plot ${{plot > 300}}]`
        "></iframe>"""
        for directory in ("comparison", "run")
    ]
    Path("phone.html").write_text("".join(frames))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    if os.geteuid() == 0:
        flags += " --no-sandbox"
    profile, page = working_directory / "profile", working_directory / "phone.html"
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={profile}", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True).stdout
    assert dom.count("[overflow 0, plot true]") == 2
