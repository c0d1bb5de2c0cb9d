"""What a record keeps to know a mask again: its scan's grid, and a digest of each side."""

from collections.abc import Collection

import numpy as np
from nibabel import orientations

from hipposeg.core.geometry import Array, Volume, bounding_box, largest_gap_mm, voxels_of
from hipposeg.core.measurement import Row
from hipposeg.core.structures import LABELS
from hipposeg.io.files import digest_of
from hipposeg.io.formats.nifti import header_like
from hipposeg.io.scan import Scan

SAME_GRID_MM = 0.4  # editors round the header, which can move a corner by 0.2 mm


def grid_of(scan: Scan) -> Row:
    """A scan's shape and its voxel-to-world transforms, as JSON.

    The first transform is the one that hipposeg follows. An editor may follow the mask's other.
    """
    transforms, header = [scan.voxel_to_world], header_like(scan)
    for get, code in ((header.get_sform, "sform_code"), (header.get_qform, "qform_code")):
        try:
            other = get()
        except ValueError:  # an impossible quaternion
            continue
        usable = header[code] > 0 and np.isfinite(other).all() and np.linalg.det(other)
        if usable and not np.allclose(other, transforms[0], atol=1e-3):
            transforms.append(other)
    return {"shape": list(scan.data.shape), "transforms": [t.tolist() for t in transforms]}


def on_scan_grid(image: Volume, grid: Row) -> Volume | None:
    """The mask in the scan's axis order, or None if its voxels are not the scan's."""
    transforms = [np.array(matrix) for matrix in grid["transforms"]]
    for voxel_to_world in transforms:
        order = orientations.ornt_transform(
            orientations.io_orientation(image.voxel_to_world),
            orientations.io_orientation(voxel_to_world),
        )
        data = orientations.apply_orientation(image.data, order)
        placed = image.voxel_to_world @ orientations.inv_ornt_aff(order, image.data.shape)
        if (
            list(data.shape) == grid["shape"]
            and largest_gap_mm(placed, voxel_to_world, data.shape) < SAME_GRID_MM
        ):
            return Volume(data, transforms[0])
    return None


def side_digests(mask: Array, drawn: Collection[str]) -> dict[str, str]:
    """A digest of the voxels of each side that a mask (X, Y, Z) has, or that was `drawn`."""
    box = bounding_box(mask)
    corner = [edge.start for edge in box]
    voxels = {side: voxels_of(mask[box] == label) + corner for side, label in LABELS.items()}
    return {
        side: digest_of(at.astype("<i4").tobytes())
        for side, at in voxels.items()
        if len(at) or side in drawn
    }
