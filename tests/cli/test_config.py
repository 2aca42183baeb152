from pathlib import Path

import click
import pytest

import lsqcheck
from lsqcheck.cli import main
from lsqcheck.config import RunOptions, find_config
from lsqcheck_properties.model.contract import Contract
from tests.helpers import read_saved_report, solve_correctly, write_solver_file


def write_config(text):
    Path("pyproject.toml").write_text(f"[tool.lsqcheck]\n{text}")


def test_flags_override_the_configuration_which_overrides_a_preset(cli):
    write_config("cases = 20\nmin-norm = false\ntall = true\nmax_rows = 5\nout = 'reports'")
    cli("run", "numpy", "--no-tall")
    report = read_saved_report("reports")
    settings = [report["contract"][key] for key in ("multi_rhs", "min_norm", "tall", "max_rows")]
    assert (settings, report["cases"]) == ([True, False, False, 5], 20)
    assert lsqcheck.check(solve_correctly, max_rows=3).contract == Contract(tall=True, max_rows=3)


def test_a_named_solver_has_its_own_contract_and_works_from_a_subdirectory(
    cli, working_directory, monkeypatch
):
    target = write_solver_file("assert not is_wide(A) and k == 3", signature="A, b, k")
    write_config(
        f"cases = 30\n[tool.lsqcheck.solvers.mine]\nsolver = '{target}'\ntall = true\noptions.k = 3"
    )
    (working_directory / "sub").mkdir()
    monkeypatch.chdir("sub")
    assert cli("run", "mine").exit_code == 0
    assert "mine" in cli("list").output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ful-rank = true", "unknown key `ful-rank`"),
        ("max-rows = 'ten'", "got `str` for `max-rows`"),
        ("tall = 1", "`tall`"),
        ("cases = 0", "`cases`"),
        ("dtype = ['float16']", "float16"),
        ("solvers = 3", "`solvers` must be a table"),
        (
            "[tool.lsqcheck.solvers.x]\nsolver = 'numpy'\npyton = 'a'",
            "solvers.x]: unknown key `pyton`",
        ),
        ("= broken", "cannot read"),
    ],
)
def test_a_bad_key_is_named(cli, text, message):
    write_config(text)
    result = cli("run", "numpy")
    assert result.exit_code == 2
    assert message in result.output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tall --no-tall", "contradicts"),
        ("--dtype rational --tolerance 1e-6", "contradicts"),
        ("--dtype rational --accuracy forward", "contradicts"),
        ("--skip nothing", "cannot skip 'nothing'"),
        ("--update-baseline", "needs --baseline"),
        ("--min-digits 3", "needs --data"),
        ("--response y", "need --data"),
        ("--seed x", "--seed"),
        ("--option x", "KEY=VALUE"),
        ("--tolerance nan", "tolerance"),
        ("--out /dev/null/x", "cannot write"),
    ],
)
def test_contradictory_or_bad_flags_are_an_error(cli, flags, message):
    result = cli("run", "numpy", *flags.split())
    assert result.exit_code == 2
    assert message in result.output


def test_a_random_seed_is_recorded(cli):
    seeds = set()
    for _ in range(2):
        cli("run", "numpy", "--cases", 1, "--seed", "random")
        seeds.add(read_saved_report()["seed"])
    assert len(seeds) == 2


def test_flags_and_keywords_have_the_same_names():
    run = main.commands["run"]
    flags = {parameter.name for parameter in run.get_params(click.Context(run))}
    assert {*Contract.__struct_fields__, *RunOptions.__struct_fields__} - flags == {
        "clusters",
        "quirks",
    }


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(cli, command):
    assert f"  lsqcheck {command}" in cli(command, "--help").output.split("Example")[1]


def test_paths_in_the_configuration_are_relative_to_it(working_directory, monkeypatch):
    directory = working_directory / "my project"
    (directory / "sub").mkdir(parents=True)
    monkeypatch.chdir(directory)
    write_config("python = 'env/python'\nout = 'a b'\nsolvers.numpy.python = 'python3'")
    monkeypatch.chdir("sub")
    config = find_config()
    assert config.shared["python"] == str(directory / "env" / "python")
    assert config.solvers["numpy"]["python"] == "python3"
    assert config.get_output_directory("numpy") == directory / "a b"
