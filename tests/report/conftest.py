import shutil

import pytest

QUIET = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML. The test fails if the page asks for anything else, or the browser complains."""
    page, file, faults = browser.new_page(), tmp_path / "shown.html", []
    page.set_default_timeout(20_000)
    page.on("request", lambda asked: asked.url == file.as_uri() or faults.append(asked.url))
    page.on("console", lambda message: faults.append(message.text))
    page.route("http*://**", lambda route: route.abort())

    def show(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield show
    page.close()
    assert not faults
