import os
import shutil

import pytest

# Chromium's own calls home are no part of what is tested.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = shutil.which("chromium") or playwright.chromium.executable_path
        if not os.path.exists(program):
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("no browser: put chromium on PATH, or run `playwright install chromium`")
        launched = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a site's index. The test fails on a console error, a dialog, or a request that leaves the site."""
    faults, contexts = [], []

    def open_site(root, **options):
        root = root if isinstance(root, str) else root.as_uri()
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("requestfailed", lambda request: faults.append(request.url))
        page.on("request", lambda request: request.url.startswith(f"{root}/") or faults.append(request.url))
        page.goto(f"{root}/index.html")
        return page

    yield open_site
    for context in contexts:
        context.close()
    assert faults == []
