"""The structures that hipposeg draws: their sides, label numbers, names and colours."""

from typing import NamedTuple

SIDES = ("left", "right")
PARTS = ("anterior", "posterior")  # of the hippocampus
HIPPOCAMPUS = "hippocampus"
AMYGDALA, HORN = "amygdala", "horn"  # the temporal horn of the lateral ventricle
NEIGHBOURS = (AMYGDALA, HORN)  # of the hippocampus: they lie within its crop
INTRACRANIAL = "intracranial"  # the cranial cavity: the brain, and the fluid in and round it
HIPPOCAMPUS_MM3 = (300, 9000)  # no hippocampus is smaller or larger, in any protocol
# The images that may be saved with a mask. In a cohort, each kind has a folder of its own.
EXTRAS = ("parts", "probabilities", "structures")
ICV_MASK = "icv-mask"  # one scan may have this image too
Numbering = tuple[int, int]  # a label image's values for the left and the right


class Label(NamedTuple):
    """One side of one structure, as a value in an image and as a line of a colour table."""

    number: int
    name: str
    colour: tuple[int, int, int]  # red, green and blue, from 0 to 255


# By structure and side. Whole structures have FreeSurfer's numbers and names.
LABEL_TABLE = {
    (HIPPOCAMPUS, "left"): Label(17, "Left-Hippocampus", (255, 176, 0)),
    (HIPPOCAMPUS, "right"): Label(53, "Right-Hippocampus", (60, 190, 255)),
    ("anterior", "left"): Label(1, "Left-Hippocampus-Anterior", (255, 176, 0)),
    ("posterior", "left"): Label(2, "Left-Hippocampus-Posterior", (215, 90, 0)),
    ("anterior", "right"): Label(3, "Right-Hippocampus-Anterior", (60, 190, 255)),
    ("posterior", "right"): Label(4, "Right-Hippocampus-Posterior", (60, 100, 235)),
    (AMYGDALA, "left"): Label(18, "Left-Amygdala", (235, 95, 150)),
    (AMYGDALA, "right"): Label(54, "Right-Amygdala", (235, 95, 150)),
    (HORN, "left"): Label(5, "Left-Inf-Lat-Vent", (70, 200, 130)),
    (HORN, "right"): Label(44, "Right-Inf-Lat-Vent", (70, 200, 130)),
}
LABELS = {side: LABEL_TABLE[HIPPOCAMPUS, side].number for side in SIDES}  # a mask's values
COLOURS = {side: LABEL_TABLE[HIPPOCAMPUS, side].colour for side in SIDES}
PART_LABELS = {side: tuple(LABEL_TABLE[part, side].number for part in PARTS) for side in SIDES}


def asymmetry(left_mm3: float, right_mm3: float) -> float:
    """Left less right, over their mean."""
    return 2 * (left_mm3 - right_mm3) / (left_mm3 + right_mm3)
