"""Opening a library that an earlier release saved, and who can read a library.

Release 934d5d8 mined `format_2_unsafe` from invented logs. It holds a card number, two customers'
orders (one pinned), a one-time permission and one real rule of the owner's. Never edit it.
"""

import os
import shutil
import stat
from pathlib import Path

import pytest

import memdose
from tests.support.library import seat_record

SAVED = Path(__file__).parent


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def copy_of(name, tmp_path):
    folder = tmp_path / ".memdose"
    folder.mkdir()
    shutil.copyfile(SAVED / name / "library.db", folder / "library.db")
    return folder


def open_to_others(path):
    return bool(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))


@pytest.mark.parametrize("name", [".memdose", "new/folder"])
def test_a_new_library_is_its_owners_alone(tmp_path, name):
    library = memdose.Library(tmp_path / name)
    library.record(seat_record("a")["messages"])
    files = list((tmp_path / name).glob("library.db*"))
    assert files and not any(map(open_to_others, [tmp_path / name, *files]))


def test_the_report_and_the_episode_table_are_too(cli, tmp_path):
    copy_of("format_1", tmp_path)
    cli("report", "--output", "report.html", "--csv", "episodes.csv")
    assert not any(open_to_others(tmp_path / name) for name in ("report.html", "episodes.csv"))


def test_a_folder_with_other_files_keeps_its_mode(tmp_path):
    (tmp_path / "project").mkdir()
    memdose.Library(tmp_path / "project")
    assert open_to_others(tmp_path / "project")
    assert not open_to_others(tmp_path / "project/library.db")


@pytest.mark.parametrize("name", ["format_1", "format_2", "format_2_unsafe"])
def test_an_earlier_library_is_closed_to_others_once(cli, tmp_path, name):
    folder = copy_of(name, tmp_path)
    cli("list")
    assert not open_to_others(folder) and not open_to_others(folder / "library.db")
    (folder / "library.db").chmod(0o660)
    cli("list")
    assert open_to_others(folder / "library.db")
