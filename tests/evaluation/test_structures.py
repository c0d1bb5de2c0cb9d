"""`eval --structure`: the amygdala and the temporal horn, in any known numbering."""

import json
from pathlib import Path

import numpy as np
import pytest

from helpers import assert_refused, rows, save
from hipposeg.io.discover.search import find_scans

OURS = (17, 53, 18, 54, 5, 44)  # each side of the hippocampus, the amygdala and the horn
ATLASES = {
    "FreeSurfer": (OURS, [2, 3, 41, 42]),
    "Neuromorphometrics": ((48, 47, 32, 31, 50, 49), [4, 11, 23, 44, 45, 55]),
    "Harvard-Oxford 2.0": ((20, 21, 22, 23, 18, 19), [*range(1, 18), *range(24, 33)]),
}


def lobes(numbers=OURS, others=(), trimmed=False):
    """If `trimmed`, the left amygdala has a Dice of 2/3 with the whole, and the left horn 0.8."""
    data = np.zeros((100, 40, 30), np.uint8)
    for side, x in enumerate((20, 70)):
        hippocampus, amygdala, horn = numbers[side::2]
        cut = trimmed and side == 0
        data[x : x + 10, 5:25, 5:15] = hippocampus
        data[x : x + 10, 25 : 29 if cut else 33, 5:15] = amygdala
        data[x : x + 10, 5:25, 15 : 17 if cut else 18] = horn
    for i, value in enumerate(others):
        data[3 * i + 2 : 3 * i + 5, 5:15, 22:28] = value
    return data


def only(data, *values):
    return data * np.isin(data, values)


def dice(cli, *arguments):
    Path("s.csv").unlink(missing_ok=True)
    ran = cli("eval", *arguments, "--csv", "s.csv")
    assert ran.code == 0, ran.err
    return pytest.approx([float(row["dice"]) for row in rows("s.csv")], abs=1e-5)


@pytest.mark.parametrize("atlas", ATLASES)
def test_each_structure_is_found_by_the_atlass_own_numbers(cli, atlas):
    files = save("ours.nii", lobes(trimmed=True)), save("gt.nii", lobes(*ATLASES[atlas]))
    assert dice(cli, *files) == [1, 1]
    assert dice(cli, *files, "--structure", "amygdala") == [2 / 3, 1]
    assert dice(cli, *files, "--structure", "Horn", "--json", "s.json") == [0.8, 1]
    assert [row["structure"] for row in rows("s.csv")] == ["horn"] * 2
    assert atlas in next(iter(json.loads(Path("s.json").read_text())["labels"]["gt"]))


def test_a_reference_of_the_amygdala_alone_is_read_by_number_by_flag_or_by_name(cli):
    command = [save("ours.nii", lobes(trimmed=True)), "gt/a.nii", "--structure", "amygdala"]
    save("gt/a.nii", only(lobes(), 18, 54))
    assert dice(cli, *command) == [2 / 3, 1]
    save("gt/a.nii", lobes((0, 0, 2, 1, 0, 0)))
    assert_refused(cli("eval", *command), "a.nii", "--gt-labels")
    assert_refused(cli("eval", *command, "--gt-labels", "3,4"), "neither label 3 nor 4")
    assert dice(cli, *command, "--gt-labels", "2,1") == [2 / 3, 1]
    left = save("a_L.nii", lobes((0, 0, 1, 0, 0, 0)))
    assert dice(cli, "ours.nii", left, "--structure", "amygdala", "--gt-labels", "1,2") == [2 / 3]
    Path("gt/dataset.json").write_text('{"labels": {"Amygdala_R": 1, "left amygdala": 2}}')
    assert dice(cli, *command) == [2 / 3, 1]


@pytest.mark.parametrize(
    "image",
    [
        only(lobes(), 17, 53),
        only(lobes(), 17, 53, 5, 44),
        lobes((1, 1, 0, 0, 0, 0)),
        lobes((1, 2, 0, 0, 0, 0)),
        lobes((1, 1, 0, 0, 0, 0)) * np.float32(0.7),
        only(lobes()),
    ],
    ids=["mask", "other structures", "binary", "two labels", "soft", "empty"],
)
def test_an_image_without_the_structure_is_refused_and_never_scored(cli, image):
    lacking, whole = save("lacking.nii", image), save("whole.nii", lobes())
    for files in ((lacking, whole), (whole, lacking)):
        ran = cli("eval", *files, "--structure", "amygdala")
        assert_refused(ran, "lacking.nii", "no amygdala", "--save-structures")


def test_the_one_side_that_partial_keeps_is_scored(cli):
    files = save("ours.nii", only(lobes(), 53, 54, 44)), save("gt.nii", lobes())
    assert dice(cli, *files) == [0, 1]
    assert dice(cli, *files, "--structure", "amygdala") == [0, 1]
    save("ours.nii", lobes((17, 18, 0, 0, 0, 0)))  # two hippocampi, in someone's own numbers
    assert_refused(cli("eval", *files, "--structure", "amygdala"), "no amygdala")


@pytest.mark.parametrize("names", [("a", "b"), ("one/T1", "two/T1")])
def test_a_cohorts_structures_are_read_only_when_asked_for(cli, names):
    Path("out/.hipposeg").mkdir(parents=True)
    for name in names:
        save(f"out/{name}.nii.gz", only(lobes(), 17, 53))
        save(f"out/structures/{name}_structures.nii.gz", lobes(trimmed=True))
        save(f"gt/{name}.nii.gz", lobes())
    assert (dice(cli, "out", "gt"), cli("eval", "out", "gt").err) == ([1] * 4, "")
    for folder in ("out", "out/structures"):
        assert dice(cli, folder, "gt", "--structure", "amygdala") == [2 / 3, 1] * 2
    assert [scan.path for scan in find_scans(Path("out")).scans] == [
        Path(f"out/{name}.nii.gz") for name in names
    ]
    Path(f"out/structures/{names[1]}_structures.nii.gz").unlink()
    ran = cli("eval", "out", "gt", "--structure", "amygdala")
    assert_refused(ran, f"{names[1]}.nii.gz", "--save-structures")


def test_a_structures_image_beside_its_mask_is_the_same_case(cli):
    save("pred/a_mask.nii", only(lobes(), 17, 53))
    save("pred/a_structures.nii", lobes(trimmed=True))
    save("gt/a.nii", lobes())
    assert dice(cli, "pred", "gt") == [1, 1]
    assert dice(cli, "pred", "gt", "--structure", "horn") == [0.8, 1]


def test_a_mask_whose_scan_is_named_like_an_extra_output_is_scored(cli):
    Path("out/.hipposeg").mkdir(parents=True)
    for name in ("out/a.nii.gz", "out/b_parts.nii.gz", "gt/a.nii", "gt/b_parts.nii"):
        save(name, only(lobes(), 17, 53))
    assert dice(cli, "out", "gt") == [1] * 4
