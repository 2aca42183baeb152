"""The commands and code in the docs run, and their links and flags exist."""

import os
import re
import subprocess
import sys
import sysconfig

import click
import pytest

from lsqcheck.cli import main
from tests.helpers import ROOT

README = ROOT / "README.md"
PAGES = [README, ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# This guide needs a C compiler, so the adapters' tests run it.
ADAPTER_GUIDE = "other-languages.md"


def extract_code_blocks(page, language):
    """Return the page's fenced blocks of `language`, except those that install the project."""
    if page.name == ADAPTER_GUIDE:
        return []
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)
    return [block for block in blocks if "-m venv" not in block]


def parametrize_pages(language=None):
    """Return a decorator that runs a test on each page, or each that has code in `language`."""
    pages = [page for page in PAGES if not language or extract_code_blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_command(*command):
    """Run `command` with this environment's scripts on the PATH, and return its output."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path}
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def list_anchors(text):
    """Return the anchors of a Markdown text: those of its headings, and explicit ones."""
    headings = (heading.lower().replace(" ", "-") for heading in re.findall("# (.*)", text))
    return [re.sub(r"[^\w-]", "", heading) for heading in headings] + re.findall('id="(.*?)"', text)


@pytest.mark.slow
@parametrize_pages("sh")
def test_the_commands_run(working_directory, page):
    output = run_command("bash", "-e", "-c", "".join(extract_code_blocks(page, "sh")))
    assert "status 2" not in output
    if page.name == "tutorial.md":
        sample_output = "".join(extract_code_blocks(page, "text"))
        for title in re.findall(r"^((?:FAIL|PASS) [^(\n]*)", sample_output, re.M):
            assert title in output


@pytest.mark.slow
@parametrize_pages("python")
def test_the_code_runs(working_directory, page):
    code = "\n".join(extract_code_blocks(page, "python"))
    (working_directory / "sample.py").write_text(code, encoding="utf-8")
    assert "Traceback" not in run_command(sys.executable, "sample.py")


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"^python3 .*pip install tox.*$", README.read_text("utf-8"), re.M)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


@parametrize_pages()
def test_the_links_have_targets(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        linked_text = (page.parent / target).read_text("utf-8")
        assert not anchor or anchor in list_anchors(linked_text), f"{target}#{anchor}"


@parametrize_pages()
def test_the_flags_exist(page):
    for name, arguments in re.findall(r"^\s*lsqcheck (\w+)(.*)", page.read_text("utf-8"), re.M):
        if command := main.commands.get(name):
            parameters = command.get_params(click.Context(command))
            flags = {flag for option in parameters for flag in option.opts + option.secondary_opts}
            assert set(re.findall(r" (--[\w-]+)", arguments)) <= flags
