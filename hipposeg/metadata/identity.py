"""Whose each scan is, where one person's scans have several ids in their paths."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from hipposeg.core.acquisition import Acquisition
from hipposeg.io import cases
from hipposeg.io.cases import name_key
from hipposeg.io.recognise import is_image, stem
from hipposeg.metadata.dossier import Dossier, grouped
from hipposeg.metadata.matching import Found, Index, id_key
from hipposeg.metadata.timeline import ages_fit_dates

SHORT_VISIT = re.compile(r"(m|v|mr)\d+", re.IGNORECASE)  # ctrl_m01 may be the first male control
# Ids that a path alone takes for a visit or a kind of scan: M01, TP02, or the initials PD
LOOKALIKE_ID = re.compile(r"[a-z]{2}|(m|v|mr|tp|fu)\d\d?|\d\d?[my]", re.IGNORECASE)
SHORT_ID = re.compile(r"[a-z]{1,3}\d{0,3}|\d{1,3}[a-z]", re.IGNORECASE)
MOST_VISITS = 12  # a folder with more such names, and no digit in its own, is not one person's
NUMBERED_SERIES = re.compile(r"(se|series|mr)[\W_]*\d+", re.IGNORECASE)


def identify(scans: Sequence[Dossier], index: Index, seeks_visits: bool) -> dict[Dossier, Found]:
    """Settle each scan's participant, and find their rows in the user's table.

    With `seeks_visits`, names and DICOM headers count as evidence where the table gives none.
    """
    found = {scan: index.find(scan) for scan in scans}
    unsettled: dict[Dossier, str] = {}
    for scan, rows in found.items():
        if rows.participant:
            rest = "" if rows.pinned else scan.participant.replace(rows.participant, "")
            visit = rows.session or cases.visit_in(rest)
            scan.participant, scan.session = rows.participant, scan.session or visit
        elif seeks_visits and len(rows.lines) < 2 and not rows.is_by_path:
            unsettled |= (
                {} if cases.is_person_stated(scan.participant) else {scan: scan.participant}
            )
    _join_by_name([*unsettled])
    _join_by_folder([scan for scan in unsettled if not (found[scan].lines or scan.own.patient)])
    _join_by_header([scan for scan in unsettled if not found[scan].lines], scans)
    for scan, earlier_id in unsettled.items():
        if scan.participant != earlier_id:  # a row under that id is about this visit alone
            rows = found[scan]
            found[scan] = rows._replace(pinned=rows.lines) if rows.lines else index.find(scan)
    return found


def restore_short_ids(scans: Sequence[Dossier], listed: Collection[str]) -> None:
    """`data/M01.nii` is M01's scan, and not a visit of someone called data, if the study shows it.

    It does so by listing M01 among its ids, or by a `data/F01.nii`, or by the sheer number.
    """
    in_folder: dict[tuple[str, ...], dict[Dossier, str]] = defaultdict(dict)
    with_others = set()
    for scan in scans:
        names = (*scan.path.parts[:-1], cases.CONTRAST_TAIL.sub("", cases.case_name(scan.path)))
        if scan.participant in names:
            depth = len(names) - names[::-1].index(scan.participant)
            if SHORT_ID.fullmatch(scan.participant):
                with_others.add(names[: depth - 1])
            if depth < len(names) and LOOKALIKE_ID.fullmatch(names[depth]):
                in_folder[names[:depth]][scan] = names[depth]
    for folder, ids in in_folder.items():
        is_many = folder in with_others or len({*ids.values()}) > MOST_VISITS
        is_shared = is_many and not re.search(r"\d", folder[-1])
        is_listed = any(id_key(who) in listed for who in ids.values())
        if (is_shared or is_listed) and id_key(folder[-1]) not in listed:
            for scan, who in ids.items():
                below = Path(*scan.path.parts[len(folder) + 1 :])
                scan.participant, scan.session = who, cases.visit_in(str(below))


def may_be_one_person(said: Sequence[Acquisition]) -> bool:
    """Two people with one id, as an anonymiser may give them, soon differ in sex or in age."""
    return len({one.sex for one in said} - {None}) < 2 and ages_fit_dates(said)


def _join_by_name(scans: Sequence[Dossier]) -> None:
    """`p7_baseline` and `p7_visit2` are one person's visits."""
    for group in grouped(scans, lambda scan: name_key(_without_visit(scan.participant))):
        if len({scan.participant for scan in group}) > 1:
            who = _without_visit(group[0].participant)
            for scan in group:
                scan.session = scan.session or cases.visit_in(scan.participant)
                scan.participant = who


def _without_visit(name: str) -> str:
    rest = cases.without_visit(name)
    is_doubtful = SHORT_VISIT.fullmatch(cases.visit_in(name)) and not re.search(r"\d", rest)
    return name if is_doubtful or cases.says_only_kind(rest) else cases.ROLE.sub("", rest)


def _join_by_folder(scans: Sequence[Dossier]) -> None:
    """In `p7/20200301/T1.nii` and `p7/20220301/T1_MPRAGE_4/`, the person is p7."""

    def owner(scan: Dossier) -> Path | None:
        is_series = not is_image(scan.path) and _is_series_name(scan.participant)
        is_date = scan.participant.isdecimal() and cases.VISIT_NAME.fullmatch(scan.participant)
        if not (is_series or is_date):
            return None
        return next((folder for folder in scan.path.parents if _may_be_id(folder.name)), None)

    for group in grouped(scans, owner):
        if not (folder := owner(group[0])) or not may_be_one_person([scan.own for scan in group]):
            continue
        visits = [cases.visit_in(str(scan.path.relative_to(folder))) for scan in group]
        if all(visits) and len(set(visits)) > 1:
            for scan, visit in zip(group, visits, strict=True):
                scan.participant, scan.session = folder.name, scan.session or visit


def _join_by_header(scans: Sequence[Dossier], everyone: Sequence[Dossier]) -> None:
    """A site's scans with one DICOM patient id are one person's, who is named after their folder.

    Scans with one id in their paths stay together, since some studies give each visit its own
    patient id, unless that "id" is a series' name or a folder of several patients' files.
    """
    named = (scan for scan in scans if scan.own.patient)
    by_patient = grouped(named, lambda scan: (scan.own.patient, scan.site))
    if not (groups := [group for group in by_patient if _is_one_patient(group)]):
        return
    within = Counter(folder for scan in everyone for folder in (scan.path, *scan.path.parents))
    users = Counter(name_key(scan.participant) for scan in everyone)
    first_words = Counter(map(_first_word, everyone))
    patients_in = Counter(path for group in groups for path in {scan.path for scan in group})
    for group in groups:
        ids = Counter(name_key(scan.participant) for scan in group)
        is_shared = any(users[who] > count for who, count in ids.items())
        is_crowded = any(patients_in[scan.path] > 1 for scan in group)
        who = next(iter(ids))  # a series' name that begins with an id, as p7_mprage does, will do
        is_no_id = _is_series_name(who) and (is_shared or _is_series_name(who.partition("_")[0]))
        if len(ids) == 1 and not is_crowded and not is_no_id:
            continue
        home = Path(os.path.commonpath([scan.path for scan in group]))
        own = [stem(folder) for folder in (home, *home.parents) if within[folder] == len(group)]
        if len(ids) > 1 and len(starts := {_first_word(scan) for scan in group}) == 1:
            own[:0] = [word for word in starts if first_words[word] == len(group)]
        first = min(group, key=lambda scan: scan.name)
        made_up = f"{first.participant}-{str(first.own.patient)[:6]}"
        who = next(filter(_may_be_id, own), made_up if is_shared else first.participant)
        for scan in group:
            scan.participant = who


def _first_word(scan: Dossier) -> str:
    """p7, of `p7_a.zip` and `p7_b.zip`."""
    return scan.participant.partition("_")[0]


def _is_one_patient(scans: list[Dossier]) -> bool:
    """A patient id that everyone was given shows itself in several people scanned at one time."""
    for together in grouped(scans, lambda scan: (scan.own.date, scan.own.time)):
        ids = {scan.participant for scan in together}
        if len(ids) > 1 and not all(map(_is_series_name, ids)):
            return False
    return may_be_one_person([scan.own for scan in scans])


def _is_series_name(name: str) -> bool:
    return cases.mentions_kind(name) or bool(NUMBERED_SERIES.fullmatch(name))


def _may_be_id(name: str) -> bool:
    is_visit = cases.VISIT_NAME.fullmatch(name)
    return not (is_visit or cases.could_be_anyones(name) or _is_series_name(name))
