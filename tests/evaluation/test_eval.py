import json
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from helpers import assert_refused, rows, save


def mask(left=17, right=53, shift=0):
    data = np.zeros((100, 30, 24), np.uint8)
    data[20:30, 5 + shift : 15 + shift, 5:15] = left
    data[70:80, 5:15, 5:13] = right
    return data


def scores(cli, *arguments, column="dice"):
    ran = cli("eval", *arguments, "--csv", "s.csv")
    assert ran.code == 0, ran.err
    return {(row["case"], row["side"]): float(row[column]) for row in rows("s.csv")}, ran.err


def test_names_pair_despite_suffixes_and_a_missing_prediction_counts(cli):
    for name in ("a_mask.nii.gz", "sub-1_seg-hipposeg_dseg.nii", "extra.nii"):
        save(f"pred/{name}", mask(shift=5))
    save("pred/empty.nii", mask(0, 0))
    for name in ("A_seg.nii", "sub-1_T1w.nii.gz", "lost.nii", "empty.nii"):
        save(f"gt/{name}", mask())
    dice, err = scores(cli, "pred", "gt", "--json", "s.json", "--plot", "p.png")
    assert list(dice.values()) == [0.5, 1, 0, 0, 0, 0, 0.5, 1]
    assert all(words in err for words in ("extra.nii: unpaired", "lost: the prediction is missing"))
    assert "--only-paired" not in err
    assert list(rows("s.csv")[0])[:3] == ["case", "side", "dice"]
    summary = json.loads(Path("s.json").read_text())["summary"]
    assert summary["dice"]["all"]["mean"] == 0.375
    assert summary["hd95_mm"]["all"]["mean"] > 50
    assert Image.open("p.png").width > 1000


def test_names_that_recur_are_told_apart_by_their_folders(cli):
    for person, shift in (("s1", 0), ("s2", 5)):
        save(f"pred/{person}/T1.nii", mask(shift=shift))
        save(f"gt/{person}/mask.nii", mask())
    dice, _ = scores(cli, "pred", "gt")
    assert (dice["s1", "left"], dice["s2", "left"]) == (1, 0.5)


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        (mask(48, 47), []),
        (mask(1, 2), ["--gt-labels", "1,2"]),
        (mask(255, 255), []),
        (mask(1, 1) + np.float32(26896.988), []),
        (mask().astype(np.float64)[..., None], []),
    ],
)
def test_other_numberings(cli, truth, options):
    dice, _ = scores(cli, save("p.nii", mask(shift=5)), save("g.nii", truth), *options)
    assert dice == {("g", "left"): 0.5, ("g", "right"): 1}


def test_unclear_numberings_are_refused(cli):
    pred, truth = save("p.nii", mask()), save("g.nii", mask(1, 2))
    assert_refused(cli("eval", pred, truth), "--gt-labels")
    assert_refused(cli("eval", pred, truth, "--gt-labels", "48,47"), "neither label 48 nor 47")
    assert cli("eval", pred, truth, "--gt-labels", "48").code == 2


def test_a_crop_is_one_hippocampus_with_its_parts_merged(cli):
    truth = mask(1)[:50]
    truth[:, 10:] *= 2
    assert scores(cli, save("p.nii", mask(1, shift=5)[:50]), save("g.nii", truth))[0] == {
        ("g", "crop"): 0.5
    }


def test_a_crop_s_prediction_may_be_in_pieces(cli):
    pred = mask(1)[:50]
    pred[:, 10:] *= 2
    pred[:, 9:11] = 0
    dice, _ = scores(cli, save("p.nii", pred), save("g.nii", mask(1)[:50]))
    assert dice == {("g", "crop"): pytest.approx(8 / 9)}


def test_another_axis_order_is_the_same_mask_and_slices_stay_axial(cli):
    pred = mask()
    pred[25, 10, 7:10] = 0
    nib.save(nib.Nifti1Image(pred, np.eye(4)).as_reoriented([[2, -1], [0, 1], [1, -1]]), "p.nii")
    nib.save(nib.Nifti1Image(mask(), np.eye(4)).as_reoriented([[1, 1], [2, 1], [0, -1]]), "g.nii")
    holes, _ = scores(cli, "p.nii", "g.nii", column="added_holes_2d")
    assert holes == {("g", "left"): 3, ("g", "right"): 0}


def test_another_grid_needs_resample(cli):
    grid = np.diag([0.5, 1, 1, 1])
    grid[0, 3] = -0.25
    pred, truth = save("p.nii", mask().repeat(2, axis=0), grid), save("g.nii", mask())
    assert_refused(cli("eval", pred, truth), "another grid", "--resample")
    assert set(scores(cli, pred, truth, "--resample")[0].values()) == {1}


def test_swapped_sides_are_pointed_out(cli):
    dice, err = scores(cli, save("p.nii", mask(53, 17)), save("g.nii", mask()))
    assert (set(dice.values()), "swapped" in err) == ({0}, True)


def test_versus_takes_a_soft_mask_for_each_side(cli):
    for i in range(6):
        save(f"gt/s{i}.nii", mask())
        save(f"pred/s{i}.nii", mask())
        save(f"other/s{i}_mask_L.nii", mask(255, 0, shift=i + 1) + mask(0, 90))
        save(f"other/s{i}_mask_R.nii", mask(0, 255))
    assert "Wilcoxon" in cli("eval", "pred", "gt", "--versus", "other", "--json", "s.json").out
    test = json.loads(Path("s.json").read_text())["versus"]["tests"]["dice"]
    assert (test["difference"]["mean"], test["p"]) == pytest.approx((0.175, 2 / 64))


def test_names_stay_text_and_masks_are_never_overwritten(cli):
    for folder in ("pred", "gt"):
        save(f"{folder}/=1+[bold]2.nii", mask())
    assert "=1+[bold]2" in cli("eval", "pred", "gt", "--csv", "s.csv").out
    assert rows("s.csv")[0]["case"] == "'=1+[bold]2"
    assert_refused(cli("eval", "pred", "gt", "--csv", "gt/=1+[bold]2.nii"), "also an input")


def test_folders_that_cannot_be_paired(cli):
    save("pred/a.nii", mask())
    save("gt/b.nii", mask())
    assert_refused(cli("eval", "pred", "gt"), "no name here matches")
    assert_refused(cli("eval", "pred", "gt/b.nii"), "two folders or two files")
    save("pred/b_mask.nii", mask())
    save("pred/b_seg.nii", mask())
    assert_refused(cli("eval", "pred", "gt"), "same case")


def test_the_summary_and_json_give_agreement_and_how_labels_were_read(cli):
    for i in range(3):
        truth = mask(48, 47)
        truth[20:30, 15 : 15 + 2 * i, 5:15] = 48
        save(f"gt/s{i}.nii", truth)
        save(f"pred/s{i}.nii", (truth * (np.arange(24) < 14) > 0).astype(np.uint8))
    Path("gt/s3.nii").symlink_to("unmounted")
    ran = cli("eval", "pred", "gt", "--json", "s.json")
    content = json.loads(Path("s.json").read_text())
    left = content["volume_agreement"]["left"]
    assert (left["bias_mm3"], left["bias_percent"]) == pytest.approx((-120, -10))
    assert left["limits_of_agreement_mm3"] == pytest.approx([-159.2, -80.8])
    assert left["icc"] == pytest.approx(72000 / (72400 + 2 * 21400 / 3))
    assert all(words in ran.out for words in ("ICC", "0.831", "-159 to -81", "Neuromorphometrics"))
    assert content["labels"]["pred"] == {
        "a binary mask, split into sides by position": ["s0", "s1", "s2"]
    }
    assert "s3.nii: is a dangling link" in ran.err


def test_voxels_under_an_ignore_label_count_for_nothing(cli):
    truth = mask(1, 2)
    truth[20:30, 10:20, 5:15] = 3
    save("data/labelsTr/a.nii", truth)
    save("pred/a.nii", mask(shift=5) | mask())
    Path("data/dataset.json").write_text('{"labels": {"left": 1, "right": 2, "ignore": 3}}')
    assert scores(cli, "pred", "data/labelsTr")[0] == {("a", "left"): 1, ("a", "right"): 1}


def test_two_files_for_one_side_and_a_name_that_only_looks_like_one(cli):
    pred, truth = save("p_L.nii", mask(1, 0, shift=5)), save("g_L.nii", mask(1, 0))
    assert scores(cli, pred, truth)[0] == {("g_L", "left"): 0.5}
    pred, truth = save("p.nii", mask()), save("rater_R.nii", mask(1, 1))
    assert scores(cli, pred, truth)[0] == {("rater_R", "left"): 1, ("rater_R", "right"): 1}


def test_eval_does_not_import_torch(tmp_path):
    file = save(tmp_path / "masks/a.nii", mask())
    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
    code += "from hipposeg.cli.app import main; main()"
    folders = [file.parent] * 2
    ran = subprocess.run(
        [sys.executable, "-c", code, "eval", *folders], capture_output=True, check=False
    )
    assert (ran.returncode, ran.stdout.split()[-1]) == (0, b"False")


def test_a_paired_test_compares_each_case_with_itself_whatever_the_folders(cli):
    for case, shift in (("z/a", 0), ("b", 5)):
        save(f"gt/{case}.nii", mask())
        save(f"pred/{case}.nii", mask(shift=shift))
        save(f"other/{case}.nii", mask(shift=shift))
    save("pred/old/a.nii", mask())  # the name recurs, so its folder joins the case's name
    assert cli("eval", "pred", "gt", "--versus", "other", "--json", "s.json").code == 0
    difference = json.loads(Path("s.json").read_text())["versus"]["tests"]["dice"]["difference"]
    assert (difference["mean"], difference["sd"]) == (0, 0)


def test_a_pilot_is_told_of_only_paired_which_scores_what_both_tools_drew(cli):
    for name in "abcdefg":
        save(f"gt/{name}.nii", mask())
    for name, drawn in {"a": mask(shift=5), "b": mask(0, 0), "c": mask()}.items():
        save(f"pred/{name}.nii", drawn)
    dice, err = scores(cli, "pred", "gt")
    assert (len(dice), len(err.splitlines())) == (14, 4)
    assert all(words in err for words in ("4 of 7", "Dice of 0.583", "--only-paired"))
    dice, err = scores(cli, "pred", "gt", "--only-paired", "--json", "s.json")
    assert (list(dice.values()), "left out: d, e, f, g" in err) == ([0.5, 1, 0, 0, 1, 1], True)
    assert json.loads(Path("s.json").read_text())["without_prediction"] == list("defg")
    save("other/d.nii", mask())
    assert_refused(cli("eval", "pred", "gt", "--only-paired", "--versus", "other"), "both tools")
    save("other/a.nii", mask())
    dice, _ = scores(cli, "pred", "gt", "--only-paired", "--versus", "other", "--json", "s.json")
    test = json.loads(Path("s.json").read_text())["versus"]["tests"]["dice"]
    assert (list(dice.values()), test["pred"], test["versus"]) == ([0.5, 1], 0.75, 1)
