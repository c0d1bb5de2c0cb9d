"""Work the review page as a person would, and wait for it without timing anything.

With HIPPOSEG_TEST_BROWSER=firefox the tests use the Firefox on the PATH. Playwright must not be
much newer than that: 1.60 drives Firefox 153, and 1.66 does not.
"""

import base64
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from helpers import rows

# The shell has no window of its own to draw, and so takes much less CPU time.
CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser")
IS_FIREFOX = os.environ.get("HIPPOSEG_TEST_BROWSER") == "firefox"
NAMES = ("firefox", "firefox-esr") if IS_FIREFOX else CHROMIUMS
BROWSER = next(filter(None, map(shutil.which, NAMES)), None)
needs_browser = pytest.mark.skipif(not BROWSER, reason=f"needs {NAMES[0]} on the PATH")
expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=alert(1)>&amp;"
DRAWN = """async () => {
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return document.querySelector(".large canvas").toDataURL();
}"""


def shows(page, name):
    """Waits until the scan is drawn, and has been there long enough to be decided."""
    expect(page.locator("#name")).to_contain_text(f"scans/{name}")
    expect(page.locator("#reject")).to_have_attribute("aria-disabled", "false")


def row_of(page, name):
    return page.locator(f".row[title^='scans/{name}']")


def pick(page, name):
    row_of(page, name).click()
    shows(page, name)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def answer(page, label):
    """Keys are dead until the dialog has gone, which is a frame after the click."""
    chosen = page.locator("dialog").get_by_role("button", name=label).element_handle()
    chosen.click()
    page.wait_for_function("(button) => !button.isConnected", arg=chosen)


def settled(page):
    """Waits until all is saved, and the table has followed."""
    expect(page.locator("#table")).to_be_visible()
    expect(page.locator("#table")).to_have_text("The table is up to date.")


def decisions(page, out):
    """The rows of review.csv once nothing waits, each as one text without its empty cells."""
    expect(page.locator(".row .waiting")).to_have_count(0)
    found = rows(out / "review.csv") if (out / "review.csv").exists() else []
    return {"|".join(filter(None, row.values())).removeprefix("scans/") for row in found}


def in_table(out, name):
    (row,) = (row for row in rows(out / "volumes.csv") if row["scan"].startswith(f"scans/{name}"))
    return row


def pixels(page):
    """The large panel as it is drawn: rows, columns, and red, green and blue."""
    png = base64.b64decode(page.evaluate(DRAWN).split(",")[1])
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


def coloured(page, colour):
    """The column and the row (N, 2) of each of the large panel's pixels that has about a colour."""
    return np.argwhere(np.abs(pixels(page) - colour).max(axis=2) < 30)[:, ::-1]


def drag(page, *points, button="left"):
    """Points are a column and a row of the large panel."""
    box = page.locator(".large canvas").bounding_box()
    first, *rest = np.rint(np.add(points, (box["x"], box["y"]))).tolist()
    page.mouse.move(*first)
    page.mouse.down(button=button)
    for point in rest:
        page.mouse.move(*point)
    page.mouse.up(button=button)
