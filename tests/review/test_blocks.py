import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt, ornt_transform

from hipposeg.core.geometry import Volume, affine
from hipposeg.review import blocks
from hipposeg.review.blocks import LEFT, OTHER, RIGHT, cut_block


def stored_as(data, grid, codes):
    order = ornt_transform(axcodes2ornt("RAS"), axcodes2ornt(codes))
    image = nib.Nifti1Image(data, grid).as_reoriented(order)
    return Volume(np.asarray(image.dataobj), image.affine)


@pytest.mark.parametrize("codes", ["RAS", "LPS", "PSR", "ILA"])
def test_a_block_holds_the_whole_mask_on_its_own_voxels_with_left_first(head, codes):
    marked = np.where(head.mask == 17, 1e6, head.data).astype(np.float32)
    scan, mask = stored_as(marked, head.grid, codes), stored_as(head.mask, head.grid, codes)
    block = cut_block(scan, mask, whole_head=False)
    assert block.mask.size < head.mask.size / 5
    for value, label in ((LEFT, 17), (RIGHT, 53)):
        assert (block.mask == value).sum() == (head.mask == label).sum()
    assert np.array_equal(block.grey == 255, block.mask == LEFT)
    layout = block.layout()
    assert layout["cursor"]["left"] < layout["shape"][0] / 2 < layout["cursor"]["right"]
    first, last = layout["coronal_range"]
    assert last - first + 1 == head.mask.any(axis=(0, 2)).sum()


def test_one_side_alone_still_shows_where_the_other_would_be(head):
    marked = Volume(np.where(head.mask == 17, 1e6, head.data), head.grid)
    block = cut_block(marked, Volume(head.mask * (head.mask == 53), head.grid), whole_head=False)
    assert (block.grey == 255).sum() == (head.mask == 17).sum()


def test_a_mask_on_another_grid_or_with_other_labels_is_drawn_where_it_lies(head):
    finer = np.where(head.mask == 17, 1, head.mask).repeat(2, axis=0)
    grid = head.grid @ affine(np.diag([0.5, 1, 1]), [-0.25, 0, 0])
    block = cut_block(Volume(head.data, head.grid), Volume(finer, grid), whole_head=True)
    assert np.array_equal(block.mask == OTHER, head.mask == 17)
    assert np.array_equal(block.mask == RIGHT, head.mask == 53)


def test_the_whole_head_is_shown_at_a_bounded_size(head, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_HEAD_VOXELS", 200_000)
    scan = Volume(np.where(head.mask, np.nan, head.data), head.grid)
    far_away = Volume(head.mask, affine(np.eye(3), [900, 0, 0]))
    for mask in (None, Volume(0 * head.mask, head.grid), far_away):
        block = cut_block(scan, mask, whole_head=True)
        assert (block.grey.shape, block.spacing_mm.tolist()) == ((45, 54, 45), [4, 4, 4])
        assert block.grey.max() > 200 and not block.mask.any()
