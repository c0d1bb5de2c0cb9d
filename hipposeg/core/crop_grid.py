"""The voxel grid that every network sees, round one hippocampus.

x runs lateral to medial, y back to front, and z upwards through the axial slices.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hipposeg.core.geometry import Volume

SHAPE = (24, 56, 48)
SPACING_MM = (1.5, 1.0, 1.0)
CROP_LIMIT_MM = 90  # an image smaller than this every way is a crop round one hippocampus
CROP = "crop"  # the side of a crop, which has no position in a head


def is_crop(image: "Volume") -> bool:
    return bool((image.spacing_mm * image.data.shape < CROP_LIMIT_MM).all())
