import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from hipposeg import __version__
from hipposeg.models.catalogue import CATALOGUE
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.scores import Norms
from hipposeg.report import cohort_page, cohort_plots
from hipposeg.report.cohort_page import write_report
from hipposeg.report.methods import methods_paragraph

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HOSTILE = '</title><img src=x onerror="document.title=1">&amp;.nii'
MODEL = CATALOGUE["decathlon"].digest
FAILED = {"scan": "ct", "status": "failed", "quality": 0, "message": "A CT.", "model": MODEL}
CURVE = StudyCurve([8.2, -0.02, 0, 0.03, 0.7], 0.08, np.zeros((5, 5)).tolist())
NORMS = Norms(
    MODEL, "t1", 30, True, (30, 70), (1.3e6, 1.8e6), 1.5e6, {"left": CURVE, "right": CURVE}, 0, 0.05
)


def cohort(count):
    return [
        {"scan": f"s{i:04}", "status": "ok", "mask": "m", "model": MODEL, "quality": 1 - i / 2e4}
        | {"left_mm3": 2000 + 3 * (i % 999), "right_mm3": 3000}
        for i in range(count)
    ]


def course(name, percent, years):
    both = {"percent": {"left": percent, "right": percent}, "margin": {"left": 1, "right": 1}}
    return {
        "participant": name,
        "status": "ok",
        "years": dict.fromkeys(("left", "right"), years),
    } | both


@pytest.fixture
def picture(tmp_path):
    noise = np.random.default_rng(0).integers(100, 130, (190, 912), np.uint8)
    Image.fromarray(noise).save(tmp_path / "p.jpg")
    return tmp_path / "p.jpg"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_a_report_of_1000_scans_works_offline_in_chromium(picture, tmp_path):
    rows = cohort(998)
    rows += [rows[0] | {"scan": HOSTILE, "status": "warn", "message": "Thick slices."}, FAILED]
    courses = [course(HOSTILE, [0, -2], [0, 1])]
    write_report(
        tmp_path / "report.html", rows, [picture] * 999 + [tmp_path / "none"], None, courses
    )
    picture.unlink()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(
            offline=True
        )
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "report.html").as_uri())

        def shown():
            return page.locator("article:not([hidden]) bdi").all_text_contents()

        assert shown()[:4] == ["ct", HOSTILE, "s0997", "s0996"]
        assert page.locator("circle").count() == 999
        assert page.locator(".person").all_text_contents() == [f"{HOSTILE}: -2.0 ± 1.0%"] * 2
        page.uncheck("input[name=ok]")
        assert (shown(), page.text_content("output")) == (["ct", HOSTILE], "2 shown")
        page.check("input[name=ok]")
        page.fill("input[type=search]", "THICK")
        assert shown() == [HOSTILE]
        page.fill("input[type=search]", "s0990")
        page.locator("circle:not(.hidden)").click()
        assert page.text_content("article:target bdi") == "s0990"
        page.wait_for_function("document.querySelector('article:target img').naturalWidth == 912")
        assert (page.title(), errors) == ("hipposeg report", [])
        assert [url for url in requests if not url.startswith("data:")] == [
            (tmp_path / "report.html").as_uri()
        ]


def test_the_report_stops_growing_and_says_what_it_left_out(picture, tmp_path):
    sizes = []
    for count in (cohort_page.MAX_LISTED, 3 * cohort_page.MAX_LISTED):
        write_report(tmp_path / "report.html", cohort(count), [picture] * count)
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[1] < 1.01 * sizes[0] < 9e6
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.search("<bdi>(.*?)<", page)[1] == "s14999"
    assert f"worst {page.count('<img')} have pictures, and only the worst 5000 are listed" in page
    assert "an even sample: 3000 of 15000" in page


def test_a_scan_at_a_centile_is_drawn_on_that_curve_whatever_its_head_size():
    ages, curves = NORMS.curves("left", "M", 1.75e6)
    row = cohort(1)[0] | {"age_at_scan": ages[9], "sex": "M", "head_size_mm3": 1.75e6}
    row["left_mm3"] = curves[5][9]
    left, _ = cohort_plots.on_centile_curves([row | NORMS.score(row), FAILED], NORMS)
    ((_, place),), (name, _, fifth) = left.dots, left.lines[0]
    assert (name, place) == ("5", pytest.approx(fifth[9], abs=0.11))


def test_change_is_drawn_over_years_only_if_everyone_is_dated():
    dated = course("a", [0, -1, -4], [0, 1, 4])
    failed = {"participant": "c", "status": "failed", "years": None, "percent": {}, "margin": {}}
    for courses, times in (
        ([dated, failed], [0, 1, 4]),
        ([dated, course("b", [0, 1], None)], [1, 2, 3]),
    ):
        plot, _ = cohort_plots.change_by_person(courses)
        assert plot.lines[1][2] == [*map(plot.place, times, [0, -1, -4])]
        assert all(0 <= x <= plot.size[0] and 0 <= y <= plot.size[1] for x, y in plot.lines[1][2])


def test_the_methods_paragraph_has_this_runs_version_model_and_counts():
    rows = [row | {"include": True, "participant_id": row["scan"]} for row in cohort(4)]
    rows[0] |= {"status": "warn", "left_decision": "accept", "edited": True, "contrast": "flair"}
    rows[1] |= {
        "left_decision": "reject",
        "include": False,
        "model": "0123",
        "participant_id": "s0000",
    }
    text = methods_paragraph(
        [*rows, FAILED | {"include": False, "participant_id": "x"}], {"n": NORMS}, 0
    )
    for words in (
        f"hipposeg {__version__}, which was given 5 scans of 4 participants",
        "masks on 4 (3 T1-weighted, 1 FLAIR)",
        f"3 scans were segmented by a Tr-CapsNet, the model “decathlon” (weights {MODEL})",
        "own weights (0123)",
        "passed 3 scans, warned about 1 and failed 1",
        "review of 2 scans accepted 1 and rejected 1",
        "corrections were made to 1 mask.",
        "left 3 scans for analysis",
        "30 controls aged 30 to 70",
    ):
        assert words in text
    assert not re.search("review|correction|z score", methods_paragraph(cohort(2), {}, 0))
