import io
import shutil

import pytest
from playwright.sync_api import sync_playwright
from rich.console import Console

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def printed():
    """What a printer writes to a pipe."""

    def run(printer, subject, width=80):
        console = Console(file=io.StringIO(), width=width, color_system=None)
        printer(subject, console)
        return console.file.getvalue()

    return run


@pytest.fixture
def page():
    """Not shared between tests: while Playwright is running, its event loop is in the way of any other."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        # With the pages' own policy off, only their escaping stands between a model's text and the browser.
        yield browser.new_page(bypass_csp=True)
        browser.close()
