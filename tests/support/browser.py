"""Headless Chromium, and pages that fail their test on a script error or a request to anywhere else."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "the dashboard's tests need chromium on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@contextmanager
def visiting(browser, link, screen=DESKTOP):
    faults, urls = [], []
    with browser.new_context(reduced_motion="reduce", **screen) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: urls.append(urlsplit(request.url)))
        page.goto(link)
        yield page
    assert not faults
    assert {url.netloc for url in urls} == {urlsplit(link).netloc}
    assert not any("token" in url.query for url in urls)


def fits_its_screen(page):
    """Neither the page nor any card on it scrolls sideways."""
    return page.evaluate(
        """width => document.documentElement.scrollWidth <= width &&
            [...document.querySelectorAll(".card, .list, dialog")]
                .every(it => it.scrollWidth <= it.clientWidth)""",
        page.viewport_size["width"],
    )
