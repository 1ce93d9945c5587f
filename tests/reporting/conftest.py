import shutil

import pytest

from memdose_distill.library.store import Store
from memdose_eval.report.page import write_report
from tests.support.measured import mine_sample


@pytest.fixture(autouse=True)
def no_embedder(monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path / ".memdose", create=True) as opened:
        yield opened


@pytest.fixture
def mined(store):
    mine_sample(store)
    return store


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture
def show(browser, store, tmp_path):
    """Opens the report offline. The test fails on a dialog, a console error or any request."""
    trouble = []
    context = browser.new_context(offline=True)
    page = context.new_page()
    path = tmp_path / "report.html"
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_report():
        write_report(store, path)
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert trouble == []
