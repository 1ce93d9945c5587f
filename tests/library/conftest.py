import pytest

from memdose_distill.library.store import Store


@pytest.fixture
def store(tmp_path):
    """In the folder that the `cli` fixture uses by default."""
    with Store.open(tmp_path / ".memdose", create=True) as opened:
        yield opened
