"""The report page in headless Chromium. Its tests are `slow`, as `make test` installs no browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND"]


def chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def opened(file, ready="article", **view):
    """The page, once it shows examples, or what is `ready`. Any error, dialog or request fails the block."""
    if not chromium():
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        page, trouble = browser.new_context(offline=True, **view).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.goto(file.as_uri())
        page.wait_for_selector(ready)
        yield page
        browser.close()
    assert not trouble
