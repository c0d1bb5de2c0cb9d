import shutil

import pytest
from playwright.sync_api import sync_playwright

from hipposeg.cohort.job import Job, process
from hipposeg.models.weights import open_weights
from hipposeg.pipeline.options import Options
from hipposeg.report.cohort_page import write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
HOSTILE = '</title><img src=x onerror="document.title=1">&amp;.nii'


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_a_report_of_1000_scans_works_offline_in_chromium(head, tmp_path):
    outcome = process(Job(head.path, "", ""), Options(), open_weights().digest)
    (tmp_path / "p.jpg").write_bytes(outcome.picture)
    rows = [
        outcome.row
        | {
            "scan": f"s{i:03d}",
            "mask": "m",
            "model": "m",
            "quality": 1 - i / 2000,
            "left_mm3": 2000 + 3 * i,
        }
        for i in range(998)
    ]
    rows.append(rows[0] | {"scan": HOSTILE, "status": "warn", "message": "Thick slices."})
    rows.append({"scan": "ct", "status": "failed", "quality": 0, "message": "A CT.", "mask": None})
    write_report(tmp_path / "report.html", rows, [tmp_path / "p.jpg"] * 999 + [tmp_path / "none"])
    (tmp_path / "p.jpg").unlink()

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

        assert shown()[:4] == ["ct", HOSTILE, "s997", "s996"]
        assert page.locator("circle").count() == 999
        page.uncheck("input[name=ok]")
        assert (shown(), page.text_content("output")) == (["ct", HOSTILE], "2 shown")
        page.check("input[name=ok]")
        page.fill("input[type=search]", "THICK")
        assert shown() == [HOSTILE]
        page.fill("input[type=search]", "s990")
        page.locator("circle:not(.hidden)").click()
        assert page.text_content("article:target bdi") == "s990"
        page.wait_for_function("document.querySelector('article:target img').naturalWidth == 912")
        assert (page.title(), errors) == ("hipposeg report", [])
        assert [url for url in requests if not url.startswith("data:")] == [
            (tmp_path / "report.html").as_uri()
        ]
