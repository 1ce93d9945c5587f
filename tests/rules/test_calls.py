import pytest

from memdose_distill.tool_calls.error_text import error_template
from memdose_distill.tool_calls.parse import calls_of, tools_used
from memdose_distill.tool_calls.records import Computed
from tests.support.evidence_runs import python, run, shell, tool


def test_tools_are_found_inside_code_and_shell():
    steps = (
        tool("lookup"),
        python("import time\nrows = app.mail.list()\nrows.append(len(rows))\ntime.sleep(1)"),
        python("def helper(): pass\nhelper()\nprint(json.dumps(search('x')))"),
        shell("A=1 git commit -m 'a; rm b' 2>&1 | tail -3\ncat > f <<'EOF'\nnot a program\nEOF"),
    )
    assert tools_used(run(0, *steps)) == {"lookup", "app.mail.list", "search", "git", "tail", "cat"}


def test_the_traceback_tells_which_call_failed():
    step = python("a.one()\na.two(\n  n=1)\na.three()", "Exception: no", line=2)
    assert [call.status for call in calls_of(run(0, step))] == ["worked", "failed", "skipped"]


def test_a_fault_in_the_agents_own_code_blames_no_tool():
    step = python("a.one()\nx = a.two()['k']", "KeyError: 'k'", line=2)
    assert [call.status for call in calls_of(run(0, step))] == ["worked", "unsure"]


def test_a_call_whose_error_may_be_caught_is_not_known_to_work():
    step = python("try:\n  a.one(n='x')\nexcept Exception as e:\n  print(e)")
    assert [call.status for call in calls_of(run(0, step))] == ["unsure"]


def test_variables_are_resolved_across_steps():
    steps = python("day = 'mon'\nkey = a.login()['key']"), python("a.set(3, days=[day], key=key)")
    arguments = calls_of(run(0, *steps))[-1].arguments
    assert arguments == {"argument 1": 3, "days": ["mon"], "key": Computed("a.login")}


def test_the_program_that_complains_is_the_one_that_failed():
    step = shell("box init && rig lift --bar=3 -v && box close", "rig: error: jammed")
    calls = calls_of(run(0, step))
    assert [call.status for call in calls] == ["worked", "failed", "skipped"]
    assert (calls[1].name, calls[1].arguments) == ("rig lift", {"--bar": "3", "-v": True})


@pytest.mark.parametrize(
    ("one", "other", "template"),
    [
        ("Error: bed AB12 costs $30.50", "Error: bed Z9 costs $4", "bed … costs …"),
        ("E204: no user Ann Lee", "E204: no user Bo", "no user …"),
        ("cannot read /a/b.txt", "cannot read ~/c", "cannot read …"),
        ('{"message": "no \'x\' at a@b.org"}', "no 'y z' at c@d.net", "no … at …"),
        ("status 404 for item 7", "status 404 for item 81", "status 404 for item …"),
    ],
)
def test_errors_of_one_kind_share_a_template(one, other, template):
    assert error_template(one) == error_template(other) == template


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("for x in found:\n  a.f(x=x)", "unsure"),
        ("while more:\n  a.f()", "unsure"),
        ("[a.f(x=x) for x in found]", "unsure"),
        ("ready and a.f()", "unsure"),
        ("for x in [1, 2]:\n  a.f(x=x)", "worked"),
        ("for x in a.f():\n  print(x)", "worked"),
        ("[x for x in a.f()]", "worked"),
    ],
)
def test_a_call_that_may_never_have_run_has_not_worked(code, status):
    assert [call.status for call in calls_of(run(0, python(code)))] == [status]
