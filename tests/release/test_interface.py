"""A program written against a release keeps working: names, commands, flags and JSON fields."""

import shlex
import sys

import pytest

from tests.release import observing
from tests.release.observing import HERE
from tests.release.promises import RELEASES, broken_calls, broken_fields, records

# Changes that were made on purpose, and have an upgrade step in CHANGELOG.md.
CHANGED_FUNCTIONS = ["$.calibrate.doses.default was ['none', 'curated', 'full'] and is None"]
CHANGED_COMMANDS = [
    "$.memdose report.--output.default is gone",
    "$.memdose report.-o.default is gone",
]


def allow_easing(saved, now):
    """What was required may become optional, one may become many, and choices may grow or go."""
    for name in saved.keys() & now.keys():
        for word in (saved[name] or {}).keys() & (now[name] or {}).keys():
            old, new = saved[name][word], now[name][word]
            new["required"] |= old["required"]
            if old.get("many") is False and new.get("many"):
                new["many"] = False
            if "choices" in old:
                new["choices"] = [c for c in old["choices"] if c in new.get("choices", [c])]
    return saved, now


@pytest.mark.parametrize("release", RELEASES)
def test_python_names_and_their_signatures(tmp_path, release):
    observing.lay_out(tmp_path, HERE / release / "library")
    saved, now = records("python.json")[release], observing.python_names(tmp_path)
    assert broken_calls(*allow_easing(saved, now)) == CHANGED_FUNCTIONS


@pytest.mark.parametrize("release", RELEASES)
def test_commands_and_their_flags(release):
    saved, now = records("commands.json")[release], observing.commands()
    assert broken_calls(*allow_easing(saved, now)) == CHANGED_COMMANDS


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("session", ["library", pytest.param("episodes", marks=pytest.mark.slow)])
def test_json_fields(cli, tmp_path, release, session):
    observing.lay_out(tmp_path, HERE / release / "library")
    faults = []
    for line, saved in records("json-fields.json")[release][session].items():
        words = [w.replace("python ", f"{shlex.quote(sys.executable)} ") for w in shlex.split(line)]
        now = observing.fields(cli(*words, "--json").json)
        faults += [f"{line}: {fault}" for fault in broken_fields(saved, now)]
    assert faults == []


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        (lambda a, b=1: None, True),
        (lambda a=0, b=1, c=2, *, d=3: None, True),
        (lambda a: None, False),
        (lambda a, b: None, False),
        (lambda a, b=2: None, False),
        (lambda a, c=2, b=1: None, False),
        (lambda a, *, b=1: None, False),
        (lambda a, b=1, *, c: None, False),
    ],
)
def test_the_check_of_signatures_allows_additions_only(later, holds):
    saved, now = ({"f": observing.parameters(f)} for f in (lambda a, b=1: None, later))
    assert (broken_calls(*allow_easing(saved, now)) == []) == holds


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        ({"rows": [{"cost": None, "new": 1}], "more": 2}, True),
        ({"rows": [{"cost": "1.5"}]}, False),
        ({"rows": [{"price": 1.5}]}, False),
        ([{"cost": 1.5}], False),
    ],
)
def test_the_check_of_fields_allows_additions_only(later, holds):
    saved = observing.fields({"rows": [{"cost": 1.5}]})
    assert (broken_fields(saved, observing.fields(later)) == []) == holds
