"""The output directory. A manifest lists lsqcheck's own files, and only those are removed."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path, PurePosixPath

from lsqcheck.errors import UsageError
from lsqcheck.files import TEMPORARY_FILE_PATTERN, read_stored_file, write_atomically
from lsqcheck.reproducers import build_reproducer, get_documented_contract
from lsqcheck.solvers.source_code import SOLVER_PATH_FILE
from lsqcheck.solvers.targets import get_target
from lsqcheck_reports.model import Case
from lsqcheck_reports.model.results import ACCURACY_CASE_PATH
from lsqcheck_reports.model.storage import FORMAT, StoredFile, encode_json
from lsqcheck_reports.render import documents, junit
from lsqcheck_reports.report import Report

_MANIFEST_NAME = ".lsqcheck-files.json"
# The files that state a verdict.
_REPORT_NAMES = {"report.json", "report.html", "report.md", "junit.xml", "comparison.json"}
_MAX_DIRECTORY_NAME_LENGTH = 40


class _Manifest(StoredFile):
    """The hash of each file by its relative path.

    While files are being replaced, `pending` has the hashes of their new contents, so that after a
    killed run either version is recognised.
    """

    format: int = FORMAT
    sha256: dict[str, str] = {}
    pending: dict[str, str] = {}


def prepare_output_directory(output_directory: Path) -> None:
    """Remove the verdict of an earlier run, and raise UsageError unless files can be written.

    A run calls this first, so that it leaves no stale PASS if it fails to start or is killed.
    """
    paths = output_directory, *output_directory.absolute().parents
    try:
        tempfile.TemporaryFile(dir=next(path for path in paths if path.exists())).close()
    except OSError as error:
        raise UsageError(f"cannot write {output_directory}: {error.strerror}") from None
    own_files = _find_own_files(output_directory)
    names = [name for name in own_files if PurePosixPath(name).name in _REPORT_NAMES]
    _remove_files(output_directory, names)


def write_report(report: Report, out: str | Path) -> None:
    """Write the reports to `out`, with a case file, reproducer and issue text for each finding."""
    _replace_files(Path(out), _render_files(report, Path(out)))


def write_comparison(reports: Sequence[Report], output_directory: Path) -> None:
    """Write one page for all solvers, and a directory with the files of each."""
    directories: list[str] = []
    files: dict[str, bytes] = {}
    for number, report in enumerate(reports, 1):
        name = re.sub(r"[^A-Za-z0-9_.]+", "-", report.solver.name).strip("-.")
        directory = f"{number}-{name[-_MAX_DIRECTORY_NAME_LENGTH:]}"
        solver_files = _render_files(report, output_directory / directory)
        files |= {f"{directory}/{name}": content for name, content in solver_files.items()}
        directories.append(directory)
    index = {"format": FORMAT, "reports": [f"{name}/report.json" for name in directories]}
    files["report.html"] = documents.render_html_comparison(reports, directories).encode()
    files["report.md"] = documents.render_markdown_comparison(reports).encode()
    files["junit.xml"] = junit.render_junit(reports)
    files["comparison.json"] = encode_json(index)
    _replace_files(output_directory, files)


def _render_files(report: Report, output_directory: Path) -> dict[str, bytes]:
    """Return the content of each file of one solver's run, by its relative path."""
    reproducers = {finding.id: build_reproducer(finding, report) for finding in report.findings}
    documentation, files = get_documented_contract(report), {}
    for finding in report.findings:
        reproducer = reproducers[finding.id]
        issue = documents.render_issue(finding, report, reproducer, documentation)
        files[finding.case] = encode_json(report.build_case(finding))
        files[finding.reproducer] = reproducer.text.encode()
        files[finding.issue_path] = issue.encode()
    if report.findings and (path := get_target(report.solver).get_local_path(report.solver)):
        files[SOLVER_PATH_FILE] = path.encode(errors="surrogateescape")
    if report.has_accuracy_loss and report.accuracy and (clearest := report.accuracy.example):
        problem = clearest.example.problem.to_problem()
        case = Case.from_problem(problem, solver=report.solver, contract=report.contract)
        files[ACCURACY_CASE_PATH] = encode_json(case)
    return files | {
        "report.json": encode_json(report),
        "junit.xml": junit.render_junit([report]),
        "report.md": documents.render_markdown_report(report, reproducers).encode(),
        "report.html": documents.render_html_report(report, reproducers, output_directory).encode(),
    }


def _replace_files(output_directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` in place of those of the last run; keep any file that the user has edited."""
    own_files, manifest_path = _find_own_files(output_directory), output_directory / _MANIFEST_NAME
    hashes = {name: _hash_content(content) for name, content in files.items()}
    for name in files.keys() - own_files.keys():
        path = output_directory / name
        if path.is_file() and _hash_content(path.read_bytes()) != hashes[name]:
            _keep_user_file(path)
    write_atomically(manifest_path, encode_json(_Manifest(sha256=own_files, pending=hashes)))
    for name, content in files.items():
        write_atomically(output_directory / name, content)
    _remove_files(output_directory, own_files.keys() - files.keys())
    for directory in {(output_directory / name).parent for name in files}:
        for path in directory.glob(TEMPORARY_FILE_PATTERN):  # A killed run leaves these.
            path.unlink(missing_ok=True)
    write_atomically(manifest_path, encode_json(_Manifest(sha256=hashes)))


def _find_own_files(output_directory: Path) -> dict[str, str]:
    """Return the hash of each file in the manifest that is still as lsqcheck wrote it."""
    manifest_path = output_directory / _MANIFEST_NAME
    if not manifest_path.is_file():
        return {}
    manifest, own_files = read_stored_file(manifest_path, _Manifest, "list of files"), {}
    for name in manifest.sha256 | manifest.pending:
        path = output_directory / name
        if path.is_file() and path.resolve().is_relative_to(output_directory.resolve()):
            digest = _hash_content(path.read_bytes())
            if digest in (manifest.sha256.get(name), manifest.pending.get(name)):
                own_files[name] = digest
    return own_files


def _remove_files(output_directory: Path, names: Iterable[str]) -> None:
    """Remove the named files, and any subdirectory that this leaves empty."""
    for path in (output_directory / name for name in names):
        try:
            path.unlink(missing_ok=True)
            if path.parent != output_directory and not any(path.parent.iterdir()):
                path.parent.rmdir()
        except OSError as error:
            raise UsageError(f"cannot remove {path}: {error.strerror}") from None


def _keep_user_file(path: Path) -> None:
    """Rename a user's file that has the name of an output file to NAME.kept-N."""
    candidates = (path.with_name(f"{path.name}.kept-{number}") for number in count(1))
    path.rename(next(candidate for candidate in candidates if not candidate.exists()))


def _hash_content(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
