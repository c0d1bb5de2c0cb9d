import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt, ornt_transform

from hipposeg.core.geometry import Volume, affine, transform
from hipposeg.review import blocks
from hipposeg.review.blocks import OTHER, cut_block


def stored_as(data, grid, codes):
    order = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(codes))
    image = nib.Nifti1Image(data, grid).as_reoriented(order)
    return Volume(np.asarray(image.dataobj), image.affine)


@pytest.mark.parametrize("codes", ["RAS", "LPS", "PSR", "ILA"])
def test_a_block_holds_the_whole_mask_on_its_own_voxels_with_left_first(head, codes):
    marked = np.where(head.mask == 17, 1e6, head.data).astype(np.float32)
    scan, mask = stored_as(marked, head.grid, codes), stored_as(head.mask, head.grid, codes)
    block = cut_block(scan, mask, whole_head=False)
    layout, (grey, labels) = block.layout(), block.layers.values()
    box = tuple(slice(at, at + n) for at, n in zip(layout["origin"], labels.shape, strict=True))
    assert labels.size < head.mask.size / 5 and np.array_equal(labels, head.mask[box])
    assert layout["voxels"] == {"left": (labels == 17).sum(), "right": (head.mask == 53).sum()}
    assert (grey[labels == 17] == 255).all() and (grey[labels != 17] == 255).mean() < 0.01
    assert layout["centres"]["left"][0] < layout["shape"][0] / 2 < layout["centres"]["right"][0]
    for letters, stored in zip(("RL", "AP", "SI"), layout["stored_axes"], strict=True):
        assert codes[stored["axis"]] == letters[stored["is_flipped"]]
    first, last = layout["ranges"]["coronal"]
    assert last - first + 1 == head.mask.any(axis=(0, 2)).sum()


def test_one_side_alone_still_shows_where_the_other_would_be(head):
    marked = Volume(np.where(head.mask == 17, 1e6, head.data.clip(0, 100)), head.grid)
    block = cut_block(marked, Volume(head.mask * (head.mask == 53), head.grid), whole_head=False)
    assert (block.layers["grey"] == 255).sum() == (head.mask == 17).sum()


def test_without_a_mask_the_block_lies_where_the_hippocampi_are_expected(head):
    scan = Volume(head.data, head.grid)
    places = {"left": np.array([-26, -62, -14]), "right": np.array([26, -62, -14])}
    block = cut_block(scan, None, whole_head=False, expected_mm=places)
    layout = block.layout()
    for side, place in places.items():
        assert transform(block.grid, layout["centres"][side]) == pytest.approx(place, abs=1)
    assert layout["ranges"]["left"][1] < layout["ranges"]["right"][0]


def test_a_mask_on_another_grid_or_with_other_labels_is_drawn_where_it_lies(head):
    finer = np.where(head.mask == 17, 1, head.mask).repeat(2, axis=0)
    grid = head.grid @ affine(np.diag([0.5, 1, 1]), [-0.25, 0, 0])
    block = cut_block(Volume(head.data, head.grid), Volume(finer, grid), whole_head=True)
    assert np.array_equal(block.layers["mask"] == OTHER, head.mask == 17)
    assert np.array_equal(block.layers["mask"] == 53, head.mask == 53)


def test_the_whole_head_is_shown_at_a_bounded_size(head, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_VOXELS", 200_000)
    scan = Volume(np.where(head.mask, np.nan, head.data), head.grid)
    far_away = Volume(head.mask, affine(np.eye(3), [900, 0, 0]))
    for mask in (None, Volume(0 * head.mask, head.grid), far_away):
        block = cut_block(scan, mask, whole_head=True)
        layout = block.layout()
        assert (layout["shape"], layout["spacing_mm"]) == ((45, 54, 45), [4, 4, 4])
        assert block.layers["grey"].max() > 200 and not block.layers["mask"].any()
