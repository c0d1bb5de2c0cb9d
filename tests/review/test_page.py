import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import rows

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
expect.set_options(timeout=30_000)
NOTE = '=A1, "a" <b>r</b>'
# Where the left (orange) and the right (blue) outline lie, as shares of the coronal view's width.
OUTLINES = """() => {
  const canvas = document.querySelector("#coronal");
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const found = {};
  for (let i = 0; i < data.length; i += 4) {
    const x = ((i / 4) % width) / width;
    const amongLetters = x < 0.06 || x > 0.94 || i / 4 / width < 30;
    if (!amongLetters && Math.abs(data[i] - data[i + 2]) > 100) {
      found[data[i] > data[i + 2] ? "left" : "right"] = x;
    }
  }
  return found;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def open_tab(browser):
    """Opens a tab, and in the end checks that it had no error and asked no other server."""
    context, strays = browser.new_context(viewport={"width": 900, "height": 600}), []

    def opened(address):
        page = context.new_page()
        page.on("pageerror", lambda error: strays.append(error))
        page.on("dialog", lambda dialog: strays.append(dialog.message))
        page.on("request", lambda asked: address in asked.url or strays.append(asked.url))
        page.goto(address)
        return page

    yield opened
    context.close()
    assert strays == []


def shows(page, name):
    expect(page.locator("#name")).to_have_text(f"scans/{name}")
    expect(page.locator("#reject")).to_be_enabled()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, out):
    expect(page.locator("#saved")).to_have_text("saved")
    return [tuple(row.values()) for row in rows(out / "review.csv")]


def test_a_review_by_keyboard_survives_a_reload_a_second_tab_and_a_restart(out, serving, open_tab):
    (markup,) = (path.name for path in out.glob("<*.nii.gz"))
    with serving(out) as address:
        page = open_tab(address)
        shows(page, "piece.nii")
        expect(page.locator("#reasons")).to_contain_text("too small")
        press(page, "a", "r")  # there is no mask to accept
        shows(page, markup)

        outlines = page.evaluate(OUTLINES)
        assert outlines["left"] < 0.5 < outlines["right"]
        press(page, "o")
        assert page.evaluate(OUTLINES) == {}
        press(page, "o", *["ArrowUp"] * 16)
        assert page.evaluate(OUTLINES) == {}  # in front of both hippocampi
        page.click("#strip canvas >> nth=3")
        assert page.evaluate(OUTLINES).keys() == {"left", "right"}
        middle = int(page.input_value("#slice"))
        page.hover("#coronal")
        page.mouse.wheel(0, 100)
        expect(page.locator("#slice")).to_have_value(str(middle - 1))

        press(page, "n")
        page.keyboard.type(NOTE)
        press(page, "Enter")
        page.keyboard.down("r")
        shows(page, "a.nii.gz")
        page.keyboard.down("r")  # a key that is held decides nothing more
        page.keyboard.up("r")
        press(page, "b")
        shows(page, markup)
        press(page, "a")
        decided = [("scans/piece.nii", "reject", ""), (f"scans/{markup}", "accept", f"'{NOTE}")]
        assert saved(page, out) == decided

        other = open_tab(address)
        shows(other, "a.nii.gz")
        press(other, "ArrowRight")
        shows(other, "b.nii.gz")
        press(other, "r")
        saved(other, out)
        press(page, "a")
        assert saved(page, out)[2:] == [
            ("scans/b.nii.gz", "reject", ""),
            ("scans/a.nii.gz", "accept", ""),
        ]
        page.reload()
        shows(page, "b.nii.gz")
        expect(page.locator("#progress")).to_have_text("4 of 4 decided · 2 rejected")
    assert [row["include"] for row in rows(out / "volumes.csv")] == [
        "true",
        "true",
        "false",
        "false",
    ]

    with serving(out) as address:
        page = open_tab(address)
        shows(page, "piece.nii")
        page.select_option("[name=decision]", "accept")
        expect(page.locator(".row .name")).to_have_text([f"scans/{markup[:-7]}", "scans/a"])
        expect(page.locator("#note")).to_have_value(NOTE)
        page.select_option("[name=verdict]", "failed")
        expect(page.locator("#instead")).to_contain_text("No scan passes")


def test_an_edit_shows_as_stale_and_a_failed_save_is_not_hidden(out, serving, open_tab, erase_left):
    (out / "review.csv").write_text("scan;decision\npiece;reject\na;accept\n")
    (out.parent / "scans" / "b.nii.gz").unlink()
    with serving(out) as address:
        page = open_tab(address)
        page.click(".row[title='scans/a.nii.gz']")
        shows(page, "a.nii.gz")
        left_mm3 = erase_left(out / "a.nii.gz")
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.locator("#decision")).to_contain_text("stale")
        expect(page.locator("#facts .left")).to_have_text(f"left {left_mm3} mm³")
        shows(page, "a.nii.gz")
        press(page, "a")
        shows(page, "b.nii.gz")
        expect(page.locator("#instead")).to_contain_text("out of reach")
        expect(page.locator("#instead img")).to_be_visible()
        saved(page, out)
        expect(page.locator("#progress")).to_have_text("2 of 4 decided · 1 rejected")

        (out / "review.csv").write_text("half a file")
        press(page, "r")
        expect(page.locator("#alert")).to_contain_text("Not saved for scans/b.nii.gz")
        shows(page, "b.nii.gz")
        expect(page.locator("#decision")).to_be_hidden()
