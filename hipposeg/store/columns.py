"""The columns of `volumes.csv`, each with its meaning and unit."""

from typing import NamedTuple

from hipposeg.core.structures import PARTS, SIDES

TABLE_VERSION = 1
IF_WHOLE = "; empty if the model does not draw it, the side failed, or it is cut off"


class Column(NamedTuple):
    meaning: str
    unit: str | None = None


# Who was scanned, when, and on what. These can be corrected while the mask stays as it is.
ACQUISITION = {
    "age_at_scan": Column("The age on the day of this scan", "year"),
    "sex": Column("As the study's table writes it; or else F or M"),
    "years_from_first": Column("The time since this person's first known visit", "year"),
    "site": Column("Where the scan was made"),
    "scanner": Column("The scanner's maker and model"),
    "field_strength": Column("The magnet's nominal strength", "T"),
    "metadata_message": Column(
        "What is missing or in doubt about the person, the time or the scan"
    ),
}
# None is ever renamed, moved or removed. A new one goes last, and `message` stays after them all.
COLUMNS = {
    "scan": Column("The scan's path, as it was given"),
    "status": Column("The verdict: ok, warn or failed"),
    **{f"{side}_mm3": Column(f"The volume of the {side} hippocampus", "mm^3") for side in SIDES},
    **{
        f"{side}_{part}_mm3": Column(
            f"The volume of the {side} {part} part; empty if that side was edited, or if the "
            "model has no parts",
            "mm^3",
        )
        for side in SIDES
        for part in PARTS
    },
    "asymmetry": Column("Left less right, over their mean"),
    "head_size_mm3": Column(
        "The template's brain volume, scaled by the affine fit; empty where that fit is in "
        "doubt. icv_mm3 is the better covariate",
        "mm^3",
    ),
    "quality": Column("From 0 to 1, for ranking scans"),
    "model": Column("The digest that identifies the weights"),
    "mask": Column("The mask's path within this folder"),
    "format_version": Column("The version of this table's format"),
    "participant_id": Column("The BIDS subject, the ADNI id, the table's id, or the file's name"),
    "session": Column("The visit, as the path or a table names it; or numbered by its date"),
    "total_mm3": Column("The left and the right volume together", "mm^3"),
    "edited": Column("true if the mask was changed after hipposeg drew it"),
    "include": Column("true if both left_include and right_include are"),
    "contrast": Column("t1, t2 or flair"),
    **{f"{side}_status": Column(f"The verdict on the {side} side alone") for side in SIDES},
    "model_name": Column("The name of the model"),
    "hipposeg_version": Column("The version of hipposeg that segmented the scan"),
    "checks_message": Column("Says so if the verdict comes from another version's checks"),
    **{
        name: column
        for side in SIDES
        for name, column in {
            f"{side}_amygdala_mm3": Column(f"The volume of the {side} amygdala{IF_WHOLE}", "mm^3"),
            f"{side}_horn_mm3": Column(f"The volume of the {side} temporal horn{IF_WHOLE}", "mm^3"),
            f"{side}_occupancy": Column(f"The {side} hippocampus over itself plus its horn"),
        }.items()
    },
    "icv_mm3": Column("The intracranial volume: brain and fluid, to the foramen magnum", "mm^3"),
    "icv_message": Column("Why icv_mm3 is empty"),
    "motion": Column(
        "About how far the head moved, from the ghosts in the brain: under 0.2 for a still head, "
        "and about 1 for one that nods by 1 mm each way",
        "mm",
    ),
    "noise": Column("The noise's SD in one voxel, over white matter's brightness", "%"),
    **{
        f"{side}_signal": Column(
            f"The {side} mask's brightness, clear of fluid, over that of the grey matter round it; "
            "only for T2 and FLAIR"
        )
        for side in SIDES
    },
    **{
        f"{side}_include": Column(
            f"true if the {side} side has a volume, and a reviewer accepted it or, with no "
            "decision, it is ok"
        )
        for side in SIDES
    },
    "review_note": Column("The reviewer's note, from review.csv"),
    **ACQUISITION,
}
INCLUDES = ("include", *(f"{side}_include" for side in SIDES))
MESSAGE = {"message": Column("The reasons for warn or failed, and any note on the scan or mask")}
