"""One browser for all tests. `visit(demo_server, "sql")` returns a Playwright page."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.browser import (
    ERROR_SELECTOR,
    LAPTOP_VIEWPORT,
    TIMEOUT_MS,
    DashboardServer,
    find_chromium,
    launch_browser,
    wait_until_idle,
)
from corpus.demo.run import run_demo
from corpus.store import Store
from corpus.workflows.ingest.run import ingest


@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        reason = "the browser tests need `chromium` on the PATH"
        if os.environ.get("CORPUS_REQUIRE_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    with sync_playwright() as playwright:
        chromium = launch_browser(playwright)
        yield chromium
        chromium.close()


@pytest.fixture(scope="package")
def demo_template(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("demo") / "corpus.duckdb")
    run_demo(store)
    return store.path


@pytest.fixture
def demo_store(demo_template, tmp_path):
    """The test's own copy of the demo's store."""
    return Store(shutil.copy(demo_template, tmp_path / "demo.duckdb"))


@pytest.fixture(scope="package")
def running_server(browser, tmp_path_factory):
    server = DashboardServer(Store(tmp_path_factory.mktemp("served") / "demo.duckdb"))
    yield server
    assert "Traceback" not in (output := server.stop()), output


@pytest.fixture
def demo_server(running_server, demo_template):
    """A dashboard whose `store` is a fresh copy of the demo's. Tests share the process."""
    temporary_path = running_server.store.path.with_suffix(".draft")
    shutil.copyfile(demo_template, temporary_path)
    temporary_path.replace(running_server.store.path)
    return running_server


@pytest.fixture
def movement(data, store):
    """A store with one of Batik's movements, as the performance batik/kv280_2."""
    files = [data / "batik/scores/kv280_2.musicxml", data / "batik/match/kv280_2.match"]
    assert ingest(store, files, dataset="batik").refusals == []
    return store


@pytest.fixture
def serve(browser):
    """Start a dashboard on any store."""
    servers = []

    def start(store, **options):
        servers.append(DashboardServer(store, **options))
        return servers[-1]

    yield start
    output = "".join([server.stop() for server in servers])
    assert "Traceback" not in output, output


@pytest.fixture
def visit(browser):
    """Open a page in a new tab. A script error or an outside request fails the test."""
    context = browser.new_context(viewport=LAPTOP_VIEWPORT)
    context.set_default_timeout(TIMEOUT_MS)
    errors = []

    def record_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            errors.append(request.url)

    def record_message(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    context.on("request", record_request)
    context.on("console", record_message)
    context.on("weberror", lambda error: errors.append(error.error.stack))

    def open_page(server, path="", *, theme="light", **query):
        page = context.new_page()
        page.emulate_media(color_scheme=theme)
        page.goto(server.build_url(path, **query))
        wait_until_idle(page)
        return page

    yield open_page
    errors += [
        words for page in context.pages for words in page.locator(ERROR_SELECTOR).all_inner_texts()
    ]
    context.close()
    assert errors == []
