"""Headless Chromium, for the tests of the report."""

import shutil
from contextlib import contextmanager

import pytest

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


class Tab:
    """A page that keeps its script errors, the breaches of its policy, and what it asked for."""

    def __init__(self, browser, width=1280, **options):
        self.page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error.message))
        self.page.on("console", lambda note: "Content Security Policy" in note.text and self.errors.append(note.text))
        self.page.on("request", lambda request: request.url.startswith("data:") or self.requests.append(request.url))

    def open(self, path):
        self.page.goto(path.absolute().as_uri())
        return self.page

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def duration(self, audio):
        """Wait for a player to open its sound."""
        audio.scroll_into_view_if_needed()
        return audio.evaluate(
            """audio => new Promise((resolve, reject) => {
                audio.addEventListener("loadedmetadata", () => resolve(audio.duration));
                audio.addEventListener("error", () => reject(audio.error.message));
                setTimeout(() => reject("it never opened"), 30000);
                if (audio.readyState) resolve(audio.duration);
            })"""
        )
