"""Which of a cohort's norms score which of its rows."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cohort.folders import table
from helpers import assert_refused
from hipposeg.cohort import publish
from hipposeg.core.measurement import Measurement
from hipposeg.models.weights import open_weights
from hipposeg.norms.curve import StudyCurve
from hipposeg.norms.file import norms_text
from hipposeg.norms.scores import Norms
from hipposeg.norms.sites import Site
from hipposeg.report.cohort.page import write_report

SCANS = {"a1": "A", "a2": "A", "b1": "B"}


def sides(mm3):
    curve = StudyCurve([math.log(mm3), 0, 0, 0, 0], 0.1, np.zeros((5, 5)).tolist())
    return {"left": curve, "right": curve}


def write_norms(name, mm3, **fields):
    model = open_weights().digest
    norms = Norms(model, "t1", 40, False, (30, 80), (1e6, 2e6), 1.5e6, sides(mm3), 0, 0.05)
    Path(name).write_text(norms_text(replace(norms, **fields)))


def by_site(*names):
    return {"by": ["site"], "sites": [Site([n], 20, sides(3000), 0, 0.05, {}) for n in names]}


def add_scan(name, folder):
    Path("in", folder).mkdir(parents=True, exist_ok=True)
    Path(f"in/{folder}/{name}.nii").write_text("0" + " " * sum(name.encode()) * int(name[1]))


def write_people(**sites):
    lines = [f"{name},60,F,{sites.get(name, '')}" for name in (*SCANS, "c1")]
    Path("people.csv").write_text("\n".join(["participant_id,age,sex,site", *lines]))


def scorers():
    return [row["norms"].partition(" (")[0] for row in table().values()]


@pytest.fixture
def predict(cli, drawing, monkeypatch):
    """Three scans in in/A and in/B are in out/, without sites or norms."""
    headed = Measurement.with_volumes
    monkeypatch.setattr(
        Measurement, "with_volumes", lambda m, v: headed(replace(m, head_size_mm3=1_500_000), v)
    )
    for name, folder in SCANS.items():
        add_scan(name, folder)
    write_people()
    write_norms("a.json", 3000)
    write_norms("b.json", 2500)

    def run(scans, norms=None):
        given = ["--norms", norms] if norms else []
        ran = cli("predict", scans, "-o", "out", "--participants", "people.csv", *given)
        assert ran.code == 0, ran.err
        return " ".join(ran.err.split())

    run("in")
    return run


def test_a_second_sites_norms_leave_the_first_sites_scores(predict):
    assert "also scores the scans that have no other norms: in/B/b1" in predict("in/A", "a.json")
    assert "several norms" in predict("in/B", "b.json")
    Path("a.json").unlink()
    Path("in/A").rename("in/Leeds")
    predict("in")
    found = {row["participant_id"]: (row["norms"][:6], row["left_z"]) for row in table().values()}
    assert found == {"a1": ("a.json", "-0.4"), "a2": ("a.json", "-0.4"), "b1": ("b.json", "1.52")}


def test_a_new_scan_takes_the_cohorts_norms_only_if_there_is_no_choice(predict):
    predict("in", "a.json")
    add_scan("c1", "C")
    predict("in/C")
    assert scorers() == ["a.json"] * 4
    predict("in/B", "b.json")
    assert scorers() == ["a.json", "a.json", "b.json", ""]
    assert "several could apply" in table()["in/C/c1.nii"]["norms_message"]


def test_norms_for_all_the_scans_replace_the_earlier_ones_and_say_so(predict):
    predict("in", "a.json")
    assert "in 3 of the rows" in predict("in", "b.json")
    assert "takes the place" not in predict("in", "b.json")
    assert scorers() == ["b.json"] * 3
    assert len(json.loads(Path("out/.hipposeg/study/scoring.json").read_text())["norms"]) == 1


def test_each_sites_norms_find_their_own_rows_in_a_call_for_all(predict):
    write_people(a1="Leeds", a2="Leeds", b1="Oslo")
    write_norms("a.json", 3000, origin={"site": ["Leeds"]})
    write_norms("b.json", 2500, origin={"site": ["Oslo"]})
    predict("in", "a.json")
    assert "Oslo, has no controls" in table()["in/B/b1.nii"]["norms_message"]
    predict("in", "b.json")
    assert scorers() == ["a.json", "a.json", "b.json"]
    write_people(a1="Leeds", b1="Oslo")
    predict("in")
    assert table()["in/A/a2.nii"]["norms_message"] == "The site is missing."


def test_a_fit_that_is_done_again_leaves_no_old_score_at_a_site_that_it_dropped(predict):
    write_people(**SCANS)
    for sites, expected in ("AB", ["n.json"] * 3), ("A", ["n.json", "n.json", ""]):
        write_norms("n.json", 3000, **by_site(*sites))
        predict("in", "n.json")
        assert scorers() == expected


def test_the_report_keeps_the_doubts_of_its_scores_and_no_passing_note(predict, monkeypatch):
    monkeypatch.setattr(publish, "write_report", write_report)
    write_people(**SCANS)
    report = Path("out/report.html")
    assert "also scores" in predict("in/A", "a.json")
    assert ("differ in site" in report.read_text(), "also scores" in report.read_text()) == (1, 0)
    predict("in/B", "b.json")
    predict("in")
    assert ("differ in site" in report.read_text(), "several norms" in report.read_text()) == (0, 1)


def test_a_new_fit_does_not_repeat_the_doubts_of_the_norms_that_it_replaces(predict, cli):
    write_people(**SCANS)
    assert "differ in site" in predict("in", "a.json")
    assert "differ in site" not in cli("norms", "out", "-o", "new.json", "--by", "site").err


def test_norms_that_know_no_site_warn_when_they_score_several(predict):
    write_people(**SCANS)
    assert "differ in site" in predict("in", "a.json")
    write_norms("a.json", 3000, is_for_any_site=True)
    assert "differ in site" not in predict("in", "a.json")


@pytest.mark.parametrize("heading", ["scanner", "Scanner"])
def test_norms_tell_two_scanners_of_one_model_by_the_studys_names_for_them(predict, heading):
    for name, folder in SCANS.items():
        Path(f"in/{folder}/{name}.json").write_text('{"Manufacturer": "GE"}')
    Path("people.csv").write_text(f"id,age,sex,{heading}\na1,60,F,East\na2,60,F,West\nb1,60,F,")
    write_norms("a.json", 3000, origin={"scanner": ["East"]})
    predict("in", "a.json")
    assert [row["scanner"] for row in table().values()] == ["East", "West", "GE"]
    assert scorers() == ["a.json", "", ""]


def test_a_tables_one_name_for_two_scanners_is_pointed_out(predict):
    Path("people.csv").write_text("id,age,sex,scanner\na1,60,F,East\na2,60,F,East\nb1,60,F,East")
    for name, maker, is_said in ("a1", "GE", False), ("a2", "Philips", True):
        Path(f"in/A/{name}.json").write_text(json.dumps({"Manufacturer": maker}))
        assert ("from several: GE, Philips" in predict("in", "a.json")) == is_said


def test_the_lone_norms_of_an_earlier_release_stay_with_its_rows(predict, cli):
    Path("a.json").rename("out/.hipposeg/study/norms.json")
    predict("in/B", "b.json")
    assert scorers() == ["earlier norms", "earlier norms", "b.json"]
    Path("out/.hipposeg/study/scoring.json").write_text('{"format_version": 1, "norms": []}')
    assert_refused(cli("predict", "in", "-o", "out"), "give the norms again")
