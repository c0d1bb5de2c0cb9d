"""Make one account of a study's scans from all that describes them.

Where sources differ, the first of these wins: the user's table, the BIDS sessions files, scans
files and `participants.tsv`, the scan's sidecars, its DICOM header, and its path.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hipposeg.core.acquisition import Acquisition, institution_code
from hipposeg.core.wording import some_of
from hipposeg.io import cases
from hipposeg.io.cases import name_key
from hipposeg.io.files import absolute
from hipposeg.metadata.bids import Folders, subject_folder
from hipposeg.metadata.dossier import Dossier, grouped
from hipposeg.metadata.history import acquisitions_of, without_unlikely_ages
from hipposeg.metadata.identity import identify, restore_short_ids
from hipposeg.metadata.labels import label_key
from hipposeg.metadata.matching import Found, Index, id_key
from hipposeg.metadata.people import People
from hipposeg.metadata.places import find_sites, tell_namesakes_apart

UNCLEAR_OWNER = (
    "The row of {} with this id may be of someone in another folder, so it is not joined. Give the "
    "table a column `site` with the folders' names, or `scan` with the paths."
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
    account, users = Account(), given or People("", [], [])
    restore_short_ids(scans, {id_key(line.participant) for line in users.lines})
    index = Index(users, scans)
    tables = [*(table for some in bids.values() for table in some), users]
    sites = dict.fromkeys(line.says.site or "" for table in tables for line in table.lines)
    sites.pop("", None)
    find_sites(scans, sites)
    found = identify(scans, index, seeks_visits)
    find_sites(scans, sites)  # again, as a folder that has proved to be a person's is no site
    account.notes += _join_bids(scans, bids)
    unclear = tell_namesakes_apart(scans, found)
    if given:
        for scan in unclear:
            scan.doubts.append(UNCLEAR_OWNER.format(given.source))
        account.notes += _join(index, found, unclear)
    people = grouped(scans, lambda scan: name_key(scan.person))
    known: dict[Dossier, Acquisition] = {}
    for person in people:
        known |= dict(zip(person, acquisitions_of(person), strict=True))
    known = without_unlikely_ages(known)
    # A sidecar names the institution of which a DICOM header leaves only a code.
    named = {institution_code(name): name for name in {scan.own.site for scan in scans} if name}
    for scan in scans:
        site = _site(scan, bool(sites))
        site = site and named.get(site, site)
        own = known[scan]
        account.acquisitions[scan.name] = own if site == own.site else replace(own, site=site)
        lines = (match.line for match in reversed(scan.matches))
        account.cells[scan.name] = {c: v for line in lines for c, v in line.cells.items() if v}
    account.columns = list(dict.fromkeys(column for table in tables for column in table.columns))
    account.notes += [*_of_people(people, seeks_visits), *doubts_in_brief(account.acquisitions)]
    return account


def _join_bids(scans: Sequence[Dossier], bids: Mapping[Path, Sequence[People]]) -> list[str]:
    """A data set's tables are about its own scans alone."""
    notes, by_root = [], defaultdict(list)
    for scan in scans if bids else ():
        by_root[(subject := subject_folder(scan.path)) and subject.parent].append(scan)
    for root, tables in bids.items():
        for table in tables:
            index = Index(table, by_root[root])
            said = _join(index, {scan: index.find(scan) for scan in by_root[root]})
            prefix = f"{root.name}/" if len(bids) > 1 else ""
            notes += [prefix + note for note in said if table.columns]
    return notes


def _join(
    index: Index, found: Mapping[Dossier, Found], unclear: Collection[Dossier] = ()
) -> list[str]:
    """Give each scan its row. Returns messages about the ids that match nothing, or twice."""
    table, absent, twice = index.table, list[str](), list[str]()
    sessions, used = defaultdict(set), set()
    for scan in found:
        sessions[scan.person].add(scan.session)
    for scan, rows in found.items():
        used |= {line.participant for line in (index.find(scan) if scan in unclear else rows).lines}
        matches = index.choose(scan, rows, len(sessions[scan.person]))
        if len(matches) == 1:
            scan.matches[:0] = matches
            label = matches[0].line.says.session if matches[0].is_of_visit else ""
            if label and (not scan.session or (rows.pinned and not _is_named(scan.session, label))):
                scan.session = label
        elif scan not in unclear:
            name = f"{scan.person} {scan.session}" if rows.lines and scan.session else scan.person
            (twice if matches else absent).append(name)
        if len(matches) == 1 or scan.session:
            scan.relatives[:0] = [x for x in rows.lines if x.says.session or not table.has_sessions]
    unused = [line.participant for line in table.lines if line.participant not in used]
    faults = {
        "has no row for {}": absent,
        "has several rows for {}, so none is joined": twice,
        "lists {}, with no scan in this cohort": [who or "a row without an id" for who in unused],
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


def _of_people(people: Sequence[list[Dossier]], seeks_visits: bool) -> Iterator[str]:
    if namesakes := sorted(scans[0].person for scans in people if scans[0].place):
        yield f"These share an id, but count as different people: {some_of(namesakes)}."
    adrift = [
        scan.name
        for scans in (people if seeks_visits else ())
        for scan in scans
        if len(scans) > 1 and not scan.session and not all(one.own.date for one in scans)
    ]
    if adrift:
        yield (
            f"Nothing says which visit these are from, so no change is measured with them: "
            f"{some_of(adrift)}. Give --participants their scan, participant_id and date."
        )


def doubts_in_brief(acquisitions: Mapping[str, Acquisition]) -> Iterator[str]:
    """A line for each kind of doubt, in the words of its first case."""
    kinds: dict[str, tuple[str, list[str]]] = {}
    for name, known in acquisitions.items():
        for doubt in (*known.doubts, *known.time_doubts):
            kinds.setdefault(re.sub(r"['\"].*['\"]|[\d.,/-]+", "", doubt), (doubt, []))[1].append(
                name
            )
    for doubt, (first, *rest) in kinds.values():
        yield f"{first}: {doubt}" + (f" Likewise {some_of(rest, 2)}." if rest else "")
