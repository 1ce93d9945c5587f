import pytest

from memdose_dosing.pack_file import write_pack
from tests.packs.examples import example_pack


@pytest.fixture(scope="session")
def pack():
    return example_pack()


@pytest.fixture
def pack_file(pack, tmp_path):
    write_pack(pack, tmp_path / "pack.json")
    return tmp_path / "pack.json"
