"""What a file's name says: which case it is, of which side, from which visit, and whose."""

import re
import unicodedata
from itertools import takewhile
from pathlib import Path, PurePath

from hipposeg.core.structures import SIDES
from hipposeg.io.recognise import stem

ADNI_SUBJECT = re.compile(r"(?<!\d)(\d{3}_S_\d{4,5})(?!\d)", re.IGNORECASE)
ADNI_IN_BIDS = re.compile(r"sub-(?:ADNI)?(\d{3})S(\d{4,5})(?![^\W_])", re.IGNORECASE)
BIDS_SUBJECT = re.compile(r"(?<![^\W_])sub-(?:[^\W_]|\+)+", re.IGNORECASE)
BIDS_SESSION = re.compile(r"(?<![^\W_])ses-(?:[^\W_]|\+)+", re.IGNORECASE)
# BIDS forbids `_` and `-` in an id, but people write sub-CON_01. A date or a visit is no such tail.
ID_TAIL = re.compile(
    r"[_-](?!\d{8}|\d{4}-\d\d-|(t|v|m|mr|tp|fu|e)\d)[a-z]{0,2}\d+(?=[_.-]|$)", re.IGNORECASE
)
BIDS_SCAN_ENTITY = re.compile(r"_(?:ses|acq|ce|rec|run)-[^_]+", re.IGNORECASE)
NOT_MAGNITUDE = re.compile(r"_part-(phase|real|imag)_", re.IGNORECASE)  # in a BIDS name
HARP_CASE = re.compile(r"ADNI_\d{3}_S_\d{4,5}_\d+(?=_|$)", re.IGNORECASE)
ADNI_SERIES_AND_IMAGE = re.compile(r"_S(\d+)_I(\d+)$", re.IGNORECASE)
DATE = re.compile(r"\d{4}-\d\d-\d\d")
DECATHLON_CASE = re.compile(r"hippocampus_(\d{3})", re.IGNORECASE)
ROLE = re.compile(
    r"([_.-](masks?|seg|segs|segmentation|dseg|labels?|gt|truth|pred|prediction|manual|hipposeg"
    r"|hippocampus|hippo|t1w?|image|img|aseg|synthseg|structures|(desc|seg|label)-[a-z0-9]+))+$",
    re.IGNORECASE,
)
# Words for what a file or folder holds. A name made of these alone does not say whose it is.
KIND = re.compile(
    r"masks?|d?segs?|segmentations?|labels?|gt|truth|pred(iction)?s?|manual|hipposeg|hippo(campus)?"
    r"|aseg|aparc|synthseg|t[12]w?|flair|mp2?rage|mp|rage|mpr|spgr|fspgr|bravo|3d|sag|iso|1mm"
    r"|anat(omy|omical)?|struct(ural)?|highres|images?|img|scans?|mri?|head|brain|orig|raw|rawavg"
    r"|nu|norm|dicom|dcm|nifti|nii|defaced"
    r"|t1w?(ce?|gd|gad|post|pre)|ce(t1)?|gd|gad|contrast|t1n|t2f|(3d)t[12]|t[12]3d|3dflair|unit1|uni"
    r"|pdw?|dwi|dti|adc|swi|t2star|tse|tfe|ax|axial|cor|coronal|sagittal|tra|weighted"
    r"|acpc|dc|restore|anon(ymi[sz]ed)?|reg(istered)?|n4|biascorr|corrected|(skull)?stripped|bet"
    r"|preproc(essed)?|native|mni|resampled|cropped|moco|rms|fs",
    re.IGNORECASE,
)
CONTRAST_TAIL = re.compile(  # as in p7_t1ce, which is p7's
    r"([_.-](t1w?[_+-]?(ce?|gd|gad|post|pre|n)|t1w?|t2[wf]?|flair|mp2?rage))+$", re.IGNORECASE
)
SIDE_WORDS = {word: side for side in SIDES for word in (side, side[0], f"{side[0]}h")}  # as in lh
SIDE = re.compile(rf"[_.-](?:hemi-)?({'|'.join(SIDE_WORDS)})(?=[_.-]|$)", re.IGNORECASE)
VISIT = re.compile(
    r"[_./-]((ses|session|acq|rec|run)-[a-z0-9]+|(visit|session|ses|run|tp)[_-]?\d+|(mr|v|m)\d\d?"
    r"|bl|baseline|followup|fu\d*|retest|rescan|\d{4}-\d\d-\d\d)(?=[_./-]|$)",
    re.IGNORECASE,
)
# A folder or a file that is named for a visit alone. Short forms such as m01 could be people's ids
# elsewhere, so VISIT needs a name before them.
VISIT_NAME = re.compile(
    r"(visit|session|ses|timepoint|time|tp|wave|year|month|week|follow[_-]?up|fu)[_ -]?\d+"
    r"|(mr|v|m)\d\d?|\d\d?[_-]?(m|mo|months?|y|years?)|bl|base(line)?|screening|follow[_-]?up|fu"
    r"|retest|rescan|(pre|post)[_-]?op|(19|20)\d\d-\d\d-\d\d|(19|20)\d\d(0\d|1[0-2])[0-3]\d",
    re.IGNORECASE,
)
VISIT_WORDS = re.compile(rf"(?<![^\W_])(?:{VISIT_NAME.pattern})(?![^\W_])", re.IGNORECASE)


def name_key(name: str) -> str:
    """What to compare of an id or a name: not its letter case, nor how its accents are encoded."""
    return unicodedata.normalize("NFC", name).strip().casefold()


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
    return ROLE.sub("", rest) or rest, SIDE_WORDS[last[1][0].lower()]


def says_only_kind(name: str) -> bool:
    """Whether a name, such as `T1`, `anat` or `aparc+aseg`, could be anyone's."""
    return all(KIND.fullmatch(word) for word in re.findall(r"[^\W_]+", name))


def participant_id(path: Path) -> str:
    """Whose scan this is, for a table: `sub-01`, else the ADNI id, else the case name.

    `path` is a file or a DICOM folder. The folders in it count where they are named for a BIDS or
    ADNI subject, or where the file's own name could be anyone's: `p7/anat/T1.nii.gz` gives `p7`.
    """
    name = unicodedata.normalize("NFC", case_name(path))
    folders = _folders(path)
    if subject := _bids_subject(name):
        return subject
    if match := ADNI_SUBJECT.search(name):
        return match[1].upper()
    for folder in folders:
        if _bids_subject(folder) == folder and re.search(r"\d", folder):
            return folder
        if ADNI_SUBJECT.fullmatch(folder):
            return folder.upper()
    name = next((n for n in (name, *folders) if not could_be_anyones(n)), name)
    return _bids_subject(name) or CONTRAST_TAIL.sub("", name) or name


def could_be_anyones(name: str) -> bool:
    """Whether a name says no more than what was scanned and at which visit: `T1_visit2`."""
    rest = VISIT.sub("", f"_{name}")
    # A bare number such as 20200131 may as well be an id as a date.
    is_visit = VISIT_NAME.fullmatch(name) and not name.isdecimal()
    return bool(is_visit) or says_only_kind(
        re.sub(r"(?i)(?<=t1)w?[ _+-]+(pre|post|c)(?![^\W_])", "", rest)
    )


def session(path: Path) -> str:
    """The visit that `path` names, or "".

    That is `ses-1` in BIDS, the date of an ADNI folder, or `visit2` in `p7/visit2/T1.nii.gz`.
    """
    folders, who = _folders(path), participant_id(path)
    if match := BIDS_SESSION.search(stem(path)):
        return match[0]
    if named := next(filter(BIDS_SESSION.fullmatch, folders), None):
        return named
    below = [*takewhile(lambda folder: folder.upper() != who.upper(), folders)]
    if ADNI_SUBJECT.fullmatch(who) and (date := next(filter(None, map(DATE.match, below)), None)):
        return date[0]
    if len(below) < len(folders):
        rests = (name.replace(who, "") for name in (stem(path), *below))
        return next(filter(None, map(visit_in, rests)), "")
    return ""


def visit_in(name: str) -> str:
    """The words of a name that stand for a visit, as in `T1_visit2`, or ""."""
    found = BIDS_SESSION.search(name) or VISIT_WORDS.search(name)
    return found[0] if found else ""


def without_visit(name: str) -> str:
    visit = visit_in(name)
    return re.sub(rf"[\W_]*{re.escape(visit)}", "", name, count=1).strip("_-. ") if visit else name


def mentions_kind(name: str) -> bool:
    """Whether a name has a word such as `T1` or `MPRAGE`, as a series' name does."""
    return any(KIND.fullmatch(word) for word in re.findall(r"[^\W_]+", name))


def ids_of(path: Path) -> dict[str, str]:
    """The cells of a cohort's table that a scan's path gives."""
    return {"participant_id": participant_id(path), "session": session(path)}


def bids_case(name: str) -> str:
    """The entities of a BIDS name that tell one scan from another, or "" for any other name."""
    subject = _bids_subject(name) if name.lower().startswith("sub-") else None
    return subject + "".join(BIDS_SCAN_ENTITY.findall(name)) if subject else ""


def adni_case(name: str) -> str:
    """An ADNI name's subject and series (in HarP, its image), or "" for any other name."""
    subject, series = ADNI_SUBJECT.search(name), ADNI_SERIES_AND_IMAGE.search(name)
    if subject and series:
        return f"{subject[1].upper()}_S{series[1]}"
    return match[0].upper() if (match := HARP_CASE.match(name)) else ""


def person(case: str) -> str:
    """Who a case belongs to, so that their visits and sides stay in one fold."""
    case = unicodedata.normalize("NFC", case)
    if match := ADNI_SUBJECT.search(case):
        return match[1].upper()
    if match := ADNI_IN_BIDS.search(case):
        return f"{match[1]}_S_{match[2]}"
    if match := BIDS_SUBJECT.search(case):
        # sub-01_2 is more likely a second scan than another person, and one fold is the safe side.
        return match[0] if re.search(r"\d", match[0]) else _bids_subject(case) or match[0]
    if match := DECATHLON_CASE.fullmatch(case):  # cases 2k - 1 and 2k are one person's two sides
        return f"decathlon_{(int(match[1]) + 1) // 2:03d}"
    return SIDE.sub("", VISIT.sub("", case)) or case


def is_person_stated(case: str) -> bool:
    """Whether `person` follows a data set's convention here, and does not guess from the name."""
    if ADNI_SUBJECT.search(case) or ADNI_IN_BIDS.search(case) or DECATHLON_CASE.fullmatch(case):
        return True
    match = BIDS_SUBJECT.match(case)
    return bool(match and re.fullmatch(r"(_[a-zA-Z]+-[^_]+)*", case[match.end() :]))


def _bids_subject(name: str) -> str | None:
    if not (match := BIDS_SUBJECT.search(name)):
        return None
    tail = ID_TAIL.match(name, match.end())
    return match[0] + (tail[0] if tail and tail[0] != "_0000" else "")


def _folders(path: PurePath) -> list[str]:
    """The names of the folders in `path`, nearest first."""
    names = reversed(path.parts[:-1])
    return [unicodedata.normalize("NFC", name) for name in names if name not in (path.anchor, "..")]
