"""These tests read the book that `make book` has built. They fail, and never skip, without it."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright
from site_checks import SITE, SUB_PATH
from site_visit import visit

NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
BOOKS = SUB_PATH, "/another/book"  # the same site, as a second book on the same host
STALLING = threading.Event()


class UnderSubPath(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        inside = path.startswith(BOOKS)
        return super().translate_path(path.split("/book", 1)[1] if inside else "/outside")

    def copyfile(self, source, outputfile):
        if STALLING.is_set() and self.path.endswith(".wasm"):
            outputfile.write(source.read(1 << 20))
            self.rfile.read()  # until the browser gives up
        else:
            super().copyfile(source, outputfile)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def address():
    assert (SITE / "index.html").exists(), "Run `make book` first."
    handler = functools.partial(UnderSubPath, directory=SITE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{SUB_PATH}"
        server.shutdown()


@pytest.fixture(scope="session")
def browser():
    """Debian's Chromium if it is there, and otherwise an installed Chrome."""
    path = shutil.which("chromium")
    with sync_playwright() as playwright:
        channel = None if path else "chrome"
        yield playwright.chromium.launch(executable_path=path, channel=channel, args=[NO_NETWORK])


@pytest.fixture
def stalling():
    """Until it is cleared, the largest file of Python stops coming halfway."""
    STALLING.set()
    yield STALLING
    STALLING.clear()


@pytest.fixture
def page(browser, address):
    with visit(browser, address) as page:
        yield page
