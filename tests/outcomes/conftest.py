import pytest

from memdose_distill.library.store import Store


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The library that `cli` uses."""
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")
    with Store.open(tmp_path / ".memdose", create=True) as opened:
        yield opened
