"""Each browser is started once, and each sample is recorded and made into a page once."""

import pytest

from page.browser import Chromium, Firefox
from support import lastlap, need

SIZE = (1280, 800)


def pytest_generate_tests(metafunc):
    """A test of logic alone is the same in any browser, so the second is left to the long tests."""
    marks = [pytest.mark.long] if getattr(metafunc.function, "is_logic", False) else []
    browsers = [
        pytest.param(Chromium, id="chromium"),
        pytest.param(Firefox, id="firefox", marks=marks),
    ]
    if "browser" in metafunc.fixturenames:
        metafunc.parametrize("browser", browsers, indirect=True, scope="package")


@pytest.fixture(scope="package")
def browser(request, tmp_path_factory):
    need(request.param.program)
    browser = request.param(tmp_path_factory.mktemp("profile"))
    try:
        browser.connect()
        yield browser
    finally:
        browser.close()


@pytest.fixture(scope="session")
def pages():
    return {}


@pytest.fixture
def show(browser, pages, tmp_path_factory):
    """Opens the page of a function of samples.py. The result has its `input` and its `file`."""

    def open_page(sample, fragment="", size=SIZE, status=0):
        if sample not in pages:
            folder = tmp_path_factory.mktemp(sample.__name__)
            path = sample(folder)
            lastlap("report", "--html", folder / "page.html", path, status=status)
            pages[sample] = path, folder / "page.html"
        if browser.evaluate("[innerWidth, innerHeight]") != list(size):
            browser.resize(*size)
        browser.input, browser.file = pages[sample]
        browser.open(browser.file, fragment)
        return browser

    yield open_page
    assert not browser.errors()
