"""`report.html`, in a real browser and on paper."""

import io
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from hipposeg.core.verdict import Finding
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.report.cohort import page as report
from hipposeg.report.cohort import plots
from hipposeg.report.cohort.scans import by_need_of_picture, reported
from report.made_up import LESION, NO_BRAIN, NORMS, THICK, Study, course, picture

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
MARKUP = '</script><img src=x onerror="document.title=1"><!-- pictures -->&amp;'
LONG = Finding("warn", "A long story. " * 99 + "The end.")


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    """A report of 16 scans, open offline. Scan sN's picture is 100 + N pixels wide."""
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    study = Study(tmp_path_factory.mktemp("report") / "trial 7" / "out")
    study.folder.mkdir(parents=True)

    def add(number, *arguments, **cells):
        shown = picture(study.folder / f"{number}.svg", 100 + number)
        study.add(f"in/s{number}", *arguments, picture=shown, **cells)

    for n in range(10):
        add(n, 3585 + 30 * n, 3900 - 20 * n, age_at_scan=50 + n)
    add(10, 2600, 3700, age_at_scan=45, decided=("reject", "reject"), note="ghosts")
    add(11, 3500, 3500, decided=("reject", "accept"), note=MARKUP, site=MARKUP)
    add(12, 3500, 3500, THICK, LONG, model=CATALOGUE["decathlon"].digest)
    add(13, None, 3700, LESION)
    add(14, None, None, NO_BRAIN)
    study.add(f"in/{MARKUP}", 3700, 3600)
    address = study.write([course(MARKUP, [0, -2], [0, 1])]).as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        opened, faults = browser.new_page(offline=True), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda message: faults.append(message.text))
        opened.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
        opened.goto(address)
        yield opened
        assert faults == []


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.reload()
    return tab


def column(page, label):
    return page.locator(f"td[data-label='{label}']").all_text_contents()


def names(page):
    return [name.removesuffix("\xa0◆") for name in column(page, "Scan")]


def test_it_opens_with_what_is_usable_and_why_the_rest_is_not(page):
    assert page.title() == "trial 7/out: hipposeg report"
    assert page.text_content("#summary h2") == "11 of 16 scans are usable"
    assert [row.split("\t") for row in page.locator("#reasons tbody tr").all_inner_texts()] == [
        ["Rejected in review", "1", "1"],
        ["Failed the checks: no whole brain was found", "1", "–"],
        ["Failed the checks: a possible lesion or resection", "–", "1"],
        ["Warned about, and not yet accepted: thick slices", "1", "–"],
    ]
    assert page.locator(".caution", has_text="mixes models").bounding_box()["y"] < 600
    page.click("text=Rejected in review >> nth=0")
    assert names(page) == ["s10", "s11"]
    assert column(page, "Decision") == ["rejected", "L\xa0rejected, R\xa0accepted"]
    assert column(page, "Note") == ["ghosts", MARKUP]
    assert page.locator("td:is([data-label=Left], [data-label=Right]) s").all_inner_texts() == [
        *("2,600", "3,700", "3,500")
    ]
    assert page.locator("#volumes .dots path:not(.faint)").count() == 2


def test_the_table_sorts_and_filters(page):
    assert "−0.0" not in column(page, "Left z") and "0.0" in column(page, "Left z")
    for label, first in (("Left z", ["s10", "s0"]), ("Asymmetry", ["s10", "s0"])):
        page.click(f"#table th >> text='{label}'")
        assert names(page)[:2] == first
    page.click("#table th >> text='Asymmetry'")
    assert (names(page)[0], column(page, "Asymmetry")[-3:]) == ("s9", ["−34.9%", "", ""])
    for words, found in (("THICK", ["s12"]), ("ghosts s1", ["s10"]), ("3500", []), ("3,500", [])):
        page.fill("[type=search]", words)
        assert names(page) == found
    page.fill("[type=search]", "onerror")
    page.select_option("[name=use]", "Usable")
    assert names(page) == [MARKUP]
    assert page.locator("polyline.person title").all_text_contents()[0] == f"{MARKUP}: -2.0 ± 1.0%"


def test_a_row_opens_a_large_picture_and_every_word_of_its_findings(page):
    page.click("#table >> text=s12")
    assert page.locator("dialog .picture").bounding_box()["width"] > 850
    assert page.locator("dialog li").all_inner_texts() == [
        "warn The slices are thick. (4 mm)",
        f"warn {LONG.reason}",
    ]
    page.keyboard.press("ArrowLeft")
    assert page.text_content("dialog h3") == "in/s14"


def test_a_dot_opens_its_scan_from_each_plot_and_so_do_those_under_it(page):
    def click(dot):
        dot.scroll_into_view_if_needed()
        box = dot.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        return page.text_content("dialog[open] h3")

    for plot in ("#volumes", "#norms"):
        assert click(page.locator(f"{plot} .dots .out").first) == "in/s10"
        page.keyboard.press("Escape")
    first = click(page.locator("#volumes .dots .out").nth(1))
    page.click("#next")
    assert {first, page.text_content("dialog h3")} == {"in/s11", "in/s12"}
    harvard = CATALOGUE["harvard"].name
    assert page.locator("#volumes .key li").all_text_contents() == [
        f"{harvard}, included (11)",
        f"{harvard}, a side or both left out (2)",
        "decathlon-1, a side or both left out (1)",
        "equal volumes",
    ]


def test_it_reads_at_375_px(page):
    page.set_viewport_size({"width": 375, "height": 667})
    for selector in ("html", "#frame"):
        assert page.eval_on_selector(selector, "e => e.scrollWidth <= e.clientWidth")
    page.select_option("[name=order]", "Left ▼")
    page.click("#table tbody tr")
    assert page.text_content("dialog h3") == "in/s9"
    name, tools = (page.locator(f"dialog {s}").bounding_box() for s in ("h3", ".tools"))
    assert tools["y"] + tools["height"] <= name["y"] < 100
    assert [h.bounding_box()["width"] > 330 for h in page.locator(".picture svg").all()] == [1, 1]


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_in_print_each_name_is_on_the_page_of_its_picture(page, paper):
    printed = []
    sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
    for sheet in sheets:
        objects = sheet["/Resources"].get("/XObject", {}).values()
        if shown := sorted(o["/Width"] - 100 for o in objects if o["/Subtype"] == "/Image"):
            assert sorted(map(int, re.findall(r"in/s(\d+)", sheet.extract_text()))) == shown
            printed += shown
    assert sorted(printed) == list(range(15))
    text = sheets[0].extract_text()
    assert all(words in text for words in ("11 of 16", "left out", "right only", "ghosts"))


def test_5000_scans_stay_under_10_mb_and_the_extreme_ones_keep_their_pictures(tmp_path):
    study, shown = Study(tmp_path), picture(tmp_path / "p.svg", 400)
    for n in range(4999):
        doubt = [Finding("warn", f"{n} " + "words " * 50)] * (n % 2)
        study.add(f"s{n}", 3400 + n % 400, 3700, *doubt, picture=shown, age_at_scan=50)
    study.add("small", 2400, 3700, picture=shown, age_at_scan=50)
    page = study.write().read_text(encoding="utf-8")
    places = [scan.entry.name for scan in reported(study.entries, study.decisions)]
    pictured = {places[int(n)] for n in re.findall(r'<figure data-scan="(\d+)"', page)}
    assert 9e6 < len(page.encode()) < 10e6
    assert "small" in pictured and report.NO_ROOM in page and len(pictured) > 200
    assert len(set(re.findall(r'\["(s\w+)"', page))) == 5000


def test_extreme_scans_leave_room_for_the_pictures_of_each_kind_of_flagged_one():
    study = Study()
    for n in range(20):
        study.add(f"extreme{n}", 2000 + n, 3700, age_at_scan=50)
        study.add(f"thick{n}", 3600, 3700, THICK)
        study.add(f"usual{n}")
    study.add("lesion", None, 3700, LESION)
    study.add("edited", edited=True)
    scans = reported(study.entries, study.decisions)
    order = [scans[place].entry.name for place in by_need_of_picture(scans)]
    assert order[0:8:2] == ["extreme0", "extreme1", "extreme2", "extreme3"]
    assert {*order[1:8:2]} == {"lesion", "edited", "thick0", "thick1"}
    assert order[42:] == [f"usual{n}" for n in range(20)]


def test_a_table_that_has_no_room_for_all_keeps_the_worst(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_LISTING_BYTES", 2000)
    study = Study(tmp_path)
    for n in range(100):
        study.add(f"s{n}", 3600, 3700, *[THICK] * (n == 99))
    page = study.write().read_text(encoding="utf-8")
    listed = re.findall(r'\["(s\d+)"', page)
    assert (listed[0], 5 < len(listed) < 50, "99 of 100 scans" in page) == ("s99", True, True)


def test_a_scan_at_a_centile_is_drawn_on_that_curve_whatever_its_head_size():
    ages, curves = NORMS.curves("left", "M", 1.75e6)
    study = Study()
    study.add("a", curves[5][9], age_at_scan=ages[9], sex="M", head_size_mm3=1.75e6)
    left, _ = plots.on_centile_curves(reported(study.entries, {}), "n.json", NORMS)
    (dot,), (name, _, fifth) = left.dots, left.lines[0]
    assert (name, (dot.x, dot.y)) == ("5", pytest.approx(fifth[9], abs=0.11))


def test_change_is_drawn_over_years_only_if_everyone_is_dated():
    dated = course("a", [0, -1, -4], [0, 1, 4])
    for courses, times in (
        ([dated, course("c", [], None)], [0, 1, 4]),
        ([dated, course("b", [0, 1], None)], [1, 2, 3]),
    ):
        plot, _ = plots.change_by_person(courses)
        assert plot.lines[1].places == [*map(plot.place, times, [0, -1, -4])]
        assert all(0 <= x <= plot.size[0] and 0 <= y <= plot.size[1] for x, y in plot.lines[1][2])
