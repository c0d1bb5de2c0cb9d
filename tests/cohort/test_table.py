"""The table's columns, what is joined to them, and the files that stand beside it."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from cohort.folders import copies, erase, table
from helpers import assert_refused, save
from hipposeg.cohort.cohort import Cohort
from hipposeg.core.verdict import Finding
from hipposeg.pipeline import run as pipeline
from hipposeg.store import records

RUN = ("predict", "in", "-o", "out")


def test_every_column_is_there_and_explained(cli, inline, head):
    copies(head, "in", "IXI014_T1w.nii.gz")
    printed = json.loads(cli(*RUN, "--json").out)
    (row,) = table().values()
    assert list(row)[-1] == "message"
    assert ",".join(row).startswith(
        "scan,status,left_mm3,right_mm3,left_anterior_mm3,left_posterior_mm3,right_anterior_mm3,"
        "right_posterior_mm3,asymmetry,head_size_mm3,quality,model,mask,format_version,"
        "participant_id,session,total_mm3,edited,include,contrast,left_status,right_status,"
        "model_name,hipposeg_version,checks_message,"
    )
    assert list(row.values())[14:22] == [
        *("IXI014", "", str(8.0 * np.count_nonzero(head.mask))),
        *("false", "true", "t1", "ok", "ok"),
    ]
    dictionary = json.loads(Path("out/volumes.json").read_text())
    assert list(dictionary) == list(row) == list(printed[0])
    with_units = {name for name in row if "Units" in dictionary[name]}
    assert with_units == {name for name in row if "_mm3" in name} | {
        *("motion", "noise", "age_at_scan", "years_from_first", "field_strength")
    }
    sidecar = json.loads(Path("out/IXI014_T1w.json").read_text())
    assert sidecar["left_mm3"] == printed[0]["left_mm3"] == float(row["left_mm3"])
    assert (sidecar["model"], sidecar["options"]["tta"]) == (row["model"], False)


def test_include_follows_the_decision_and_else_the_verdict(cli, inline, head):
    copies(head, "in", "ok.nii.gz", "rejected.nii.gz")
    for name in ("accepted", "warn"):
        save(f"in/{name}.nii", head.data[::2], head.grid @ np.diag([2, 1, 1, 1]))
    cli(*RUN)
    Path("out/review.csv").write_text(
        "scan,decision,note\nin/accepted.nii,accept,\nin/rejected.nii.gz,reject,\n"
    )
    cli(*RUN)
    assert [row["include"] for row in table().values()] == ["true", "true", "false", "false"]


def test_participants_are_joined_by_id_and_remembered(cli, inline, head):
    copies(head, "in", *(f"sub-0{n}_T1w.nii.gz" for n in range(1, 5)))
    people = Path("people.csv")
    people.write_text(
        "Our study\n\nSubject;Age;Status;note\n1;70;patient;=1+1\nSUB-02;n/a;control;\n"
        "sub-03;50;control;\nsub-03;51;control;\nsub-09;40;control;\n",
        encoding="utf-8-sig",
    )
    ran = cli(*RUN, "--participants", people)
    for named in ("no row for sub-04", "several rows for sub-03", "lists sub-09"):
        assert named in ran.err

    def joined():
        return [(r["Age"], r["participant_Status"], r["note"]) for r in table().values()]

    assert joined() == [("70", "patient", "'=1+1"), ("", "control", ""), *[("", "", "")] * 2]
    assert list(table()["in/sub-01_T1w.nii.gz"])[-1] == "message"
    people.write_text(people.read_text("utf-8-sig").replace("70", "71"))
    cli(*RUN)
    people.unlink()
    assert "out of reach" in " ".join(Cohort(Path("out")).rebuild().notes)
    assert joined()[0][0] == "71"
    assert_refused(cli(*RUN, "--participants", people), people)


def test_an_id_never_takes_the_row_of_another_that_looks_alike(cli, inline, head):
    copies(head, "in", "sub-1_T1w.nii.gz", "sub-01_T1w.nii.gz")
    Path("people.tsv").write_text("participant_id\tage\nsub-01\t70\n")
    assert "no row for sub-1." in cli(*RUN, "--participants", "people.tsv").err
    assert [row["age"] for row in table().values()] == ["70", ""]


def test_mixed_contrasts_are_warned_of(cli, inline, head):
    copies(head, "in", "a.nii.gz", "b.nii.gz")
    assert "mixes" not in cli(*RUN).err
    path = records.Records(Path("out")).file("b.nii.gz", ".json")
    record = json.loads(path.read_text())
    record["measurement"]["contrast"] = "flair"
    path.write_text(json.dumps(record))
    assert "mixes contrasts (t1: 1, flair: 1)" in cli("predict", "in/a.nii.gz", "-o", "out").err


def test_parts_and_probabilities_are_added_to_a_finished_cohort(cli, inline, head):
    copies(head, "in", "x/a.nii.gz")
    cli(*RUN)
    for _ in range(2):
        assert cli(*RUN, "--save-parts", "--save-probabilities").code == 0
    assert len(inline.segmented()) == 2
    parts = nib.load("out/parts/x/a_parts.nii.gz").get_fdata()
    np.testing.assert_array_equal(np.choose(parts.astype(int), [0, 17, 17, 53, 53]), head.mask)
    soft = nib.load("out/probabilities/x/a_probabilities.nii.gz").get_fdata()
    assert soft[head.mask > 0].mean() > 0.7 > 0.01 > soft[head.mask == 0].mean()
    assert "Left-Hippocampus-Anterior" in Path("out/colours/parts_slicer.ctbl").read_text()
    save("in/x/a.nii.gz", head.data[::-1], head.grid)
    cli(*RUN)
    parts, mask = (
        nib.load(f"out/{name}.nii.gz").get_fdata() for name in ("parts/x/a_parts", "x/a")
    )
    np.testing.assert_array_equal(parts > 0, mask > 0)
    Path("in/x/a.nii.gz").write_text("now broken")
    cli(*RUN)
    assert list(Path("out").glob("p*/x/*")) == []


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("itksnap.txt", ["17", "255", "176", "0", "1", "1", "1", "Left-Hippocampus"]),
        ("slicer.ctbl", ["17", "Left-Hippocampus", "255", "176", "0", "255"]),
        ("freeview.txt", ["17", "Left-Hippocampus", "255", "176", "0", "0"]),
    ],
)
def test_each_editor_gets_a_colour_table_in_its_own_format(cli, inline, head, name, left):
    cli("predict", head.path, "-o", "out")
    text = Path("out/colours", name).read_text()
    lines = list(filter(None, (shlex.split(line, comments=True) for line in text.splitlines())))
    assert ([line[0] for line in lines], lines[1]) == (["0", "17", "53"], left)
    assert {len(line) for line in lines} == {len(left)}


def test_one_scans_mask_replaces_only_our_own_unedited_one(cli, head, intact, monkeypatch):
    monkeypatch.setattr("hipposeg.cli.predict._segment", lambda *_: intact)
    copies(head, ".", "other.nii.gz")
    command = ["predict", head.path, "-o", "m.nii.gz"]
    assert_refused(cli("predict", head.path, "-o", "other.nii.gz"), "did not write it")
    assert_refused(cli(*command, "--probabilities", "other.nii.gz"), "did not write it")
    assert Path("other.nii.gz").read_bytes() == head.path.read_bytes()
    assert [cli(*command[:3], name).code for name in ("m.nii.gz", "m.nii") * 2] == [0] * 4
    edited = erase("m.nii.gz")
    assert_refused(cli(*command), "has been edited")
    assert Path("m.nii.gz").read_bytes() == edited
    printed = json.loads(cli(*command, "--replace-edited", "--json").out)
    assert (printed["mask"], printed["left_mm3"]) == ("m.nii.gz", 8 * (head.mask == 17).sum())
    assert json.loads(Path("m.json").read_text())["left_mm3"] == printed["left_mm3"]
    assert_refused(cli("predict", head.path, "-o", "seg.dcm"), "is not DICOM")


def test_partial_gives_the_sound_side_alone(cli, inline, head, intact, monkeypatch):
    fault = Finding("failed", "No left hippocampus was found.", "left")
    monkeypatch.setattr(
        pipeline, "run", lambda read, _: replace(intact, findings=[fault], options=read.options)
    )
    save("in/a.nii", head.data + 1, head.grid)
    assert cli(*RUN, "--partial").code == 1
    row = table()["in/a.nii"]
    assert [row[f"{side}status"] for side in ("", "left_", "right_")] == ["failed", "failed", "ok"]
    assert [row[name] for name in ("left_mm3", "left_anterior_mm3", "total_mm3", "asymmetry")] == [
        ""
    ] * 4
    assert float(row["right_mm3"]) == 8 * (head.mask == 53).sum()
    assert set(np.unique(nib.load("out/a.nii.gz").dataobj)) == {0, 53}


@pytest.mark.parametrize("rejected", ["small", "usual"])
def test_leaving_out_the_smaller_hippocampi_is_warned_of(cli, inline, head, rejected):
    copies(head, "in", "small.nii.gz", "usual.nii.gz")
    cli(*RUN)
    save("out/small.nii.gz", head.mask * (np.arange(108) >= 47)[:, None], head.grid)
    accepted = {"small": "usual", "usual": "small"}[rejected]
    Path("out/review.csv").write_text(f"scan,decision\n{rejected},reject\n{accepted},accept\n")
    said = cli(*RUN).err, Path("out/report.html").read_text(encoding="utf-8")
    small, usual = (float(row["total_mm3"]) for row in table().values())
    words = f"{1 - small / usual:.0%} smaller than the rest" if rejected == "small" else "% smaller"
    assert [words in text for text in said] == [rejected == "small"] * 2
