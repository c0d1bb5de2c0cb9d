"""Warp a known loss of hippocampal volume into a scan, in several unlike ways.

`tools/change.py` uses this to test `hipposeg change`, with which it shares no code. A warp is a
field v in voxels, and the warped scan at x is the original at x + v(x). The truth is the volume of
the label after that same warp.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage, optimize

from hipposeg.core.geometry import Array, Volume, bounding_box

MARGIN_MM = 30


def _offsets(label: Array, centre: Array) -> Array:
    return np.indices(label.shape) - centre[:, None, None, None]


def _long_axis(label: Array) -> tuple[Array, Array]:
    """The label's centroid, and its long axis pointing forwards."""
    voxels = np.argwhere(label)
    axis = np.linalg.eigh(np.cov(voxels.T))[1][:, -1]
    return voxels.mean(axis=0), axis * np.sign(axis[1])


def _flow_from(source: Array) -> Array:
    """The curl-free field whose divergence is `source`."""
    waves = np.meshgrid(*(2 * np.pi * fft.fftfreq(n) for n in source.shape), indexing="ij")
    potential = fft.ifftn(-fft.fftn(source) / np.maximum(np.square(waves).sum(0), 1e-9)).real
    return np.array(np.gradient(potential))


def radial(label: Array, image: Array) -> Array:
    """A contraction towards the centroid that fades over 14 mm, neighbours included."""
    offsets = _offsets(label, _long_axis(label)[0])
    return offsets * np.exp(-np.square(offsets).sum(axis=0) / (2 * 14**2))


def thinning(label: Array, image: Array) -> Array:
    """A contraction towards the long axis, which has faded 6 mm outside the label."""
    centre, axis = _long_axis(label)
    offsets = _offsets(label, centre)
    across = offsets - np.multiply.outer(axis, np.tensordot(axis, offsets, 1))
    return across * np.exp(-(ndimage.distance_transform_edt(~label) ** 2) / (2 * 3**2))


def erosion(label: Array, image: Array) -> Array:
    """The surface moves inwards along its normal, and tissue 4 mm from it stays still."""
    return -np.array(np.gradient(ndimage.gaussian_filter(label.astype(float), 2)))


def tissue(label: Array, image: Array) -> Array:
    """Every part of the label shrinks alike, and all round it follows without changing volume."""
    return _flow_from(ndimage.gaussian_filter(label.astype(float), 0.7))


def fluid(label: Array, image: Array) -> Array:
    """The label shrinks and the fluid beside it takes the room, as in real atrophy."""
    near = ~label & (ndimage.distance_transform_edt(~label) < 4)
    dark = near & (image < np.percentile(image[near], 15))
    return _flow_from(ndimage.gaussian_filter(label / label.sum() - dark / dark.sum(), 0.7))


def focal(label: Array, image: Array) -> Array:
    """Only the head of the hippocampus shrinks."""
    centre, axis = _long_axis(label)
    voxels = np.argwhere(label)
    offsets = _offsets(label, voxels[(voxels - centre) @ axis > 6].mean(axis=0))
    return offsets * np.exp(-np.square(offsets).sum(axis=0) / (2 * 6**2))


WARPS: dict[str, Callable[[Array, Array], Array]] = {
    warp.__name__: warp for warp in (radial, thinning, erosion, tissue, fluid, focal)
}


def with_loss(scan: Volume, label: Array, kind: str, percent: float, order: int = 3) -> Volume:
    """An upright scan of about 1 mm, after its boolean `label` has lost `percent` of its volume."""
    box = bounding_box(label, MARGIN_MM)
    inside, image = label[box], scan.data[box].astype(np.float32)
    field = WARPS[kind](inside, image)
    for axis, size in enumerate(inside.shape):  # fade to nothing at the box's faces
        ramp = np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) / 15, 1)
        field *= np.sin(ramp * np.pi / 2).reshape([-1 if a == axis else 1 for a in range(3)]) ** 2
    field /= np.linalg.norm(field, axis=0)[inside].max()
    near = np.argwhere(ndimage.binary_dilation(inside, iterations=5)).T
    spline = ndimage.spline_filter(inside.astype(float))

    def excess_loss(size: float) -> float:
        moved = near + size * field[:, *near]
        left = ndimage.map_coordinates(spline, moved, prefilter=False).sum()
        return float(100 * (1 - left / inside.sum()) - percent)

    size = optimize.brentq(excess_loss, 0, 5, xtol=1e-4)
    data = scan.data.astype(np.float32)
    moved = np.indices(inside.shape) + size * field
    data[box] = ndimage.map_coordinates(image, moved, order=order, mode="nearest")
    return Volume(data, scan.voxel_to_world)
