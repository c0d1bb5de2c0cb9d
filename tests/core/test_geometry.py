import numpy as np
import pytest
from scipy import ndimage

from hipposeg.core.geometry import Volume, affine, rotation, transform
from hipposeg.core.interpolation import trilinear


@pytest.mark.parametrize("shape", [(5, 7, 9), (4, 1, 3), (1, 1, 1), (2, 2, 2)])
def test_trilinear_agrees_with_scipy_inside_and_beyond_the_edges(shape):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 255, shape[::-1], np.uint8).T[::-1]
    voxels = rng.uniform(-2, 10, (3, 500))
    expected = ndimage.map_coordinates(data, voxels, float, order=1, mode="nearest")
    np.testing.assert_allclose(trilinear(data, voxels), expected, atol=1e-3)


def test_a_ramp_is_resampled_to_its_own_values_and_stops_at_the_images_edge():
    voxel_to_world = rotation(10, 20, 30) @ affine(np.diag([2, -1, 3]), (5, 6, 7))
    places = transform(voxel_to_world, np.moveaxis(np.indices((20, 30, 10)), 0, -1))
    ramp = Volume(places @ [1, 2, 3], voxel_to_world)
    grid, shape = affine(np.eye(3), (-10, -20, -15)), (70, 50, 40)
    wanted = transform(grid, np.moveaxis(np.indices(shape), 0, -1))
    voxels = transform(np.linalg.inv(voxel_to_world), wanted)
    values = ramp.on_grid(grid, shape, outside=np.nan)
    inside = ((voxels > 0) & (voxels < [19, 29, 9])).all(-1)
    beyond = ((voxels < -0.501) | (voxels > [19.501, 29.501, 9.501])).any(-1)
    assert min(inside.sum(), beyond.sum()) > 10_000
    np.testing.assert_allclose(values[inside], (wanted @ [1, 2, 3])[inside], atol=1e-3)
    assert np.isnan(values[beyond]).all()


def test_a_positive_pitch_lifts_the_nose_and_turns_apply_in_order():
    np.testing.assert_allclose(transform(rotation(90), [0, 1, 0]), [0, 0, 1], atol=1e-12)
    in_turn = rotation(yaw=30) @ rotation(roll=20) @ rotation(pitch=10)
    np.testing.assert_allclose(rotation(10, 20, 30), in_turn, atol=1e-12)
