import pytest

from lsqcheck.engine.triage import STAGE_SECONDS


@pytest.fixture
def no_triage(monkeypatch):
    """Skip diagnosis and shrinking, which take most of the time of a short failing run."""
    for stage in STAGE_SECONDS:
        monkeypatch.setitem(STAGE_SECONDS, stage, 0)
