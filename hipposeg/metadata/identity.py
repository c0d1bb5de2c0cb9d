"""Whose each scan is, where its path alone misleads: one id for two people, or two for one."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache
from pathlib import Path

from hipposeg.core.acquisition import DAYS_A_YEAR, Acquisition
from hipposeg.io import cases
from hipposeg.io.cases import name_key
from hipposeg.io.recognise import stem
from hipposeg.metadata.dossier import Dossier
from hipposeg.metadata.timeline import label_key

SITE_FOLDER = re.compile(r"(site|cent(re|er))([_ -][^\W_]+|\d+|[a-rt-z])", re.IGNORECASE)
VISIT_FOLDER = re.compile(r"(19|20)\d\d|pre|post|before|after|first|second|third", re.IGNORECASE)
SHORT_VISIT = re.compile(r"(m|v|mr)\d+", re.IGNORECASE)  # ctrl_m01 may be the first male control
BIRTH_SLACK_YEARS = 1.5


def grouped(scans: Iterable[Dossier], key: Callable[[Dossier], Hashable]) -> list[list[Dossier]]:
    groups = defaultdict(list)
    for scan in scans:
        groups[key(scan)].append(scan)
    return list(groups.values())


def join_by_name(scans: Sequence[Dossier]) -> None:
    """`p7_baseline` and `p7_visit2` are one person's visits."""

    def without_visit(scan: Dossier) -> str:
        rest, visit = cases.without_visit(scan.participant), cases.visit_in(scan.participant)
        is_doubtful = SHORT_VISIT.fullmatch(visit) and not re.search(r"\d", rest)
        return (
            scan.participant
            if is_doubtful or cases.says_only_kind(rest)
            else cases.case_name(Path(f"{rest}.nii"))
        )

    for group in grouped(scans, lambda scan: name_key(without_visit(scan))):
        if len({scan.participant for scan in group}) > 1:
            who = without_visit(group[0])
            for scan in group:
                scan.session = scan.session or cases.visit_in(scan.participant)
                scan.participant = who


def join_by_header(scans: Sequence[Dossier], everyone: Sequence[Dossier]) -> None:
    """Scans with one DICOM patient id are one person's, who is named after their folder."""
    known = [scan for scan in scans if scan.own.patient]
    groups = [
        g
        for g in grouped(known, lambda scan: scan.own.patient)
        if may_be_one_person([scan.own for scan in g])
    ]
    if not groups:
        return
    within = Counter(folder for scan in everyone for folder in (scan.path, *scan.path.parents))
    users = Counter(name_key(scan.participant) for scan in everyone)
    lodgers = Counter(path for group in groups for path in {scan.path for scan in group})
    for group in groups:
        ids = Counter(name_key(scan.participant) for scan in group)
        is_shared = any(users[who] > count for who, count in ids.items())
        is_crowded = any(lodgers[scan.path] > 1 for scan in group)
        if len(ids) == 1 and not is_shared:
            continue
        home = Path(os.path.commonpath([scan.path for scan in group]))
        own = [
            up
            for up in (home, *home.parents)
            if within[up] == len(group) < len(everyone) or (up == home and within[up] == len(group))
        ]
        names = [stem(up) for up in own if not cases.could_be_anyones(stem(up))]
        if len(ids) == 1 and not is_crowded and _is_under_own_folder(group[0]):
            continue  # some studies give each visit its own patient id, and the folder is right
        first = min(group, key=lambda scan: scan.name)
        who = names[0 if len(ids) > 1 else -1] if names else first.participant
        if not names and is_shared:
            who = f"{who}-{str(first.own.patient)[:6]}"
        for scan in group:
            scan.participant = who


def label_visit_folders(scans: Sequence[Dossier]) -> None:
    """One person's `baseline/p7.nii` and `year2/p7.nii` get their folders' names as sessions."""
    for scan, folders in zip(scans, _differing_folders(scans), strict=True):
        scan.session = scan.session or next(filter(_is_visit, folders), "")


def site_finder(sites: dict[str, str]) -> Callable[[Dossier], str | None]:
    """Finds a scan's nearest folder that is named for a site: `site-2`, or one of the tables'.

    `sites` has those by their `site_key`. Only the folders above the person's own count.
    """

    @cache
    def named(folder: str) -> str | None:
        return sites.get(site_key(folder)) or (folder if SITE_FOLDER.fullmatch(folder) else None)

    return lambda scan: next(filter(None, map(named, reversed(_above(scan)))), None)


def site_key(name: str) -> str:
    """`Site_01` and `1` have one key."""
    return re.sub(r"^(site|cent(re|er))?0*(?=.)", "", re.sub(r"[\W_]", "", name_key(name)))


def places_of(scans: Sequence[Dossier], labels: Collection[str]) -> list[str]:
    """For scans with one id, the folders in which each lies apart from the others.

    Folders that are named for a visit, such as `labels`, or for a kind of scan, do not count.
    """
    return [
        "/".join(
            name
            for name in folders
            if not (_is_visit(name) or cases.could_be_anyones(name) or label_key(name) in labels)
        )
        for folders in _differing_folders(scans)
    ]


def _differing_folders(scans: Sequence[Dossier]) -> list[list[str]]:
    """Each scan's folders above its person's own, less those that all have."""
    above = [*map(_above, scans)]
    shared = set.intersection(*map(set, above))
    return [[name for name in folders if name not in shared] for folders in above]


def _above(scan: Dossier) -> Sequence[str]:
    folders = scan.path.parts[1:-1]
    return folders[: folders.index(scan.participant)] if scan.participant in folders else folders


def _is_visit(folder: str) -> bool:
    return bool(
        cases.VISIT_NAME.fullmatch(folder)
        or VISIT_FOLDER.fullmatch(folder)
        or cases.BIDS_SESSION.fullmatch(folder)
    )


def _is_under_own_folder(scan: Dossier) -> bool:
    return scan.participant in scan.path.parts[:-1]


def may_be_one_person(said: Sequence[Acquisition]) -> bool:
    """Two people with one id, as an anonymiser may give them, soon differ in sex or in age."""
    born = [a.date.toordinal() / DAYS_A_YEAR - a.age_years for a in said if a.date and a.age_years]
    is_one_sex = len({one.sex for one in said} - {None}) < 2
    return is_one_sex and max(born, default=0) - min(born, default=0) <= BIRTH_SLACK_YEARS
