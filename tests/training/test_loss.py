"""The loss teaches what the labels know, and nothing else."""

import pytest
import torch

from hipposeg.nn.base import Output
from hipposeg.training.augment.draw import Batch
from hipposeg.training.loss import segmentation_loss

SIZE = 16


def batch_of(count=1, has_parts=False, has_neighbours=(False, False), pairs=0):
    """Crops whose lower half is hippocampus."""
    labels = torch.zeros(count, 5, SIZE, SIZE, SIZE)
    labels[:, 0, ..., : SIZE // 2] = 1
    known = torch.tensor([has_parts] * count), torch.tensor([has_neighbours] * count)
    return Batch(None, labels, *known, pairs)


def logits_up_to(*heights):
    """A hippocampus that fills each crop up to its height."""
    inside = 2 * (torch.tensor(heights).view(-1, 1, 1, 1) - 0.5 - torch.arange(SIZE))
    inside = inside.expand(-1, SIZE, SIZE, -1)
    return torch.stack([-inside, inside, inside - 20], dim=1)


def test_labels_without_parts_do_not_care_which_part_is_predicted():
    torch.manual_seed(0)
    logits, lengths = torch.randn(1, 3, SIZE, SIZE, SIZE), torch.rand(1, 3, SIZE)

    def loss(order, has_parts):
        output = Output(logits[:, order], lengths[:, order])
        return segmentation_loss(output, batch_of(has_parts=has_parts), 1).item()

    assert loss([0, 1, 2], False) == pytest.approx(loss([0, 2, 1], False))
    assert loss([0, 1, 2], True) != pytest.approx(loss([0, 2, 1], True))


@pytest.mark.parametrize(
    ("has_neighbours", "is_pushed_down"),
    [
        ((False, False), [False, False]),
        ((True, False), [True, False]),
        ((True, True), [True, True]),
    ],
)
def test_a_neighbour_that_is_not_labelled_is_not_taught_as_absent(has_neighbours, is_pushed_down):
    neighbours = torch.zeros(1, 3, SIZE, SIZE, SIZE, requires_grad=True)
    output = Output(logits_up_to(8.0), neighbours=neighbours)
    segmentation_loss(output, batch_of(has_neighbours=has_neighbours), 0).backward()
    other, *each = neighbours.grad.sum((0, 2, 3, 4))
    assert [bool(own > other + 1e-6) for own in each] == is_pushed_down


def test_a_pair_draws_its_two_volumes_together():
    def gradient(pairs):
        logits = logits_up_to(8.5, 7.5).requires_grad_()
        segmentation_loss(Output(logits), batch_of(2, pairs=pairs), 0, True).backward()
        return logits.grad[:, 1].sum((1, 2, 3))

    first, second = gradient(1) - gradient(0)
    assert (first > 0.01, second < -0.01) == (True, True)
