"""Check and measure a mask whose file has changed since hipposeg wrote it."""

from pathlib import Path

import numpy as np
from nibabel import orientations

from hipposeg.cohort.job import Row
from hipposeg.cohort.records import Edit, Record
from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume, largest_gap_mm, transform
from hipposeg.core.structures import LABELS, SIDES
from hipposeg.io.read import read_image
from hipposeg.io.scan import Scan
from hipposeg.pipeline.volumes import measure, voxels_of

SAME_GRID_MM = 0.4  # editors round the header, which can move a corner by 0.2 mm
HIPPOCAMPUS_RADIUS_MM = 35  # from its middle to just past its ends


def grid_of(scan: Scan) -> Row:
    """A scan's shape and its voxel-to-world transforms, as JSON.

    The first transform is the one that hipposeg follows. An editor may follow a NIfTI's other.
    """
    transforms = [scan.voxel_to_world]
    if scan.header is not None:
        forms = (scan.header.get_sform, "sform_code"), (scan.header.get_qform, "qform_code")
        for get, code in forms:
            try:
                other = get()
            except ValueError:  # an impossible quaternion
                continue
            usable = scan.header[code] > 0 and np.isfinite(other).all() and np.linalg.det(other)
            if usable and not np.allclose(other, transforms[0], atol=1e-3):
                transforms.append(other)
    return {"shape": list(scan.data.shape), "transforms": [t.tolist() for t in transforms]}


def examine(record: Record, mask: Path, file_digest: str, scan: Path) -> Edit:
    """Measure the file at `mask`, or say why its volumes cannot be trusted."""
    try:
        image = read_image(mask, record.option("xform"))
    except HipposegError as error:
        return Edit(file_digest, problem=f"The edited mask cannot be read: {error.cause}")
    try:
        grid = record.grid or grid_of(
            read_image(scan, *map(record.option, ("xform", "series", "contrast")))
        )
    except HipposegError:  # a record of format 1 has no grid, and its scan may be out of reach
        grid = None
    labels = on_scan_grid(image, grid) if grid else image
    if labels is None:
        return Edit(file_digest, problem=_other_grid(image), is_final=True)
    if problem := _other_labels(labels.data):
        return Edit(file_digest, problem=problem, is_final=True)
    drawn = [side for side in SIDES if f"{side}_mm3" in record.row]
    columns, sides = measure(labels.data, labels.voxel_mm3, drawn)
    changed = [side for side in SIDES if sides.get(side) != record.sides.get(side)]
    return Edit(file_digest, columns, changed, doubt=_wrong_side(labels), is_final=bool(grid))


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


def _other_grid(image: Volume) -> str:
    size = " × ".join(map(str, image.data.shape))
    return (
        f"The edited mask is on another grid than its scan ({size} voxels), so it is not "
        "measured. Save it with the scan as the reference image."
    )


def _other_labels(data: Array) -> str | None:
    others = [v for v in np.unique(data[data != 0]).tolist() if v not in LABELS.values()]
    if not others:
        return None
    shown = ", ".join(f"{value:g}" for value in others[:4]) + (", …" if others[4:] else "")
    return (
        f"The edited mask holds other labels ({shown}), so it is not measured. "
        "Use only 17 for the left and 53 for the right."
    )


def _wrong_side(labels: Volume) -> str | None:
    """Painting one hippocampus with the other's label is an easy slip in an editor."""
    points = {s: transform(labels.voxel_to_world, at) for s, at in voxels_of(labels.data).items()}
    if not all(map(len, points.values())):
        return None
    middles = {side: np.median(at, axis=0) for side, at in points.items()}
    if middles["left"][0] > middles["right"][0]:
        return "In the edited mask, label 17 (left) lies to the right of 53. Check the sides."
    for side, other in (SIDES, SIDES[::-1]):
        own, across = (np.linalg.norm(points[side] - middles[s], axis=1) for s in (side, other))
        if count := np.count_nonzero(across < np.minimum(own, HIPPOCAMPUS_RADIUS_MM)):
            return (
                f"In the edited mask, {count} voxels with the {side} label, {LABELS[side]}, lie "
                f"in the {other} hippocampus. Check the sides."
            )
    return None
