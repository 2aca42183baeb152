from pathlib import Path

import pytest


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text to a temporary file, and returns its path."""

    def write_text(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


@pytest.fixture
def shared_data_directory():
    directory = Path(__file__).parents[3] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("../shared/data is absent")
    return directory
