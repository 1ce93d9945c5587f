import pytest

from tests.support.frameworks import Shop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMDOSE_LIBRARY", str(tmp_path / "library"))
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    with Shop() as scripted:
        yield scripted
