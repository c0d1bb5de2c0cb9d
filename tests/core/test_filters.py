"""The quick filters, transforms and interpolation give what SciPy's give."""

import numpy as np
import pytest
from scipy import fft, ndimage

from hipposeg.core import filters, fourier, interpolation, pieces
from hipposeg.core.geometry import Volume, bounding_box, rotation, translation, voxels_of
from hipposeg.core.sparse import sparse_on_grid

RANDOM = np.random.default_rng(0)
SHAPES = [(17, 12, 9), (2, 30, 1)]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_blur_is_scipys_even_where_it_is_wider_than_the_image(shape):
    data, sigma = RANDOM.random(shape, np.float32), (2.5, 0.8, 0)
    expected = ndimage.gaussian_filter(data, sigma, truncate=2.5)[::2, ::3]
    np.testing.assert_allclose(filters.blurred(data, sigma, (2, 3, 1), 2.5), expected, atol=1e-6)


@pytest.mark.parametrize("times", [1, 2])
def test_morphology_is_scipys(times):
    sparse, dense = RANDOM.random(SHAPES[0]) > 0.97, RANDOM.random(SHAPES[0]) > 0.03
    assert (filters.dilated(sparse, times) == ndimage.binary_dilation(sparse, None, times)).all()
    assert (filters.eroded(dense, times) == ndimage.binary_erosion(dense, None, times)).all()
    cubes = ndimage.maximum_filter(sparse, 2 * times + 1)
    assert (filters.dilated_by_cube(sparse, times) == cubes).all()
    assert voxels_of(sparse.T).tolist() == np.argwhere(sparse.T).tolist()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("shift", [(3, 2, 0), (-2.2, 7, 0.3)])
def test_interpolation_is_scipys_within_the_image_and_beyond_it(shape, shift, monkeypatch):
    monkeypatch.setattr(interpolation, "POINTS_AT_ONCE", 50)
    data = np.asfortranarray(RANDOM.integers(0, 100, shape, np.int16))[::-1]
    grid, size = translation(shift) @ rotation(3, -2, 20), (7, 5, 4)
    voxels = np.tensordot(grid[:3, :3], np.indices(size), 1) + grid[:3, 3, None, None, None]
    expected = ndimage.map_coordinates(data, voxels, float, order=1, mode="nearest")
    np.testing.assert_allclose(interpolation.trilinear(data, voxels), expected, atol=1e-3)
    expected_or_not = ndimage.map_coordinates(data, voxels, float, order=1, cval=-1)
    np.testing.assert_allclose(
        interpolation.trilinear(data, voxels, -1), expected_or_not, atol=1e-3
    )
    is_outside = ((voxels.T < -0.5) | (np.subtract(shape, 0.5) < voxels.T)).any(axis=-1).T
    found = Volume(data, np.eye(4)).on_grid(grid, size, outside=-1)
    np.testing.assert_allclose(found, np.where(is_outside, -1, expected), atol=1e-3)
    nearest = ndimage.map_coordinates(data, voxels, order=0, mode="nearest")
    found = Volume(data, np.eye(4)).on_grid(grid, size, order=0, outside=-1)
    assert (found == np.where(is_outside, -1, nearest)).all()


@pytest.mark.parametrize(
    "grid", [rotation(30, -2, 20) @ np.diag([0.4, 0.7, 1.3, 1]), translation([-2.5, -0.5, 0.5])]
)
@pytest.mark.parametrize("shape", [(21, 19, 12), (4, 0, 3)])
def test_sparse_layers_are_resampled_as_any_others_are(grid, shape, monkeypatch):
    monkeypatch.setattr(interpolation, "POINTS_AT_ONCE", 500)
    layers = np.maximum(RANDOM.random((2, *SHAPES[0]), np.float32) - 0.98, 0)
    expected = [Volume(layer, np.eye(4)).on_grid(grid, shape) for layer in layers]
    np.testing.assert_array_equal(sparse_on_grid(layers, grid, shape), expected, strict=True)


@pytest.mark.parametrize(("dtype", "label"), [(bool, 1), (np.uint8, 53), (np.int16, -3)])
def test_a_bounding_box_is_scipys(dtype, label):
    mask = np.zeros(SHAPES[0], dtype, order="F")
    mask[3, 11, 4] = mask[8, 2, 5] = label
    assert [bounding_box(mask)] == ndimage.find_objects((mask != 0).astype(int))


@pytest.mark.parametrize("share", [0, 0.1, 0.3, 0.6, 1])
@pytest.mark.parametrize("through_corners", [False, True])
def test_pieces_are_numbered_as_scipy_numbers_them(share, through_corners):
    for shape in SHAPES:
        mask = (RANDOM.random(shape) < share).T
        expected, _ = ndimage.label(mask, np.ones((3, 3, 3)) if through_corners else None)
        assert (pieces.pieces_of(mask, through_corners) == expected).all()
        largest = np.bincount(expected[mask], minlength=1).max()
        assert pieces.largest_piece(mask, through_corners).sum() == largest


def test_transforms_are_scipys_and_stay_in_float32():
    data, shape = RANDOM.random(SHAPES[0], np.float32), (18, 15, 9)
    spectrum = fourier.spectrum_of(data, shape)
    np.testing.assert_allclose(spectrum, fft.rfftn(data, shape), atol=1e-3)
    back = fourier.image_of(spectrum, shape)[:17, :12]
    np.testing.assert_allclose(back, data, atol=1e-5, strict=True)
    sizes = range(1, 300)
    assert [*map(fourier.fast_size, sizes)] == [fft.next_fast_len(n, real=True) for n in sizes]


def test_a_volume_with_more_voxels_than_float32_counts_is_read_at_the_right_one():
    data = np.zeros((300, 256, 256), np.float32)
    data[299, 100, 101] = 1
    assert interpolation.trilinear(data, np.array([[299.0], [100], [101]])) == 1
