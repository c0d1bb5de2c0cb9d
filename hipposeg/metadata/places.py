"""What a scan's folders say of its site, and whether scans with one id are one person's."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from hipposeg.io import cases
from hipposeg.io.cases import name_key
from hipposeg.metadata.dossier import Dossier, grouped
from hipposeg.metadata.identity import may_be_one_person
from hipposeg.metadata.labels import NUMBER, label_key
from hipposeg.metadata.matching import Found

SITE_FOLDER = re.compile(
    r"(site|cent(re|er))([_ -](?!packages)[^\W_]+|\d+|[a-rt-z])", re.IGNORECASE
)
# Beside a folder with the same ids, these stand for a visit too.
VISIT_FOLDER = re.compile(r"(19|20)\d\d|pre|post|before|after|first|second|third", re.IGNORECASE)


def find_sites(scans: Sequence[Dossier], listed: Collection[str]) -> None:
    """Give each scan the site that a folder above it names: `site-2`, or one that is `listed`."""
    sites = {_site_key(site): site for site in listed}

    @cache
    def named(folder: str) -> str | None:
        return sites.get(_site_key(folder)) or (folder if SITE_FOLDER.fullmatch(folder) else None)

    for scan in scans:
        scan.site = next(filter(None, map(named, reversed(_above(scan)))), None)


def tell_namesakes_apart(scans: Sequence[Dossier], found: dict[Dossier, Found]) -> set[Dossier]:
    """Give a place to people who share an id, and leave each only their own rows in `found`.

    Returns the scans that lose their rows because those could be a namesake's.
    """
    listed = {line.says.site for rows in found.values() for line in rows.lines}
    unclear, with_folders = set(), listed & {scan.site for scan in scans} - {None}
    for group in grouped(scans, lambda scan: name_key(scan.participant)):
        places = None
        if len(group) > 1:
            _name_visits(group)
            places = _places(group, found)
        for n, scan in enumerate(group):
            rows = found[scan]
            is_comparable = bool(with_folders - {scan.site})
            if not (places or _has_others_rows(scan, rows, is_comparable)):
                continue
            scan.place = (places[n] or ".") if places else ""
            found[scan] = _own_rows(scan, rows)
            is_elsewhere = scan.site and all(line.says.site for line in rows.lines)
            if rows.lines and not found[scan].lines and not (places and is_elsewhere):
                unclear.add(scan)
    return unclear


def _name_visits(group: Sequence[Dossier]) -> None:
    """`p7/2019/T1.nii` and `p7/2021/T1.nii` are two visits, and so are `p7/1/` and `p7/2/`."""
    if any(
        scan.session or scan.own.date or scan.participant not in scan.path.parts for scan in group
    ):
        return
    below = [scan.path.parts[len(_above(scan)) + 2 :] for scan in group]
    visits = [parts[0] if len(parts) > 1 else "" for parts in below]
    is_repeated = len({parts[1:] for parts in below}) < len(below)  # or else 2 may be a series
    if len({*visits}) > 1 and all(
        VISIT_FOLDER.fullmatch(visit) or (is_repeated and NUMBER.fullmatch(visit))
        for visit in visits
    ):
        for scan, visit in zip(group, visits, strict=True):
            scan.session = visit


def _has_others_rows(scan: Dossier, rows: Found, is_comparable: bool) -> bool:
    """Whether the table has the scan's id for someone at another site than its folder names.

    The two names are comparable if another of the table's sites has a folder of its name.
    """
    said = [line.says for line in rows.lines]
    sites = [one.site for one in said if one.site]
    if not scan.site or rows.is_by_path or not sites or len(sites) < len(said):
        return False
    if _site_key(scan.site) in map(_site_key, sites):
        return _overlap(sites, [label_key(one.session) or one.date for one in said])
    # A folder `site1` may well be the table's Leeds, but it is not its site2.
    return is_comparable or all(map(SITE_FOLDER.fullmatch, [scan.site, *sites]))


def _own_rows(scan: Dossier, rows: Found) -> Found:
    """Of the rows for an id that several people have: those with the scan's path or its site."""
    if rows.is_by_path:
        site = rows.pinned[0].says.site
        lines = [line for line in rows.lines if site and line.says.site == site] or rows.pinned
    else:
        key = scan.site and _site_key(scan.site)
        lines = [line for line in rows.lines if line.says.site and _site_key(line.says.site) == key]
    return rows._replace(lines=lines, pinned=[line for line in rows.pinned if line in lines])


def _places(group: list[Dossier], found: Mapping[Dossier, Found]) -> list[str] | None:
    """Where each of the scans with one id lies, if they may be different people's."""
    if cases.ADNI_SUBJECT.fullmatch(group[0].participant):  # no two people have one of these
        return None
    if all(found[scan].is_by_path for scan in group):
        rows = [found[scan].pinned[0].says for scan in group]
        places = [row.site or scan.site or "" for row, scan in zip(rows, group, strict=True)]
        are_two = _overlap(places, [label_key(row.session) or row.date for row in rows])
        return places if are_two or (len({*places}) > 1 and not may_be_one_person(rows)) else None
    if len({scan.path.parent for scan in group}) == 1:
        return None
    said = [line.says for scan in group for line in found[scan].lines]
    places = _folders_apart(group, {label_key(one.session) for one in said})
    if len({scan.site for scan in group}) > 1:
        places = [scan.site or place for scan, place in zip(group, places, strict=True)]
        if not said or not all(one.session or one.date for one in said):
            return places  # only a table of visits can say that a person moved between sites
    elif len({*places}) > 1 and not _are_alike(group):
        return places
    else:
        homes: dict[object, str] = {}  # one DICOM patient has one place
        places = [
            homes.setdefault(s.own.patient or s, p) for s, p in zip(group, places, strict=True)
        ]
    return places if _overlap(places, [label_key(scan.session) for scan in group]) else None


def _are_alike(scans: Sequence[Dossier]) -> bool:
    """Whether their own files, and their data sets' lists of people, could all be of one person."""
    rows = (match for scan in scans for match in scan.matches if not match.table.has_sessions)
    listed = {(row.line.says.age_years, row.line.says.sex) for row in rows} - {(None, None)}
    return len(listed) < 2 and may_be_one_person([scan.own for scan in scans])


def _overlap(places: Sequence[str], visits: Sequence[object]) -> bool:
    """Whether any one visit is in two places."""
    return len(set(zip(places, visits, strict=True))) > len(set(visits))


def _folders_apart(scans: Sequence[Dossier], labels: Collection[str]) -> list[str]:
    """For scans with one id, the folders that each has and not all have.

    One that is named for a kind of scan does not count. Nor does one that is named for a visit,
    as `labels` are: it becomes the scan's session, as in `baseline/p7.nii` and `year2/p7.nii`.
    """
    shared, places = set.intersection(*({*_above(scan)} for scan in scans)), []
    for scan in scans:
        folders = [name for name in _above(scan) if name not in shared]
        visits = [name for name in folders if _is_visit(name) or label_key(name) in labels]
        scan.session = scan.session or next(iter(visits), "")
        rest = (name for name in folders if not (name in visits or cases.could_be_anyones(name)))
        places.append("/".join(rest))
    return places


def _above(scan: Dossier) -> Sequence[str]:
    """A scan's folders, down to its person's own."""
    folders = scan.path.parts[1:-1]
    return folders[: folders.index(scan.participant)] if scan.participant in folders else folders


def _is_visit(folder: str) -> bool:
    kinds = cases.VISIT_NAME, cases.BIDS_SESSION, VISIT_FOLDER
    return any(kind.fullmatch(folder) for kind in kinds)


def _site_key(name: str) -> str:
    """`Site_01` and `1` have one key."""
    return re.sub(r"^(site|cent(re|er))?0*(?=.)", "", re.sub(r"[\W_]", "", name_key(name)))
