import shutil
import socket
import threading
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from helpers import save
from hipposeg import Cohort
from hipposeg.core.geometry import rotation
from hipposeg.review import rebuilder, scans
from hipposeg.review.server import listening
from hipposeg.review.worker import BlockWorker
from review.pages import BROWSER, IS_FIREFOX, MARKUP

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-gpu",
]
MARKER = 1000  # far brighter than any tissue


@pytest.fixture(scope="session")
def segmented(head, tmp_path_factory):
    """A study of three heads, and a piece that gets no mask.

    `a` is the usual head. `b` is stored with its axes swapped and flipped, and the one with markup
    for a name is oblique. Those two have a pair of MARKER voxels above the left hippocampus.
    """
    study = tmp_path_factory.mktemp("study")
    save(study / "scans" / "piece.nii", head.data[30:42, 40:52, 30:42], head.grid)
    shutil.copy(head.path, study / "scans" / "a.nii.gz")
    x, y, z = np.median(np.argwhere(head.mask == 17), axis=0).astype(int)
    marked = head.data.copy()
    marked[[x - 3, x + 2], y, z + 4] = MARKER
    flipped = nib.Nifti1Image(marked, head.grid).as_reoriented([[2, -1], [0, -1], [1, -1]])
    nib.save(flipped, study / "scans" / "b.nii.gz")
    save(study / "scans" / f"{MARKUP}.nii.gz", marked, rotation(20, 8, -12) @ head.grid)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(study)
        Cohort("out").predict("scans", jobs=1)
    return study.rename(study.with_name("moved"))  # or a copy would fall back on these scans


@pytest.fixture
def out(segmented, tmp_path):
    """The cohort's folder, in a copy of the study."""
    return shutil.copytree(segmented, tmp_path / "study") / "out"


@pytest.fixture(scope="session")
def worker():
    with closing(BlockWorker()) as started:
        yield started


class Line:
    """Stands between the page and the server, which it can suspend or cut off."""

    def __init__(self, app):
        self.app, self.is_running, self.is_cut = app, threading.Event(), False
        self.is_running.set()

    def __call__(self, environ, respond):
        self.is_running.wait()
        if self.is_cut:
            with suppress(OSError):
                environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionError
        return self.app(environ, respond)


class Served(NamedTuple):
    address: str
    line: Line


@pytest.fixture
def serving(worker, monkeypatch):
    """Serve a cohort's page from this process."""
    monkeypatch.setattr("hipposeg.cohort.publish.write_report", lambda *_, **__: None)
    monkeypatch.setattr(rebuilder, "LEAST_PAUSE_SECONDS", 0.2)
    monkeypatch.setattr(scans, "LEAST_WATCH_SECONDS", 0.2)

    @contextmanager
    def serve(folder, port=0):
        reviewed = scans.ReviewedScans(folder).read()
        with reviewed.following(), listening(reviewed, worker, port) as (server, address):
            server.app = line = Line(server.app)
            try:
                yield Served(address, line)
            finally:
                line.is_cut = True
                line.is_running.set()

    return serve


@pytest.fixture(scope="module")
def window():
    """Playwright drives a stock Firefox through WebDriver BiDi."""
    with sync_playwright() as playwright:
        if IS_FIREFOX:
            browser = playwright.firefox.launch(executable_path=BROWSER, channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=BROWSER, args=QUIET)
        opened = browser.new_context(viewport={"width": 1100, "height": 480})
        opened.set_default_timeout(60_000)
        opened.new_page()  # it keeps the window, which is dear to open, from closing
        yield opened
        browser.close()


@pytest.fixture
def open_tab(window):
    """Opens a tab, and in the end checks that it had no error and asked no other server."""
    strays, kept = [], window.pages

    def opened(address):
        page = window.new_page()
        page.asked_before_leaving = 0

        def on_dialog(dialog):
            page.asked_before_leaving += 1
            strays.extend([dialog.message] * (dialog.type != "beforeunload"))
            dialog.accept()

        def on_request(request):
            if not request.url.startswith(("data:", "http://127.0.0.1:")):
                strays.append(request.url)

        page.on("pageerror", lambda error: strays.append(error))
        page.on("dialog", on_dialog)
        page.on("request", on_request)
        page.goto(address)
        return page

    yield opened
    for page in window.pages[len(kept) :]:
        page.close()
    assert strays == []


@pytest.fixture
def erase_left(head):
    """Correct a mask as in an editor, and give the left volume that remains."""

    def erase(path, voxels=50):
        mask = head.mask.copy()
        mask[tuple(np.argwhere(mask == 17)[:voxels].T)] = 0
        save(path.with_name(".saving.nii.gz"), mask, head.grid).replace(path)
        return 8 * int((mask == 17).sum())

    return erase
