"""A real Chromium, and a web application on a free loopback port for it to visit.

with chromium() as browser, serving(create_app(database)) as url, visiting(browser, url, PHONE) as page:
    log_in(page, "admin", password)
"""

import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from support.brokers import HOST, wait_until

PHONE, DESK = {"width": 360, "height": 740}, {"width": 1280, "height": 900}
_PATIENCE_MS = 120_000
_FLAGS = (
    "--no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)

expect.set_options(timeout=_PATIENCE_MS)


@contextmanager
def chromium(*flags):
    """One at a time in a thread, so let a fixture that holds it end with its module."""
    program = shutil.which("chromium") or pytest.skip("needs chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=[*_FLAGS.split(), *flags]) as browser,
    ):
        yield browser


@contextmanager
def serving(app):
    """The routes alone, from a thread. Gives their URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=5))
    with socket.create_server((HOST, 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started, "the web server")
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def visiting(browser, url, viewport=DESK, **options):
    """A page with cookies of its own. It fails if a script does, or if anything asks for another host."""
    problems = []

    def note_request(request):
        if not request.url.startswith((f"{url}/", f"blob:{url}/", "data:")):
            problems.append(f"a request for {request.url}")

    def note_message(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    with browser.new_context(base_url=url, viewport=viewport, **options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        context.on("request", note_request)
        context.on("console", note_message)
        context.on("weberror", lambda failure: problems.append(str(failure.error)))
        yield context.new_page()
    assert not problems


def log_in(page, name, password):
    page.goto("/login")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("button", name="Log out").wait_for()


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
