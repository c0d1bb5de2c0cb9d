"""Make one account of a study's scans from all that describes them.

Where sources differ, the first of these wins: the user's table, the BIDS sessions files, scans
files and `participants.tsv`, the scan's sidecars, its DICOM header, and its path.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hipposeg.core.acquisition import Acquisition
from hipposeg.core.wording import some_of
from hipposeg.io import cases
from hipposeg.io.cases import name_key
from hipposeg.io.files import absolute
from hipposeg.metadata import identity
from hipposeg.metadata.bids import Folders, subject_folder
from hipposeg.metadata.dossier import Dossier
from hipposeg.metadata.history import acquisitions_of
from hipposeg.metadata.identity import grouped, site_key
from hipposeg.metadata.matching import Found, Index
from hipposeg.metadata.people import People
from hipposeg.metadata.timeline import label_key

UNCLEAR_OWNER = (
    "Scans in other folders have this id too, and {} does not say whose its row is. Give it a "
    "column `site` with the folders' names, or `scan` with the paths."
)


@dataclass
class Account:
    acquisitions: dict[str, Acquisition] = field(default_factory=dict)  # by the scan's name
    cells: dict[str, dict[str, str]] = field(default_factory=dict)  # from the tables, likewise
    columns: list[str] = field(default_factory=list)  # of those cells
    notes: list[str] = field(default_factory=list)  # for the user


def acquisition_of(path: Path, header: Acquisition) -> Acquisition:
    """The account of one scan by itself: from its `header`, its sidecars and any BIDS tables."""
    path, folders = absolute(path), Folders()
    own = Acquisition.merged([folders.sidecar(path), header])
    scan = Dossier(str(path), path, cases.participant_id(path), cases.session(path), own)
    subject = subject_folder(path)
    bids = {subject.parent: folders.tables(subject.parent, [subject.name])} if subject else {}
    found = account_of([scan], None, bids).acquisitions[scan.name]
    return replace(found, doubts=(*found.doubts, *folders.faults))


def account_of(
    scans: Sequence[Dossier],
    given: People | None,
    bids: Mapping[Path, Sequence[People]],
    seeks_visits: bool = False,
) -> Account:
    """`bids` has each data set's tables, by its root, and `given` is the user's own.

    With `seeks_visits`, names and DICOM headers also count as evidence that scans are one person's.
    """
    account, notes = Account(), list[str]()
    index = Index(given or People("", [], []), scans)
    found = _identify(scans, index, seeks_visits)
    tables = [*(table for some in bids.values() for table in some), index.table]
    sites = {site_key(s): s for t in tables for line in t.lines if (s := line.says.site)}
    withheld = _tell_namesakes_apart(scans, found, sites, notes)
    by_root = defaultdict(list)
    for scan in scans if bids else ():
        by_root[(subject := subject_folder(scan.path)) and subject.parent].append(scan)
    for root, some in bids.items():
        for table in some:
            local = Index(table, by_root[root])
            said = _join(local, {scan: local.find(scan) for scan in by_root[root]})
            prefix = f"{root.name}/" if len(bids) > 1 else ""
            account.notes += [prefix + note for note in said if table.columns]
    if given:
        for scan in withheld:
            scan.doubts.append(UNCLEAR_OWNER.format(given.source))
        account.notes += _join(index, found, withheld)
    for person in grouped(scans, lambda scan: name_key(scan.person)):
        for scan, known in zip(person, acquisitions_of(person), strict=True):
            final = replace(known, site=_site(scan, bool(sites)), person=person[0].person)
            account.acquisitions[scan.name] = final
    account.columns = list(dict.fromkeys(column for table in tables for column in table.columns))
    for scan in scans:
        lines = (match.line for match in reversed(scan.matches))
        account.cells[scan.name] = {c: v for line in lines for c, v in line.cells.items() if v}
    account.notes += [*notes, *_summary(account.acquisitions)]
    return account


def _identify(scans: Sequence[Dossier], index: Index, seeks_visits: bool) -> dict[Dossier, Found]:
    """Settle each scan's participant, and find their rows in the user's table."""
    found = {scan: index.find(scan) for scan in scans}
    unsettled = []
    for scan, rows in found.items():
        if rows.participant:
            scan.session = scan.session or cases.visit_in(
                scan.participant.replace(rows.participant, "")
            ) * (not rows.pinned)
            scan.participant = rows.participant
        elif seeks_visits and not cases.is_person_stated(scan.participant):
            is_listed = (rows.lines and (rows.pinned[:1] or rows.lines)[0].scan) or len(
                rows.lines
            ) > 1
            unsettled += [scan] * (not is_listed)
    before = {scan: scan.participant for scan in unsettled}
    identity.join_by_name(unsettled)
    identity.join_by_header([scan for scan in unsettled if not found[scan].lines], scans)
    for scan, who in before.items():
        if scan.participant != who:  # a row under its earlier name is about this visit alone
            rows = found[scan]
            found[scan] = rows._replace(pinned=rows.lines) if rows.lines else index.find(scan)
    return found


def _tell_namesakes_apart(
    scans: Sequence[Dossier], found: dict[Dossier, Found], sites: dict[str, str], notes: list[str]
) -> set[Dossier]:
    """Give a place to people who share an id, and return the scans whose rows cannot be told."""
    withheld, shared = set(), []
    site_in = identity.site_finder(sites)
    for scan in scans:
        scan.site = site_in(scan)
    for group in grouped(scans, lambda scan: name_key(scan.participant)):
        if len(group) < 2 or not (places := _places(group, found)):
            continue
        shared.append(f"{group[0].participant} ({some_of(sorted({p or '.' for p in places}), 3)})")
        for scan, place in zip(group, places, strict=True):
            scan.place, rows = place, found[scan]
            here = [
                x
                for x in rows.pinned or rows.lines
                if x.says.site and scan.site and site_key(x.says.site) == site_key(scan.site)
            ]
            if here or (rows.pinned and rows.pinned[0].scan):
                own = [x for x in rows.lines if x.says.site == (here or rows.pinned)[0].says.site]
                found[scan] = rows._replace(lines=own, pinned=[x for x in rows.pinned if x in own])
                continue
            found[scan] = Found([], [])
            is_elsewhere = scan.site and all(line.says.site for line in rows.lines)
            withheld |= set() if is_elsewhere or not rows.lines else {scan}
    if shared:
        notes.append(
            f"One id is in several folders, and is taken for several people: {some_of(shared)}."
        )
    return withheld


def _places(group: list[Dossier], found: Mapping[Dossier, Found]) -> list[str] | None:
    """Where each of the scans with one id lies, if they may be different people's."""
    lines = [line for scan in group for line in found[scan].lines]
    if cases.ADNI_SUBJECT.fullmatch(group[0].participant):  # no two people have one of these
        return None
    if all(found[scan].pinned and found[scan].pinned[0].scan for scan in group):
        rows = [found[scan].pinned[0].says for scan in group]
        places = [row.site or scan.site or "" for row, scan in zip(rows, group, strict=True)]
        are_two = _overlap(places, [label_key(row.session) or row.date for row in rows])
        are_two |= len(set(places)) > 1 and not identity.may_be_one_person(rows)
        return places if are_two else None
    if len({scan.path.parent for scan in group}) == 1:
        return None
    identity.label_visit_folders(group)
    labels = {label_key(line.says.session) for line in lines}
    places = identity.places_of(group, labels)
    if len({scan.site for scan in group}) > 1:
        places = [scan.site or place for scan, place in zip(group, places, strict=True)]
        if any(line.says.site and not line.says.session for line in lines):
            return places
    elif group[0].own.patient and len({scan.own.patient for scan in group}) == 1:
        return None
    return places if _overlap(places, [label_key(scan.session) for scan in group]) else None


def _overlap(places: Sequence[str], visits: Sequence[object]) -> bool:
    """Whether any one visit is in two places."""
    return len(set(zip(places, visits, strict=True))) > len(set(visits))


def _join(
    index: Index, found: Mapping[Dossier, Found], withheld: set[Dossier] | None = None
) -> list[str]:
    """Give each scan its row. Returns messages about the ids that match nothing, or twice."""
    table, absent, twice = index.table, list[str](), list[str]()
    visits = defaultdict(set)
    for scan in found:
        visits[scan.person].add(scan.session)
    used = {scan.participant for scan in withheld or ()}
    for scan, rows in found.items():
        used |= {line.participant for line in rows.lines}
        matches = index.choose(scan, rows, len(visits[scan.person]))
        if len(matches) == 1:
            (match,) = matches
            scan.matches.insert(0, match)
            label = match.line.says.session if match.is_of_visit else ""
            if label and (not scan.session or (rows.pinned and not _is_named(scan.session, label))):
                scan.session = label
        elif scan not in (withheld or ()):
            name = f"{scan.person} {scan.session}" if rows.lines and scan.session else scan.person
            (twice if matches else absent).append(name)
        if len(matches) == 1 or scan.session:
            scan.relatives[:0] = [x for x in rows.lines if x.says.session or not table.has_sessions]
    unused = [
        x.participant or "a row without an id" for x in table.lines if x.participant not in used
    ]
    faults = {
        "has no row for {}": absent,
        "has several rows for {}, so none is joined": twice,
        "lists {}, with no scan in this cohort": unused,
    }
    return [
        f"{table.source}: {fault.format(some_of(list(dict.fromkeys(ids))))}."
        for fault, ids in faults.items()
        if ids
    ]


def _is_named(session: str, label: str) -> bool:
    """Whether a path's session stands against a table's label, as those of BIDS and ADNI do."""
    is_standard = cases.BIDS_SESSION.fullmatch(session) or cases.DATE.fullmatch(session)
    return bool(is_standard) or label_key(session) == label_key(label)


def _site(scan: Dossier, tables_have_sites: bool) -> str | None:
    """Where a table names sites, a header's names for them would pass for further sites."""
    listed = next(filter(None, (match.line.says.site for match in scan.matches)), None)
    if listed or scan.site or tables_have_sites:
        return listed or scan.site
    who = cases.person(scan.participant)
    return who[:3] if cases.ADNI_SUBJECT.fullmatch(who) else scan.own.site


def _summary(acquisitions: Mapping[str, Acquisition]) -> list[str]:
    """A line for each kind of doubt, in the words of its first case."""
    kinds: dict[str, tuple[str, list[str]]] = {}
    for name, known in acquisitions.items():
        for doubt in (*known.doubts, *known.time_doubts):
            kinds.setdefault(re.sub(r"'.*'|[\d.,/-]+", "", doubt), (doubt, []))[1].append(name)
    return [
        f"{names[0]}: {doubt}"
        + (f" The like holds for {some_of(names[1:], 2)}." if names[1:] else "")
        for doubt, names in kinds.values()
    ]
