"""docs/other-languages.md, followed as a reader would."""

import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs" / "other-languages.md"


def extract_code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", GUIDE.read_text("utf-8"), re.M | re.S)


def test_the_commands_run_and_do_what_the_guide_says(run_command, unbuilt_directory):
    for directory in (unbuilt_directory, unbuilt_directory / "examples"):
        with (directory / "pyproject.toml").open("a") as config:
            config.write("\n[tool.lsqcheck]\njobs = 1\n")
    output = run_command(
        ["bash", "-e", "-c", "".join(extract_code_blocks("sh"))], unbuilt_directory
    )
    # The first run, each replay and GSL fail. Status 2 would be a mistake in the guide.
    statuses = re.findall(r"^status (\d+)$", output, re.M)
    assert len(statuses) >= 3
    assert set(statuses) == {"1"}
    assert "lsqcheck/1 1 " in output
    assert (unbuilt_directory / "lsqcheck-out" / "report.html").is_file()
    # Counts and examples move with the generators, so only the findings' titles are compared.
    titles = re.findall(r"^(FAIL .*) \(\d+ of \d+\)$", "".join(extract_code_blocks("text")), re.M)
    assert titles
    for title in titles:
        assert title in output
