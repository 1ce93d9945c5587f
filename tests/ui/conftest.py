import json
import shutil
import subprocess
import sys

import pytest
from werkzeug.test import Client

from memdose.ui.server import create_app
from memdose_distill.library.store import Store
from tests.ui.libraries import ORIGIN, TOKEN, fill


@pytest.fixture(autouse=True)
def no_embedder(monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")


@pytest.fixture(scope="session")
def filled_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filled") / ".memdose"
    with pytest.MonkeyPatch.context() as patch, Store.open(folder, create=True) as store:
        patch.setenv("MEMDOSE_EMBEDDER", "none")
        fill(store)
    return folder


@pytest.fixture
def store(request, tmp_path):
    """A library with something for every page. Parametrise it with "empty" for one without."""
    if getattr(request, "param", "") != "empty":
        shutil.copytree(request.getfixturevalue("filled_folder"), tmp_path / ".memdose")
    with Store.open(tmp_path / ".memdose", create=True) as opened:
        yield opened


@pytest.fixture
def client(store):
    """Sends requests to the application with no socket, as a browser on its page would."""
    sender = Client(create_app(store, TOKEN))

    def send(path, form=None, **headers):
        sent = {"Origin": ORIGIN} if form is not None else {}
        sent = {name: value for name, value in (sent | headers).items() if value is not None}
        method = "GET" if form is None else "POST"
        return sender.open(path, base_url=ORIGIN, method=method, data=form, headers=sent)

    return send


@pytest.fixture
def url(store):
    """The link that a real `memdose ui` prints. It must then stop quietly."""
    command = [sys.executable, "-m", "memdose", "ui", "--json", "--library", store.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            printed = b"".join(process.stdout.readline() for _ in range(3))
            yield json.loads(printed)["url"]
        finally:
            process.terminate()
            _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (0, b"")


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
def page(browser, url):
    """The page, open. The test fails on a dialog, a script's error or a request to elsewhere."""
    trouble = []

    def refuse(route):
        trouble.append(route.request.url)
        route.abort()

    context = browser.new_context()
    context.route(lambda address: not address.startswith(url), refuse)
    page = context.new_page()
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.goto(url)
    yield page
    context.close()
    assert trouble == []
