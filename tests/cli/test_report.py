import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from dicom_files import write_series, zip_folder
from follow_up import later
from helpers import assert_refused, rows, save
from hipposeg import HipposegError
from hipposeg.models.weights import open_weights
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.file import load_norms, norms_text
from hipposeg.norms.scores import Norms
from hipposeg.norms.sites import Site
from hipposeg.pipeline.options import Options
from hipposeg.report import patient


@pytest.fixture(autouse=True)
def segmented_once(head, intact, monkeypatch):
    """The intact head needs no second run of the pipeline."""
    segmented = patient.segmented
    monkeypatch.setattr(
        patient,
        "segmented",
        lambda path, how: intact if path == head.path else segmented(path, how),
    )


def words_in(svg):
    """Matplotlib puts each text of an SVG in a comment."""
    return " ".join(re.findall(r"<!-- (.*?) -->", Path(svg).read_text(encoding="utf-8")))


def sides_of(median_mm3):
    side = StudyCurve([np.log(median_mm3), 0, 0, 0, 0], 0.1, np.zeros((5, 5)).tolist())
    return {"left": side, "right": side}


def write_norms(median_mm3, model=None, **more):
    """Every control has this volume, give or take 10%, and an asymmetry of 50%."""
    model, sides = model or open_weights().digest, sides_of(median_mm3)
    norms = Norms(model, "t1", 40, False, (30, 80), (1.2e6, 2e6), 1.5e6, sides, 0.5, 0.05, **more)
    (Path("norms.json")).write_text(norms_text(norms))
    return "norms.json"


def test_a_zipped_study_gives_a_page_without_the_patients_identity(cli, head):
    write_series(Path("study"), number=1, SeriesDescription="localizer")
    write_series(Path("study"), head.data, head.grid, 2, PatientAge="061Y", PatientSex="F")
    study = zip_folder(Path("study"), Path("$a^$.zip"))
    ran = cli("report", study, "--sex", "M", "-o", "page.svg")
    assert ran.code == 0 and "note:" in ran.err
    page = words_in("page.svg")
    left = float(re.search(r"left +(\d+)", ran.out)[1])
    assert abs(left / (8 * (head.mask == 17).sum()) - 1) < 0.02
    for words in (f"{left:,.0f} mm³", "Age 61", "For research", "No centile is given", "$a^$.zip"):
        assert words in page
    assert "with care" in page and "DICOM says F" in page
    assert "Doe" not in page and "4711" not in page


def test_norms_and_an_earlier_scan_are_drawn(cli, head):
    scan, norms = (
        save("now.nii", later(head, 6), head.grid),
        write_norms(8 * (head.mask == 53).sum()),
    )
    asked = ["--age", 60, "--sex", "f", "--norms", norms, "--earlier", head.path, "--years", 2]
    assert cli("report", scan, *asked, "-o", "page.svg").code == 0
    page = words_in("page.svg")
    assert "Against your 40 controls" in page and "outside normal range" in page
    assert abs(float(re.findall(r"centile \d+, z (\S+)", page)[-1])) < 0.3
    assert -3.5 < float(re.search(r"(\S+)% a year More than the noise", page)[1]) < -2.5
    assert "Within the noise" in page


def two_sites(mm3):
    """Oslo's controls have this volume, and Leeds's a fifth more."""
    sizes = {"Leeds": 1.2 * mm3, "Oslo": mm3}
    origin = {"scanner": ["Old one"]}
    sites = [Site([name], 7, sides_of(size), 0, 0.05, origin) for name, size in sizes.items()]
    return write_norms(1.1 * mm3, by=["site"], sites=sites)


def test_a_page_has_its_cohorts_age_site_norms_and_decisions(cli, head):
    scan = save("in/p1_v2.nii", head.data, head.grid)
    Path("people.csv").write_text(
        "id,session,date,age,sex,site,scanner\n"
        "p1,v1,2010-01-01,60,F,Oslo,Old one\np1,v2,2020-01-01,,F,Oslo,Old one\n"
    )
    Path("in/p1_v2.json").write_text('{"Manufacturer": "GE", "ManufacturersModelName": "Signa"}')
    given = ["--participants", "people.csv", "--norms", two_sites(8 * (head.mask == 53).sum())]
    assert cli("predict", "in", "-o", "out", "--jobs", 1, *given).code == 0
    (row,) = rows("out/volumes.csv")
    Path("out/review.csv").write_text(f"scan,side,decision\n{row['scan']},left,reject\n")
    ran = cli("report", scan, "--cohort", "out", "-o", "page.svg")
    assert ran.code == 0 and "left" not in ran.out and "status warn" in ran.out
    page = words_in("page.svg")
    assert re.findall(r"centile \d+, z (\S+)", page) == [f"{float(row['right_z']):+.1f}"]
    for words in ("Age 70", "left side was rejected", "7 controls from site Oslo", "both sides"):
        assert words in page

    Path("out/review.csv").write_text(f"scan,decision\n{row['scan']},reject\n")
    own_mask = ["--mask", Path("out", row["mask"]), "-o", "p.pdf"]
    assert_refused(cli("report", scan, *own_mask), "rejected in review")
    assert_refused(cli("report", scan, *own_mask, "--model", "decathlon"), "other weights")
    assert_refused(cli("report", head.path, "--cohort", "out", "-o", "p.pdf"), "is not in out")


def test_norms_by_site_need_a_site_that_had_controls(head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    norms = load_norms(Path(two_sites(8 * (head.mask == 53).sum())))

    def examine(site):
        scan, stated = patient.PageScan(head.path, Options()), patient.Stated(60, "F", site)
        return patient.examine(scan, stated, norms, None, None, lambda *_: None)

    for site, z in ("oslo", 0), ("Leeds", -1.67):
        assert examine(site).placing.scores["right_z"] == pytest.approx(z, abs=0.1)
    elsewhere = examine("Rome")
    assert elsewhere.status == "warn" and list(elsewhere.placing.scores) == ["norms_message"]
    with pytest.raises(HipposegError, match="Give --site: Leeds, Oslo"):
        examine(None)


def test_a_lost_side_is_left_out_of_a_pdf(cli, head):
    cavity = ndimage.binary_dilation(head.mask == 53, iterations=3)
    scan = save("operated.nii", np.where(cavity, np.float32(25), head.data), head.grid)
    ran = cli("report", scan, "--age", 40, "--sex", "M", "-o", "page.pdf")
    assert ran.code == 1 and "left" in ran.out and "right" not in ran.out
    assert b"/Count 1" in Path("page.pdf").read_bytes()


def test_a_flair_with_one_bright_hippocampus_is_not_green(cli, head):
    flair = np.interp(head.data, [0, 30, 85, 112], [0, 20, 110, 85]).astype(np.float32)
    scan = save("flair.nii", flair * np.where(head.mask == 17, np.float32(1.2), 1), head.grid)
    assert "status warn" in cli("report", scan, "--contrast", "flair", "-o", "page.svg").out
    page = words_in("page.svg")
    assert 15 < float(re.search(r"left hippocampus is (\d+)% brighter", page)[1]) < 25
    assert "Signal asymmetry +" in page and "only on painted sclerosis" in page


def test_a_corrected_mask_is_measured_or_refused(cli, head):
    edited = np.where((head.mask == 17) & (np.arange(108) < 47)[:, None], 0, head.mask)
    assert 0 < (edited != head.mask).sum() < 200
    flipped = head.grid @ [[-1, 0, 0, 89], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    mask = save("edited.nii", edited[::-1], flipped)
    ran = cli("report", head.path, "--mask", mask, "-o", "page.svg")
    assert f"left   {8 * (edited == 17).sum()} mm³" in ran.out
    assert "corrected mask edited.nii" in words_in("page.svg")
    swapped = save("swapped.nii", np.where(edited > 0, 70 - edited, edited), head.grid)
    assert_refused(cli("report", head.path, "--mask", swapped, "-o", "p.pdf"), "Swap the sides")


def test_bad_requests_are_refused(cli, head):
    assert_refused(cli("report", head.path, "-o", "page.docx"), ".pdf")
    norms = write_norms(4000, model="0123456789abcdef")
    assert_refused(cli("report", head.path, "--norms", norms, "-o", "p.pdf"), "norms are for")
    for wrong in (["--age", "nan"], ["--sex", "X"], ["--years", 1]):
        assert cli("report", head.path, *wrong, "-o", "p.pdf").code == 2
    assert not Path("p.pdf").exists()
