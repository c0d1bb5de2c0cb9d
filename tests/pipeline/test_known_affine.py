"""Registration recovers a transform that the test itself put into the voxels."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from helpers import save
from hipposeg.io.read import read_image
from hipposeg.pipeline import template
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import register

SHAPE = (104, 124, 112)


def known(degrees, scales, shear, shift_mm):
    """A 4 × 4 transform: scale, shear x along y, turn about x, y and z, then shift."""
    sheared = np.array([[1, shear, 0], [0, 1, 0], [0, 0, 1]]) @ np.diag(scales)
    return from_matvec(Rotation.from_euler("xyz", degrees, True).as_matrix() @ sheared, shift_mm)


MOVES = {
    "nose up": known((18, -6, 9), (0.88, 0.95, 0.91), 0.04, (31, -44, 17)),
    "nose down": known((-24, 8, -12), (0.97, 0.86, 0.93), -0.05, (-120, 60, 85)),
}


def register_moved(image, move, path):
    """Resample `image` on an upright 2 mm grid so that its point p lies at `move` p; fit it."""
    corner_mm = apply_affine(move, (4, -24, 0)) - np.array(SHAPE)
    grid = from_matvec(2 * np.eye(3), corner_mm)
    to_voxels = np.linalg.inv(move @ image.affine) @ grid
    moved = ndimage.affine_transform(
        image.get_fdata(dtype=np.float32), to_voxels, 0, SHAPE, order=1
    )
    shading = np.linspace(0.8, 1.2, SHAPE[1], dtype=np.float32)[:, None]
    return register(prepare(read_image(save(path, moved * shading, grid)), path))


def assert_recovered(found, whole, sides):
    """The fits put the brain's points and each hippocampus where these transforms do."""
    places_mm = apply_affine(template.brain().voxel_to_world, np.argwhere(template.brain_mask()))

    def error_mm(fit, truth, places):
        return np.linalg.norm(apply_affine(fit.template_to_world - truth, places), axis=-1).max()

    size = np.linalg.det(found.whole.template_to_world) / np.linalg.det(whole)
    assert size == pytest.approx(1, abs=0.02)
    assert error_mm(found.whole, whole, places_mm) < 0.75
    for side, truth in sides.items():
        near = template.HIPPOCAMPUS_MM[side] + 20 * np.vstack([np.eye(3), -np.eye(3)])
        assert error_mm(found.sides[side], truth, near) < 0.75


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_the_template_is_found_where_it_was_put(move, tmp_path):
    found = register_moved(nib.load(template.TEMPLATE_FILE), move, tmp_path / "s.nii")
    assert_recovered(found, move, {"left": move, "right": move})


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_the_fit_of_a_whole_head_moves_with_it(move, head, intact, tmp_path):
    found, before = (
        register_moved(nib.load(head.path), move, tmp_path / "s.nii"),
        intact.registration,
    )
    sides = {side: move @ fit.template_to_world for side, fit in before.sides.items()}
    assert_recovered(found, move @ before.whole.template_to_world, sides)
