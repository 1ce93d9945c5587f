"""Each of the page's jobs, done in Chromium against a real `memdose ui`."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memdose_distill.library.explain import explain
from memdose_distill.library.failures import failures
from tests.ui.libraries import (
    CHECKED,
    CONFLICTING,
    DOUBTFUL,
    MARKED_RUN,
    MARKUP,
    id_of,
    status_of,
)

pytestmark = pytest.mark.slow

PAGES = ("Review", "Guidelines", "Failures", "Runs", "Results", "History")


def go(page, name):
    click(page, page.locator("nav.main").get_by_role("link", name=name))


def click(page, control):
    with page.expect_navigation():
        control.click()


def press(page, *keys):
    """Press keys, of which the last loads a page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def card(page, text):
    return page.locator("[data-item]").filter(has=page.locator("a.open", has_text=text))


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_several_are_approved_as_one_version_and_undone(page, store, cli):
    before = store.version
    assert page.locator("article").count() == len(cli("review", "--json").json) == 4
    for text in DOUBTFUL:
        card(page, text).get_by_role("checkbox").check()

    click(page, button(page.locator("#selection"), "Approve"))

    assert [status_of(store, text) for text in DOUBTFUL] == ["active", "active"]
    assert cli("log", "--json").json[0]["cause"] in page.inner_text("#notice")
    assert (store.version, page.locator("article").count()) == (before + 1, 2)

    press(page, "z")

    assert store.guidelines() == store.guidelines(before) and store.version == before + 2
    assert page.locator("article").count() == 4


def test_enter_on_a_checkbox_opens_the_item_and_decides_nothing(page, store):
    before = store.version
    page.check("#select-all")
    page.keyboard.press("Enter")
    card(page, DOUBTFUL[0]).get_by_role("checkbox").focus()
    press(page, "Enter")
    assert (page.inner_text("h1"), store.version) == (DOUBTFUL[0], before)


def test_a_conflict_is_settled_either_way(page, store):
    assert CONFLICTING[1] in card(page, CONFLICTING[0]).inner_text()
    click(page, button(card(page, CONFLICTING[0]), "Approve"))
    assert [status_of(store, text) for text in CONFLICTING] == ["active", "superseded"]

    press(page, "z")
    click(page, button(card(page, CONFLICTING[0]), "Keep both"))
    assert [status_of(store, text) for text in CONFLICTING] == ["active", "active"]


def test_only_the_words_that_were_changed_become_the_persons(page, store):
    changed, left = (id_of(store, text) for text in DOUBTFUL)
    for text in DOUBTFUL:
        card(page, text).get_by_role("checkbox").check()
    press(page, "e")
    page.fill(f"[name=text-{changed}]", "")
    page.keyboard.type("Ask first,\nalways. 先に聞く")  # no letter here may act as a shortcut
    click(page, button(page, "Save"))

    now = {each.id: each for each in store.guidelines()}
    assert (now[changed].text, now[changed].status) == ("Ask first,\nalways. 先に聞く", "active")
    assert (now[left].edited, now[left].status) == (False, "candidate")

    go(page, "Guidelines")
    click(page, page.get_by_role("link", name="Ask first"))
    click(page, button(page, "Undo the edit"))
    assert id_of(store, DOUBTFUL[0]) == changed


def test_guidelines_are_found_retired_and_restored_from_the_keyboard(page, store):
    go(page, "Guidelines")
    press(page, "/", *"set_", "Enter")
    texts = page.locator("a.open").all_inner_texts()[:2]
    assert len(texts) == 2 and "set_" in texts[0]

    press(page, "j", "x", "j", "x", "r")
    assert [status_of(store, text) for text in texts] == ["retired", "retired"]

    click(page, page.get_by_role("link", name="Retired"))
    press(page, "j", "j", "s")
    assert [status_of(store, text) for text in texts] == ["retired", "active"]


def test_a_guideline_is_shown_beside_its_steps_which_lead_to_the_run(page, url, store):
    item = next(e for e in (explain(store, g.id) for g in store.guidelines()) if e.runs_for > 1)
    position, step = next(iter(item.evidence[0].steps.items()))
    page.goto(f"{url}guidelines/{item.guideline.id}")

    assert page.locator("h1").bounding_box()["x"] < page.locator("#evidence").bounding_box()["x"]
    assert step.text in page.inner_text("#evidence")
    click(page, page.locator("#evidence .step > a").first)
    assert step.text in page.inner_text(":target") and page.url.endswith(f"#step-{position}")


def test_a_checks_replay_is_shown_and_leads_to_where_it_fires(page, url, store, cli):
    listed = next(each for each in cli("list", "--all", "--json").json if each["text"] == CHECKED)
    page.goto(f"{url}guidelines/{listed['id']}")

    assert sum(listed["replay"].values()) > 0
    assert "{failed} failed and {passed} passed".format(**listed["replay"]) in page.inner_text(
        "#check"
    )
    click(page, page.locator("#firings .step > a").first)
    assert "set_country(" in page.inner_text(":target")


def test_runs_are_labelled_one_after_another_from_the_keyboard(page, store, cli):
    def outcomes():
        return [store.run(f"open{n}").success for n in range(3)]

    go(page, "Runs")
    click(page, page.get_by_role("link", name="No outcome"))
    press(page, "j", "Enter")
    press(page, "p")
    assert "open1" in page.inner_text("h1")
    press(page, "j")
    press(page, "f")
    assert outcomes() == [True, None, False]
    assert page.locator("[data-item]").count() == 1

    press(page, "z")
    assert outcomes() == [True, None, None]

    page.check("#select-all")
    press(page, "f")
    assert outcomes() == [True, False, False]
    failed = cli("failures", "--json").json["failed"]
    cli("mine")
    assert cli("failures", "--json").json["failed"] >= failed + 2


def test_the_list_of_runs_keeps_its_place(page, store):
    go(page, "Runs")
    press(page, "]")
    assert "51 to 100 of" in page.inner_text("main")
    id = page.locator("[data-item] input").nth(2).input_value()

    press(page, "j", "j", "j", "f")

    assert store.run(id).success is False and "51 to 100 of" in page.inner_text("main")
    assert page.locator("[data-item]:focus input").input_value() == id


def test_failures_give_the_commands_groups(page, store):
    found = failures(store)
    go(page, "Failures")

    assert page.locator(".list > li").count() == len(found.groups) > 1
    assert f"{found.addressed} of {found.failed} failed runs" in page.inner_text("main")
    click(page, page.locator(".list a[href*='run?']").first)
    assert page.inner_text("#outcome").strip() == "failed"


def test_the_charts_draw_the_measured_figures(page, store):
    (prescription,) = store.prescriptions()
    doses = prescription.evidence["doses"].values()
    go(page, "Results")

    scores = page.locator(".calibration .chart").first.locator("circle").all()
    assert [dot.get_attribute("cx") for dot in scores] == [
        f"{dose['shared']['tgc']:.1f}%" for dose in doses
    ]
    assert "Stale" in page.inner_text(".calibration")
    assert f"{prescription.dose}, on test" in page.inner_text(".calibration")
    for words, colour, left in (("loss proven", "bad", True), ("a proven gain", "good", False)):
        line = page.locator(".live", has_text=words).locator(f"svg.{colour} .range")
        ends = [float(line.get_attribute(end).rstrip("%")) for end in ("x1", "x2")]
        assert all((end < 50) == left for end in ends)


def test_an_earlier_version_is_restored_from_the_history(page, store):
    go(page, "History")
    click(page, page.locator("a.open").last)
    assert page.locator(".list > li").count() == len(store.guidelines(1))

    click(page, button(page, "Go back to this version"))

    assert store.guidelines() == store.guidelines(1)


def test_markup_in_logs_stays_text_and_every_view_fits_a_phone(page, url, store):
    marked = id_of(store, f"Marked {MARKUP}")
    page.set_viewport_size({"width": 360, "height": 700})

    def inspect(has_markup=True):
        text = page.locator("main").text_content()
        assert (MARKUP in text or not has_markup) and "\u202e" not in text, page.url
        assert page.locator("main img, main script, main i").count() == 0, page.url
        assert page.evaluate("document.documentElement.scrollWidth") == 360, page.url

    for name in PAGES:
        go(page, name)
        inspect(has_markup=name != "History")
    for path in (f"guidelines/{marked}", f"edit?id={marked}", f"history/{store.version - 1}"):
        page.goto(url + path)
        inspect()
    go(page, "Runs")
    page.fill("[type=search]", MARKUP)
    press(page, "Enter")
    click(page, page.locator("a.open").first)
    inspect()
    assert "\\u202egnp.exe" in page.inner_text(".step.failed")
    assert "x" * 5000 in page.locator(".step.failed details").text_content()
    press(page, "p")
    assert store.run(MARKED_RUN).success is True


@pytest.mark.parametrize("store", ["empty"], indirect=True)
def test_an_empty_library_says_what_to_do_on_every_page(page):
    for name in PAGES:
        go(page, name)
        assert page.locator(".empty").first.is_visible()


def test_another_site_can_neither_act_nor_frame_it_even_with_the_link(
    browser, url, store, tmp_path
):
    """The other site is a server of this test's own, on another port of loopback."""
    before, site = store.version, tmp_path / "site"
    site.mkdir()
    (site / "index.html").write_text(
        f'<iframe src="{url}"></iframe><form method="post" action="{url}retire">'
        f'<input name="id" value="{id_of(store, DOUBTFUL[0])}">'
        f'<input name="seen" value="{before}"><button>Go</button></form>'
    )
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other, browser.new_page() as page:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()

        assert "Waiting" not in page.frames[1].content()
        assert page.evaluate("url => fetch(url).then(() => 'read', () => 'no')", url) == "no"
        click(page, button(page, "Go"))
        assert "only from itself" in page.content()
    assert store.version == before
