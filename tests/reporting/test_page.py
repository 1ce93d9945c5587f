import pytest

from memdose_distill.library.decisions import edit, retire
from memdose_distill.records import Usage
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.records import Task
from tests.support.measured import calibrate, save, tasks

HOSTILE = (
    "</script></style></title></svg><script>alert(1)</script>"
    "<img src=x onerror=alert(2)>\"' onmouseover=alert(3) {{ 7*7 }} &lt; <!-- " + "W" * 300
)


def cells(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_the_page_shows_the_calibrations_own_figures(mined, show):
    result = calibrate(mined, rule=CalibrationSettings(grid=True), confirm_on=tasks("test"))
    verdict, page = result.verdict, show()
    assert result.prescription.evidence["sentence"] in page.inner_text(".verdict")
    for row, dose in enumerate(("none", "curated", "full"), 1):
        shared = verdict.doses[dose].shared
        low, high = shared.tgc_interval
        shown = cells(page, f".calibration .scores tbody tr:nth-child({row}) td")
        assert shown[0] == f"{shared.tgc:.1f} {low:.1f} to {high:.1f}"
        assert shown[1].startswith(f"{shared.sgc:.1f} ")
    versus = verdict.doses["curated"].versus
    assert cells(page, ".calibration .gains td")[0].startswith(f"{versus.gain:+.1f} ")
    curated = page.locator(".calibration .changes").first
    assert curated.locator(".fixed").count() == versus.fixed > 0
    assert curated.locator(".broken").count() == versus.broken > 0
    assert cells(page, ".calibration .costs td")[:2] == [
        "2,100 900 not from cache",
        "$0.003 $0.0048 without caching",
    ]
    assert page.locator(".calibration .plot .hollow").count() == 3
    assert page.locator(".calibration .levels td").count() == 9
    assert cells(page, ".study h2") == ["Calibration", "Confirmation"]
    assert f"{result.confirmation.versus.gain:+.1f} TGC" in page.inner_text(".confirmed")


def test_hostile_text_stays_text_and_fits_a_phone(mined, show):
    edit(mined, mined.guidelines()[0].id, text=HOSTILE + "\u202e", when=HOSTILE)
    calibrate(mined, model=HOSTILE, on=tasks(mark=HOSTILE), environment=HOSTILE)
    page = show()
    assert HOSTILE + "\\u202e" in page.locator(".guideline .text").all_text_contents()
    assert page.text_content(".verdict .model") == HOSTILE
    assert HOSTILE in page.text_content(".changes li")
    assert page.locator("script").count() == 1
    assert page.locator("img, [onerror], [onmouseover]").count() == 0
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_mined_guidelines_alone_are_searchable_with_their_evidence(mined, show):
    page = show()
    total = page.locator(".guideline").count()
    assert total > 1 and "No dose has been calibrated" in page.inner_text(".verdict")
    page.fill("#search", "iso SET_COUNTRY")
    assert page.inner_text("#found") == f"1 of {total} match"
    page.click(".guideline:visible summary")
    assert "Error: country must be" in page.inner_text(".guideline:visible pre")
    page.fill("#search", "")
    assert page.locator(".guideline:visible").count() == total


def test_an_empty_library_says_what_to_do_in_light_and_dark(show):
    page, colours = show(), set()
    assert "memdose mine" in page.inner_text("#guidelines")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_private_guidelines_are_not_in_the_source(mined, show):
    secret = edit(mined, mined.guidelines()[0].id, text="Use the zebra entrance.")
    calibrate(mined)
    edit(mined, secret.id, private=True)
    source = show().content()
    assert "zebra" not in source and secret.id not in source


def test_stale_contaminated_and_inconclusive_are_visible(mined, show):
    seen = [Task("again", "hold-unpaid", "Hold order 11", split="dev"), *tasks(scenarios=1)]
    calibrate(mined, on=seen, environment="command", allow_overlap=True)
    assert "stale" not in cells(show(), ".verdict .badge")
    retire(mined, mined.guidelines()[0].id)
    page = show()
    assert {"stale", "contaminated", "inconclusive"} <= set(cells(page, ".verdict .badge"))
    assert "for now" in page.inner_text(".verdict h2")


def test_appworlds_test_splits_show_totals_only(mined, show):
    calibrate(mined, environment="appworld", confirm_on=tasks("test_normal", mark="sealed"))
    sealed = {"environment": "appworld", "split": "test_challenge", "task_id": "sealed_1"}
    save(mined, **sealed, success=False)
    save(mined, **sealed, dose="full")
    save(mined, **sealed, dose="curated", success=None, error="sealed_1 hung")
    page = show()
    assert "sealed" not in page.content()
    assert "fixed 1 and broke 0" in page.inner_text(".episodes .changes")
    assert page.locator(".confirmation .changes").count() == 1
    assert page.locator(".calibration .changes li").count() > 0


@pytest.mark.parametrize(
    "other",
    [
        {"split": "test"},
        {"agent": "b.py"},
        {"fingerprint": "edited"},
        {"model": "n"},
        {"environment": "practice"},
        {"library_version": 2},
        {"delivered": ("g",)},
    ],
    ids=lambda other: next(iter(other)),
)
def test_episodes_that_do_not_belong_together_are_never_pooled(store, show, other):
    save(store, dose="full", success=True)
    save(store, dose="full", success=False, **other)
    assert sorted(cells(show(), ".scores td:nth-child(2) b")) == ["0.0", "100.0"]


def test_run_episodes_alone_are_shown_with_their_caveats(mined, show):
    for dose in ("none", "full", "ablate:random"):
        given = {"dose": dose, "delivered": () if dose == "none" else ("g",)}
        save(mined, **given, task_id="hold-unpaid", usage=Usage(input=50, cost=None))
    save(mined, dose="full", task_id="other")
    save(mined, task_id="lost", success=None, error="provider down")
    save(mined, environment="practice")
    page = show()
    text = page.inner_text("main")
    assert cells(page, ".costs td")[:2] == ["50", "unknown"]
    assert "$" not in " ".join(cells(page, ".study"))
    assert set(cells(page, ".scores td:nth-child(2) b")) == {"100.0"}
    for caveat in ("ran different tasks", "1 episode ended in an error", "mined from 1 scenario"):
        assert caveat in text
    assert "not comparable" in text
    assert "1 episode of ablations" in text
