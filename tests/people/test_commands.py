"""The check that comes with a command which replaces a failing one."""

import pytest

from memdose_dosing.checks import Call, History
from tests.people.conversations import delivered, each, shell


@pytest.mark.parametrize(
    ("wrong", "right", "held", "let_through"),
    [
        ("mvn verify", "./mvnw verify", ["cd api && mvn verify -q"], ["echo mvn verify"]),
        ("cd api && rspec", "cd api && bundle exec rspec", ["rspec"], ["cat .rspec", "rspec2"]),
    ],
)
def test_the_failing_command_is_held_and_its_replacement_is_not(
    store, wrong, right, held, let_through
):
    program = wrong.removeprefix("cd api && ").split()[0]
    fails = shell(wrong, text=f"sh: {program}: command not found", error=True)
    [rule] = delivered(store, *each(*[[fails, shell(right)]] * 3))
    assert rule.text.startswith("Run ")
    for command in (wrong, right, *held, *let_through):
        fires = rule.check.fires(History(), Call("Bash", {"command": command}))
        assert fires == (command in (wrong, *held)), command


def test_a_command_that_often_works_is_not_held(store):
    fails = shell("mvn verify", text="sh: mvn: command not found", error=True)
    runs = each(*[[fails, shell("./mvnw verify")]] * 3, *[[shell("mvn verify")]] * 3)
    assert [rule.check for rule in delivered(store, *runs)] in ([], [None])
