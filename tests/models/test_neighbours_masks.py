"""The neighbours' masks on the scan's grid, from a model whose output is known."""

import numpy as np
import pytest

from hipposeg.core.crop_grid import SHAPE
from hipposeg.core.geometry import Volume, centred_grid
from hipposeg.models.model import CropOutput
from hipposeg.models.weights import Description
from hipposeg.pipeline.intensity import ScaledScan
from hipposeg.pipeline.segment import segment

X, Y, Z = np.ogrid[-40:40, -45:45, -40:40]
HIPPOCAMPUS = (abs(X) < 8) & (abs(Y) < 12) & (abs(Z + 2) < 5)
AMYGDALA = (abs(X) < 6) & (Y >= 12) & (Y < 22) & (abs(Z) < 6)
HORN = (abs(X) < 7) & (abs(abs(Y) - 7) < 4) & (Z >= 3) & (Z < 8)  # in two pieces


class ByBrightness:
    """Its neighbours claim the hippocampus's voxels too, as a network's may."""

    def __init__(self, *neighbours):
        self.description = Description("compact", structures=("hippocampus", *neighbours))

    def run(self, crops):
        outputs = []
        for crop in map(np.nan_to_num, crops):
            inside, in_front = (crop > 0.75).astype(float), np.indices(SHAPE)[1] > 39
            near = np.array([(crop > 0.25) & in_front, (crop > 0.25) & ~in_front], float)
            outputs.append(CropOutput(np.array([1 - inside, inside]), None, None, near))
        return outputs


def found_in(image, *neighbours, seen=np.s_[:]):
    scan = Volume(image.astype(np.float32)[:, seen], centred_grid(image.shape, 1))
    return segment(ScaledScan(scan, 0, 1), {"left": np.eye(4)}, ByBrightness(*neighbours), scan)[
        "left"
    ]


def whole(found):
    mask = np.zeros(HIPPOCAMPUS.shape, bool)
    mask[found.box] = found.mask
    return mask


def test_the_masks_fill_their_structures_and_never_overlap():
    found = found_in(HIPPOCAMPUS + 0.5 * (AMYGDALA | HORN), "amygdala", "horn")
    masks = [whole(found), *map(whole, found.neighbours.values())]
    assert sum(masks).max() == 1
    for mask, truth in zip(masks, (HIPPOCAMPUS, AMYGDALA, HORN), strict=True):
        assert mask[truth].mean() > 0.8
    assert [one.is_cut for one in found.neighbours.values()] == [False, False]


@pytest.mark.parametrize(
    ("reach", "seen"), [(40, np.s_[:]), (22, np.s_[:63])], ids=["crop", "scan"]
)
def test_a_neighbour_that_is_cut_off_says_so(reach, seen):
    long = AMYGDALA.any(axis=1, keepdims=True) & (Y >= 12) & (reach > Y)
    found = found_in(HIPPOCAMPUS + 0.5 * long, "amygdala", seen=seen)
    assert {name: one.is_cut for name, one in found.neighbours.items()} == {"amygdala": True}


def test_a_neighbour_that_is_not_there_has_an_empty_mask():
    amygdala = found_in(0 * HIPPOCAMPUS, "amygdala").neighbours["amygdala"]
    assert (amygdala.mask.sum(), amygdala.is_cut) == (0, False)
