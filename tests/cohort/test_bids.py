import json
import subprocess
import sys
from pathlib import Path

import pytest

from cohort.folders import copies, erase, table
from helpers import assert_refused
from hipposeg.cohort.planning.bids import Selection, plan_bids
from hipposeg.store.records import Records

RUN = ("bids", "raw", "out", "participant")


def planned(contrast):
    return plan_bids(Path("raw"), Selection(), contrast, Records(Path("out")))


def touch(*names):
    for name in names:
        Path("raw", name).parent.mkdir(parents=True, exist_ok=True)
        Path("raw", name).touch()


def test_a_derivative_passes_the_validator(cli, inline, head):
    scans = [
        "sub-1/ses-a/anat/sub-1_ses-a_run-1_T1w",
        "sub-2/ses-a/anat/sub-2_ses-a_acq-x_desc-preproc_T1w",
        "sub-3/anat/sub-3_UNIT1",
    ]
    copies(head, "raw", *(f"{scan}.nii.gz" for scan in scans), "sub-3/anat/sub-3_T2w.nii.gz")
    extras = ["--save-parts", "--save-probabilities"]
    assert cli(*RUN, "--participant-label", "1", "sub-2", *extras).code == 0
    assert len(table()) == 2
    Path("out/review.csv").write_text("scan,decision,note\n")
    assert cli(*RUN, "--participant_label", "3").code == 0
    assert [row["mask"] for row in table().values()] == [
        "sub-1/ses-a/anat/sub-1_ses-a_run-1_seg-hipposeg_dseg.nii.gz",
        "sub-2/ses-a/anat/sub-2_ses-a_acq-x_seg-hipposeg_desc-preproc_dseg.nii.gz",
        "sub-3/anat/sub-3_seg-hipposeg_desc-UNIT1_dseg.nii.gz",
    ]
    validator = Path(sys.executable).parent / "bids-validator-deno"
    checked = subprocess.run([validator, "out", "--format", "json"], capture_output=True)
    report = json.loads(checked.stdout)
    assert [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"] == []
    assert report["summary"]["subjects"] != []
    assert_refused(cli(*RUN, "--participant-label", "9"), "sub-9")
    assert_refused(cli(*RUN, "--session-label", "z"), "ses-z")
    assert_refused(cli("bids", "raw", "raw", "participant"), "another data set")


@pytest.mark.parametrize(
    ("contrast", "masks"),
    [
        ("t1", [""]),
        ("t2", ["_desc-T2w", "_desc-xT2w"]),
        ("flair", ["_desc-FLAIR"]),
        ("auto", ["_desc-FLAIR", "", "_desc-T2w", "_desc-UNIT1", "_desc-xT2w"]),
    ],
)
def test_each_contrast_finds_its_scans(cli, contrast, masks):
    names = ("T1w.nii", "T1w.json", "T2w.nii.gz", "desc-x_T2w.nii", "FLAIR.nii", "UNIT1.nii")
    touch(
        *(
            f"sub-1/anat/sub-1_{name}"
            for name in (*names, "part-phase_T1w.nii", "part-Real_T1w.nii")
        )
    )
    assert [Path(job.mask).name for job in planned(contrast).jobs] == [
        f"sub-1_seg-hipposeg{mask}_dseg.nii.gz" for mask in masks
    ]


def test_every_subject_has_a_row(cli, inline, head):
    copies(head, "raw", "sub-1/ses-a/anat/sub-1_ses-a_T1w.nii.gz")
    touch("sub-1/ses-b/func/x", "sub-2/anat/sub-2_T2w.nii", "sub-2/anat/t1w.nii")
    Path("raw/sub-3").symlink_to("unmounted")
    ran = cli(*RUN)
    assert (ran.code, "sub-1/ses-b" in ran.err, "t1w.nii" in ran.err) == (1, True, True)
    found = [(row["participant_id"], row["session"], row["status"]) for row in table().values()]
    assert found == [("sub-1", "ses-a", "ok"), ("sub-2", "", "failed"), ("sub-3", "", "failed")]
    assert "no T1w" in table()["sub-2"]["message"]
    copies(head, "raw", "sub-2/anat/sub-2_T1w.nii.gz")
    assert cli(*RUN, "--participant-label", "2").code == 0
    assert [row["status"] for row in table().values()] == ["ok", "ok", "failed"]


def test_a_scan_that_is_there_twice_stops_nothing(cli):
    touch("sub-1/anat/sub-1_T1w.nii", "sub-1/anat/sub-1_T1w.nii.gz")
    first, second = planned("t1").jobs
    assert (first.problem, "Keep one" in second.problem) == (None, True)
    assert first.mask != second.mask


def test_sessions_are_chosen_and_joined_and_group_only_rebuilds(cli, inline, head):
    visits = [(f"sub-{n}", f"ses-{m}") for n in "123" for m in "123"]
    copies(head, "raw", *(f"{s}/{v}/anat/{s}_{v}_T1w.nii.gz" for s, v in visits))
    Path("raw/participants.tsv").write_text("participant_id\tage\nsub-1\t60\nsub-2\t70\n")
    Path("raw/sub-1/sub-1_sessions.tsv").write_text("session_id\tage\nses-1\tn/a\nses-3\t62\n")
    assert_refused(cli("bids", "raw", "out", "group"), "holds no cohort")
    assert cli(*RUN, "--session-label", "1", "3", "--participant-label", "1", "2").code == 0
    assert [(row["participant_id"], row["session"], row["age"]) for row in table().values()] == [
        ("sub-1", "ses-1", "60"),
        ("sub-1", "ses-3", "62"),
        ("sub-2", "ses-1", "70"),
        ("sub-2", "ses-3", "70"),
    ]
    Path("raw/sub-2/sub-2_sessions.tsv").write_bytes(
        "session_id\tsite\nses-1\tKöln".encode("cp1252")
    )
    assert "sub-2_sessions.tsv: is not UTF-8" in cli("bids", "raw", "out", "group").err
    inline.segmented()
    erase(Path("out", next(iter(table().values()))["mask"]))
    assert (cli("bids", "raw", "out", "group").code, inline.segmented()) == (0, [])
    assert [row["edited"] for row in table().values()] == ["true", "false", "false", "false"]
