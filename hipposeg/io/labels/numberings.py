"""Recognise the numbering of a whole-brain label image from the values that it holds."""

from collections.abc import Callable
from typing import NamedTuple

from hipposeg.core.structures import AMYGDALA, HIPPOCAMPUS, HORN, LABEL_TABLE, Numbering


class Atlas(NamedTuple):
    """`fits` tells an image of many structures from others that hold its hippocampi's numbers."""

    name: str
    numberings: dict[str, Numbering]  # by structure
    fits: Callable[[set[int]], bool]


# Most other atlases count up from 1 without a gap, so these are known by the numbers they skip.
FREESURFER = Atlas(
    "FreeSurfer",
    {
        structure: (LABEL_TABLE[structure, "left"].number, LABEL_TABLE[structure, "right"].number)
        for structure in (HIPPOCAMPUS, AMYGDALA, HORN)
    },
    lambda values: not values & {21, 22},
)
ATLASES = (
    FREESURFER,
    Atlas(
        "Neuromorphometrics",
        {HIPPOCAMPUS: (48, 47), AMYGDALA: (32, 31), HORN: (50, 49)},
        lambda values: not values & {*range(17, 23)},
    ),
    Atlas(
        "Harvard-Oxford 2.0",
        {HIPPOCAMPUS: (20, 21), AMYGDALA: (22, 23), HORN: (18, 19)},
        lambda values: len(values) >= 28 and max(values) <= 32,
    ),
)
FREESURFER_SUBFIELDS = range(200, 247)
FREESURFER_AMYGDALA_NUCLEI = range(7001, 7021)  # they share a file with the subfields


def atlas_of(values: list[int]) -> Atlas | None:
    """The atlas that these values come from, whether they are all of it or its hippocampi alone."""
    present = set(values)
    for atlas in ATLASES:
        both = set(atlas.numberings[HIPPOCAMPUS])
        if present and (present <= both or (both <= present and atlas.fits(present))):
            return atlas
    return None


def is_one_lobe(values: list[int]) -> bool:
    """Whether these are FreeSurfer's for one hippocampus and its neighbours, as after --partial."""
    by_side = zip(*FREESURFER.numberings.values(), strict=True)
    return any(own[0] in values and {*values} <= {*own} for own in by_side)


def freesurfer_subfields(values: list[int]) -> list[int]:
    """The hippocampal ones among the values of FreeSurfer's `hippoAmygLabels`; else none."""
    subfields = [value for value in values if value not in FREESURFER_AMYGDALA_NUCLEI]
    return subfields if len(subfields) > 2 and {*subfields} <= {*FREESURFER_SUBFIELDS} else []
