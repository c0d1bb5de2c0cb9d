"""What a file's name says: which case it is, and whose."""

import re
from pathlib import Path

from hipposeg.io.formats import stem

ADNI_SUBJECT = re.compile(r"(?<!\d)(\d{3}_S_\d{4,5})(?!\d)", re.IGNORECASE)
BIDS_SUBJECT = re.compile(r"(?<![a-z0-9])sub-[a-z0-9+]+", re.IGNORECASE)
DECATHLON_CASE = re.compile(r"hippocampus_(\d{3})", re.IGNORECASE)
ROLE = re.compile(
    r"([_.-](masks?|seg|segs|segmentation|dseg|labels?|gt|truth|pred|prediction|manual|hipposeg"
    r"|hippocampus|hippo|t1w?|image|img|(desc|seg|label)-[a-z0-9]+))+$",
    re.IGNORECASE,
)
SIDE = re.compile(r"[_.-](?:hemi-)?(l|r|lh|rh|left|right)(?=[_.-]|$)", re.IGNORECASE)
VISIT = re.compile(
    r"[_./-]((ses|session|acq|rec|run)-[a-z0-9]+|(visit|session|ses|run|tp)[_-]?\d+|(mr|v|m)\d\d?"
    r"|bl|baseline|followup|fu\d*|retest|rescan|\d{4}-\d\d-\d\d)(?=[_./-]|$)",
    re.IGNORECASE,
)


def case_name(path: Path) -> str:
    """The name less the suffixes that only say what kind of file it is, such as `_mask`."""
    return ROLE.sub("", stem(path)) or stem(path)


def side_of(path: Path) -> tuple[str, str | None]:
    """The case name less its side, and the side, for a file such as `s01_mask_L.nii`."""
    found = list(SIDE.finditer(stem(path)))
    if not found:
        return case_name(path), None
    last = found[-1]
    rest = stem(path)[: last.start()] + stem(path)[last.end() :]
    return ROLE.sub("", rest) or rest, "left" if last[1][0] in "lL" else "right"


def person(case: str) -> str:
    """Who a case belongs to, so that their visits and sides stay in one fold."""
    if match := ADNI_SUBJECT.search(case):
        return match[1].upper()
    if match := BIDS_SUBJECT.search(case):
        return match[0]
    if match := DECATHLON_CASE.fullmatch(case):  # cases 2k - 1 and 2k are one person's two sides
        return f"decathlon_{(int(match[1]) + 1) // 2:03d}"
    return SIDE.sub("", VISIT.sub("", case)) or case
