"""Each way of drawing the same two hippocampi gives the same masks, or a refusal that says why."""

import json

import numpy as np
import pytest
from scipy import ndimage

from helpers import save
from hipposeg import HipposegError
from hipposeg.io.labels.read import LabelRequest, read_labels

X, Y, Z = np.ogrid[:100, :50, :30]
LEFT, RIGHT = (
    ((X - x) / 7) ** 2 + ((Y - 25) / 18) ** 2 + ((Z - 12) / 6) ** 2 < 1 for x in (25, 75)
)
BOTH = LEFT | RIGHT
AMYGDALA = (abs(X - 25) < 5) & (Y > 44) & (abs(Z - 12) < 5)


def drawn(left, right):
    return (left * LEFT + right * RIGHT).astype(np.int16)


def atlas(values, left, right):
    """Each other structure is a block above the hippocampi."""
    data = drawn(left, right)
    for i, value in enumerate(value for value in values if value not in (left, right)):
        data[4 * (i % 24) + 2 :, 4 * (i // 24) + 2 : 4 * (i // 24) + 6, 22:28] = value
    return data


def in_parts(mask, values):
    return (
        np.take(values, np.clip((Y - 7) * len(values) // 37, 0, len(values) - 1)) * mask
    ).astype(np.int16)


def read(folder, data, **request):
    """The masks by side on the whole grid, and the reading."""
    image = read_labels(save(folder / "labels/a.nii", data), LabelRequest("--labels", **request))
    masks = {
        side: image.mask(values).on_grid(np.eye(4), data.shape, order=0) > 0
        for side, values in image.meaning.values.items()
    }
    return masks, image.meaning.reading


def assert_masks(found, wanted):
    assert found.keys() == wanted.keys()
    for side, mask in wanted.items():
        np.testing.assert_array_equal(found[side], mask)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (atlas([*range(2, 19), *range(41, 55), 251], 17, 53), "FreeSurfer"),
        (atlas([4, 11, 23, *range(30, 65), *range(100, 208)], 48, 47), "Neuromorphometrics"),
        (atlas(range(1, 33), 20, 21), "Harvard-Oxford"),
        (atlas([*range(1, 6), *range(7, 33)], 20, 21), "Harvard-Oxford"),
        (drawn(20, 21), "Harvard-Oxford"),
        (drawn(17, 53) + np.float32(0.02) * BOTH, "FreeSurfer"),
    ],
)
def test_known_numberings(tmp_path, data, name):
    masks, reading = read(tmp_path, data)
    assert_masks(masks, {"left": LEFT, "right": RIGHT})
    assert name in reading


@pytest.mark.parametrize(
    "data",
    [
        atlas(range(1, 117), 37, 38),  # as in AAL, where 17, 53, 47 and 48 are cortex
        atlas(range(1, 139), 48, 47),
        atlas(range(1, 33), 14, 28),  # FreeSurfer's structures, counted again from 1
        atlas(range(1, 22), 20, 21),
        drawn(1, 2),
    ],
)
def test_other_numberings_are_not_mistaken_for_those(tmp_path, data):
    with pytest.raises(HipposegError, match="--labels LEFT,RIGHT"):
        read(tmp_path, data)


@pytest.mark.parametrize(("scale", "kind"), [(1, "f4"), (100, "u1"), (255, "u1"), (255, "f4")])
def test_a_soft_mask_is_cut_at_half_its_scale(tmp_path, scale, kind):
    soft = ndimage.gaussian_filter(BOTH * float(scale), 0.5).astype(kind)
    masks, reading = read(tmp_path, soft)
    assert_masks(masks, {None: BOTH})
    assert reading == f"a soft mask, cut at {scale / 2:g}"


@pytest.mark.parametrize(
    "labels", [drawn(17, 53), drawn(48, 47), drawn(1, 2), atlas(range(41, 55), 17, 53)]
)
@pytest.mark.parametrize("rounded", [False, True])
def test_interpolated_labels_are_refused(tmp_path, labels, rounded):
    blended = ndimage.shift(labels.astype(np.float32), (0.3, 0.4, 0.3), order=1)
    numbering = (1, 2) if labels.max() == 2 else None
    with pytest.raises(HipposegError, match="nearest neighbour"):
        read(tmp_path, np.rint(blended) if rounded else blended, numbering=numbering)


def test_an_interpolated_atlas_is_refused_though_its_numbering_is_given(tmp_path):
    data = atlas(range(1, 200), 48, 47)
    data[2:96:3, 45, 3:18:3] = 48  # where other labels meet, their blend rounds to this one
    with pytest.raises(HipposegError, match="in specks"):
        read(tmp_path, data, numbering=(48, 47))


@pytest.mark.parametrize(
    "data",
    [
        in_parts(LEFT, [1, 2, 3, 4, 5]),
        in_parts(LEFT, [8, 1, 5]),
        in_parts(LEFT, [226, 233, 234, 203]) + np.int16(7001) * AMYGDALA,
        drawn(17, 0) + np.int16(18) * AMYGDALA,
        ndimage.gaussian_filter(LEFT * 6000.0, 0.5),
    ],
)
def test_a_file_for_one_side(tmp_path, data):
    assert_masks(read(tmp_path, data, side="left")[0], {"left": LEFT})


@pytest.mark.parametrize("value", [255, -1])
def test_an_undeclared_ignore_label_is_not_taken_for_hippocampus(tmp_path, value):
    with pytest.raises(HipposegError, match="no numbering"):
        read(tmp_path, drawn(1, 0) + np.int16(value) * AMYGDALA, side="left", checked=True)


def test_a_side_that_is_too_large_for_a_hippocampus_is_refused(tmp_path):
    with pytest.raises(HipposegError, match="no numbering"):
        read(tmp_path, atlas(range(1, 100), 3, 0).clip(0, 16), side="left")


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ({"background": 0, "right": 1, "left": 2, "ignore": 3}, {"left": LEFT, "right": RIGHT}),
        (
            {"1": "Hippocampus_R", "2": "LeftHippocampus", "3": "Left-Amygdala"},
            {"left": LEFT, "right": RIGHT},
        ),
        ({"hippocampus": [1, 2], "parahippocampal": 3}, {None: BOTH}),
    ],
)
def test_dataset_json_names_the_values(tmp_path, names, wanted):
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": names}))
    masks, reading = read(tmp_path, drawn(2, 1) + np.int16(3) * AMYGDALA)
    assert_masks(masks, wanted)
    assert ("3 is ignored" in reading) == ("ignore" in names)


def test_a_broken_dataset_json_is_refused_since_it_may_hold_an_ignore_label(tmp_path):
    (tmp_path / "dataset.json").write_text('{"labels": {"ignore": 3,}}')
    with pytest.raises(HipposegError, match=r"dataset\.json"):
        read(tmp_path, drawn(17, 53))


def slicer_file(path, layers, names=()):
    data = np.stack(layers).astype(np.uint8)
    fields = "".join(
        f"Segment{i}_Name:={name}\nSegment{i}_Layer:={i}\nSegment{i}_LabelValue:=1\n"
        for i, name in enumerate(names)
    )
    header = (
        f"NRRD0004\ntype: uchar\ndimension: 4\nspace: right-anterior-superior\n"
        f"sizes: {' '.join(map(str, data.shape))}\nkinds: list domain domain domain\n"
        f"space directions: none (1,0,0) (0,1,0) (0,0,1)\nspace origin: (0,0,0)\n"
        f"encoding: raw\n{fields}\n"
    )
    path.write_bytes(header.encode() + data.tobytes("F"))
    return read_labels(path, LabelRequest("--labels"))


def test_slicer_layers_may_overlap(tmp_path):
    lesion = LEFT & (Y > 30) | AMYGDALA
    path = tmp_path / "a.seg.nrrd"
    image = slicer_file(path, [RIGHT, LEFT, lesion], ["right hippocampus", "Hippo L", "tumour"])
    sizes = {side: image.mask(own).data.sum() for side, own in image.meaning.values.items()}
    assert (sizes, image.meaning.values["left"]) == (
        {"left": LEFT.sum(), "right": RIGHT.sum()},
        (2,),
    )
    image = slicer_file(path, [RIGHT, LEFT])
    assert image.mask(image.meaning.values[None]).data.sum() == BOTH.sum()
    with pytest.raises(HipposegError, match="no numbering"):
        slicer_file(path, [RIGHT, LEFT, lesion])
