"""Voxels under nnU-Net's ignore label count in neither the loss nor the scores."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage

from helpers import rows, save
from hipposeg.nn.base import Output
from hipposeg.training.augment.draw import Batch
from hipposeg.training.dataset import gather
from hipposeg.training.loss import segmentation_loss


@pytest.mark.parametrize(("classes", "has_parts"), [(2, False), (3, False), (3, True)])
def test_no_gradient_comes_from_ignored_voxels(classes, has_parts):
    torch.manual_seed(0)
    logits = torch.randn(1, classes, 6, 6, 4, requires_grad=True)
    lengths = torch.full((1, classes, 4), 0.5, requires_grad=True)
    neighbours = torch.randn(1, 3, 6, 6, 4, requires_grad=True)
    labels = torch.zeros(1, 5, 6, 6, 4)
    labels[0, 0, :2, :2, 0] = labels[0, 4, 3:, :, :2] = 1
    batch = Batch(None, labels, torch.tensor([has_parts]), torch.tensor([[True, True]]))
    segmentation_loss(Output(logits, lengths, None, neighbours), batch, 1.0, True).backward()
    assert torch.equal(logits.grad.abs().sum(1) == 0, labels[:, 4] == 1)
    assert torch.equal(neighbours.grad.abs().sum(1) == 0, labels.sum(1) == 1)
    assert (lengths.grad[0, 1:].abs().sum(0) == 0).tolist() == [False, True, False, False]


def test_a_half_drawn_label_trains_and_is_scored_on_its_half(cli, head):
    marks = np.select([head.mask == 17, head.mask == 53], [1, 2]).astype(np.uint8)
    half_drawn = np.where(
        ndimage.binary_dilation(head.mask) & (np.arange(108) > 53)[:, None], 3, marks
    )
    for i, label in enumerate((half_drawn.astype(np.uint8), marks)):
        save(f"d/imagesTr/s{i}_0000.nii", head.data + i, head.grid)
        save(f"d/labelsTr/s{i}.nii", label, head.grid)
    Path("d/dataset.json").write_text('{"labels": {"left": 1, "right": 2, "ignore": 3}}')
    ran = cli(
        "train", "--data", "d", "--init", "decathlon", "--folds", 2, "--steps", 1, "-o", "run"
    )
    assert "labels of s0: left is 1, right is 2, by their names; 3 is ignored" in ran.out
    assert "s0 and s1 look like one brain" in ran.err
    left = next(row for row in rows("run/cv.csv") if (row["case"], row["side"]) == ("s0", "left"))
    assert float(left["gt_mm3"]) == pytest.approx(8 * (half_drawn == 1).sum())
    assert float(left["gt_mm3"]) < 0.7 * 8 * (marks == 1).sum()
    assert float(left["precision"]) > 0.75
    cases = gather([Path("d")], None, Path("run/cache")).cases
    assert [case.patches[0].load().ignored is None for case in cases] == [False, True]
