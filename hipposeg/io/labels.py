"""The label numbers that hipposeg writes, and the words that go with label images."""

from hipposeg.core.geometry import Volume

LABELS = {"left": 17, "right": 53}  # FreeSurfer's numbers
PART_LABELS = {"left": (1, 2), "right": (3, 4)}  # anterior, posterior
Numbering = tuple[int, int]  # the left hippocampus's label, and the right's
CROP_LIMIT_MM = 90  # an image smaller than this every way is a crop round one hippocampus
CROP = "crop"  # the side of a crop, which has no position in a head
HIPPOCAMPUS_MM3 = (300, 9000)  # no hippocampus is smaller or larger, in any protocol


def is_crop(image: Volume) -> bool:
    return bool((image.spacing_mm * image.data.shape < CROP_LIMIT_MM).all())
