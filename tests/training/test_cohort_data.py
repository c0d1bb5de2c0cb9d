"""`train --data out/` learns from a cohort's accepted and edited masks."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np

from helpers import assert_refused, rows, save
from hipposeg.models.weights import open_weights
from hipposeg.store.decision import SideDecision
from hipposeg.store.entries import read_entries
from hipposeg.training.layouts import cohort, discover


def edit(path):
    """Rub out the back of the left hippocampus, and return what is left of it in mm³."""
    image = nib.load(path)
    data = np.asarray(image.dataobj).copy()
    data[:45, :48] = 0
    nib.save(nib.Nifti1Image(data, image.affine, image.header), path)
    return 8 * (data == 17).sum()


def test_only_accepted_and_edited_masks_are_used(cli, in_process, head):
    for i, name in enumerate(("accepted", "edited", "rejected")):
        save(f"in/{name}.nii", head.data + i, head.grid)
    made = cli(
        "predict", "in", "-o", "out", "--model", "decathlon", "--jobs", 1, "--save-probabilities"
    )
    assert made.code == 0, made.err
    assert_refused(cli("train", "--data", "out"), "no accepted or edited mask")

    ran = cli("eval", "out", "out", "--json", "s.json")
    assert (ran.code, ran.err, "3 case(s)" in ran.out) == (0, "", True)

    left_mm3 = edit("out/edited.nii.gz")
    edit("out/rejected.nii.gz")
    Path("out/review.csv").write_text(
        "scan,decision,side\nin/accepted.nii,accept\nin/rejected.nii,reject\nedited,reject,R\n"
    )
    ran = cli("train", "--data", "out", "--folds", 2, "--steps", 1, "-o", "run")
    assert ran.code == 0, ran.err
    assert rows("run/skipped.csv") == [{"file": "out/rejected.nii.gz", "reason": "it was rejected"}]
    volumes = {(row["case"], row["side"]): float(row["gt_mm3"]) for row in rows("run/cv.csv")}
    assert volumes["edited", "left"] == left_mm3 < volumes["accepted", "left"]
    assert sorted(volumes) == [("accepted", "left"), ("accepted", "right"), ("edited", "left")]
    (cut,) = Path("run").rglob("*no_right*.npz")
    assert [name for name in np.load(cut) if name.endswith(".labels")] == ["left.labels"]
    settings = json.loads(Path("run/settings.json").read_text())
    assert settings["init"] == open_weights("decathlon").digest

    accepted, edited, _ = read_entries(Path("out"))
    stale = SideDecision("accept", stale=True)
    assert cohort._fault(accepted, stale) == "it has changed since it was accepted"
    assert cohort._fault(edited, stale) is None
    save("in/accepted.nii", head.data + 9, head.grid)
    assert "its scan has changed" in discover(Path("out"))[1][0].reason


def test_visits_that_only_the_participants_table_joins_are_one_person(cli, head):
    for i, name in enumerate(("a17", "b42", "c63")):
        save(f"in/{name}.nii", head.data + i, head.grid)
    Path("people.csv").write_text("participant_id,scan\nP1,a17.nii\nP2,b42.nii\nP1,c63.nii\n")
    made = cli("predict", "in", "-o", "out", "--jobs", 1, "--participants", "people.csv")
    assert made.code == 0, made.err
    Path("out/review.csv").write_text(
        "scan,decision\na17.nii,accept\nb42.nii,accept\nc63.nii,accept\n"
    )
    assert [pair.subject for pair in discover(Path("out"))[0]] == ["P1", "P2", "P1"]
