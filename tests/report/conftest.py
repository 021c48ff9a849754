import os
import shutil

import pytest

from tests.conftest import HANG_SECONDS
from tests.report.reading import settled

# Keep Firefox from sending usage data and looking for updates.
OFFLINE = dict.fromkeys(
    [
        "app.normandy.enabled",
        "app.update.auto",
        "browser.safebrowsing.malware.enabled",
        "browser.safebrowsing.phishing.enabled",
        "browser.region.update.enabled",
        "datareporting.healthreport.uploadEnabled",
        "datareporting.policy.dataSubmissionEnabled",
        "extensions.update.enabled",
        "network.captive-portal-service.enabled",
        "network.connectivity-service.enabled",
        "toolkit.telemetry.enabled",
    ],
    False,
) | {"network.dns.disabled": True, "services.settings.server": "data:,"}
LAUNCHERS = {
    "chromium": lambda playwright: playwright.chromium.launch(
        executable_path=shutil.which("chromium"),
        args=["--disable-gpu"],
        timeout=1000 * HANG_SECONDS,
    ),
    "firefox": lambda playwright: playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=shutil.which("firefox"),
        firefox_user_prefs=OFFLINE,
        timeout=1000 * HANG_SECONDS,
    ),
}


@pytest.fixture(scope="module")
def browser():
    """Chromium, or the browser that TEST_BROWSER names."""
    from playwright.sync_api import Error, sync_playwright

    name = os.environ.get("TEST_BROWSER", "chromium")
    with sync_playwright() as playwright:
        try:
            started = LAUNCHERS[name](playwright)
        except Error:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{name} is not installed")
        yield started
        started.close()


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page complains or asks for anything else."""
    page, troubles, opened = browser.new_page(), [], []

    def is_own(url):
        return url.partition("#")[0] in opened or url.startswith("data:")

    page.set_default_timeout(1000 * HANG_SECONDS)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(error.message))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: is_own(request.url) or troubles.append(request.url))

    def open_file(path, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return settled(page)

    yield open_file
    page.close()
    assert troubles == []
