import os
import shutil

import pytest

from tests.conftest import HANG_SECONDS


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            started = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), timeout=1000 * HANG_SECONDS
            )
        except Error:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop("Chromium is not installed")
        yield started
        started.close()


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page complains or asks for anything else."""
    page, troubles, opened = browser.new_page(), [], []
    page.set_default_timeout(1000 * HANG_SECONDS)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url in opened or troubles.append(request.url))

    def open_file(path, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        page.wait_for_selector("[aria-busy]", state="detached")
        return page

    yield open_file
    page.close()
    assert troubles == []
