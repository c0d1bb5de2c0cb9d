"""What describes a cohort's scans, remembered so that every command builds the same table.

Tables and sidecars are read from their own files each time, so corrections to them count. A copy
stands in while a file is out of reach.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hipposeg.cohort.scoring import Offer
from hipposeg.core.acquisition import Acquisition
from hipposeg.core.measurement import Row
from hipposeg.io.files import absolute, read_json, write_json
from hipposeg.metadata.account import Account, account_of
from hipposeg.metadata.bids import Folders, subject_folder
from hipposeg.metadata.dossier import Dossier
from hipposeg.metadata.people import People, read_people
from hipposeg.store import migrations
from hipposeg.store.entries import OUT_OF_REACH, Entry
from hipposeg.store.layout import CHANGE_RECORDS
from hipposeg.store.records import Records

FORMAT_VERSION = 2
NOTHING: Row = {"format_version": FORMAT_VERSION, "participants": None, "bids": [], "sidecars": {}}
COPY_IS_USED = "{} is out of reach, so its last copy is joined."

_last_account: tuple[object, Account] | None = None  # with its sources


@dataclass
class Study:
    stored: Row  # what the folder remembered when this call began
    participants: Path | None = None  # the user's own table, absolute
    people: People | None = None  # its rows
    offer: Offer | None = None  # the norms that this call was given
    notes: list[str] = field(default_factory=list)
    is_given: bool = False  # whether this call named `participants`
    _read: Row = field(default_factory=dict)  # the BIDS tables and sidecars of the last account

    def account(self, records: Records, entries: Sequence[Entry]) -> Account:
        """Who was scanned, when and on what, according to the files as they are now."""
        folders, notes = Folders(), [*self.notes]
        scans, sidecars, subjects = [], {}, defaultdict(set)
        for entry in entries:
            record, path = entry.record, entry.source.path
            if OUT_OF_REACH in entry.notes and record.mask in self.stored["sidecars"]:
                own = Acquisition.from_json(self.stored["sidecars"][record.mask])
            else:
                own = folders.sidecar(path)
            if said := own.as_json():
                sidecars[record.mask] = said
            if record.header:
                own = Acquisition.merged([own, record.header]) if said else record.header
            who, session = entry.row["participant_id"], entry.row["session"] or ""
            scans.append((entry.name, path, who, session, own))
            if subject := subject_folder(path):
                subjects[subject.parent].add(subject.name)
        copies = {records.follow(c["path"], c["home"]): c["tables"] for c in self.stored["bids"]}
        bids = {}
        for root, names in subjects.items():
            if os.access(root, os.R_OK) or root not in copies:
                bids[root] = folders.tables(root, names)
            else:
                bids[root] = [*map(People.from_json, copies[root])]
                notes += [COPY_IS_USED.format(root)] * any(table.lines for table in bids[root])
        self._read = {"bids": bids, "sidecars": sidecars}
        seeks_visits = (records.output / CHANGE_RECORDS).is_dir()
        account = _account_of(scans, self.people, bids, seeks_visits)
        return replace(account, notes=[*notes, *folders.faults, *account.notes])

    def remember(self, records: Records) -> None:
        """Keep a copy of what the last account read. The caller holds the folder's lock."""

        def copy(path: Path, tables: Sequence[People]) -> Row:
            place = {"path": str(path), "home": str(records.home)}
            return place | {"tables": [table.as_json() for table in tables]}

        own = self.participants and self.people and copy(self.participants, [self.people])
        content = NOTHING | {
            "participants": own,
            "bids": [copy(root, tables) for root, tables in self._read["bids"].items()],
            "sidecars": self._read["sidecars"],
        }
        if content != self.stored:
            if not self.is_given:  # another call may have named a table since this one began
                named = _stored(records)["participants"]
                content |= {"participants": named} if named != self.stored["participants"] else {}
            write_json(_file(records), content)


def open_study(
    records: Records, participants: Path | None = None, offer: Offer | None = None
) -> Study:
    """What the folder remembers, with `participants` in place of its table, if they are given."""
    study = Study(_stored(records), offer=offer, is_given=bool(participants))
    earlier = study.stored["participants"]
    if path := participants or (earlier and records.follow(earlier["path"], earlier["home"])):
        study.participants = absolute(path)
        if participants or os.access(path, os.R_OK):
            study.people = read_people(path)
        else:
            study.people = People.from_json(earlier["tables"][0])
            study.notes.append(COPY_IS_USED.format(path))
    return study


def _account_of(
    scans: Sequence[tuple[str, Path, str, str, Acquisition]],
    given: People | None,
    bids: Mapping[Path, Sequence[People]],
    seeks_visits: bool,
) -> Account:
    """The last one serves until a source changes, which no decision or edit does."""
    global _last_account
    sources, last = (scans, given, bids, seeks_visits), _last_account
    if not last or last[0] != sources:
        dossiers = [Dossier(*scan) for scan in scans]
        last = _last_account = sources, account_of(dossiers, given, bids, seeks_visits)
    return last[1]


def _file(records: Records) -> Path:
    return records.folder / "study" / "participants.json"


def _stored(records: Records) -> Row:
    if not _file(records).exists():
        return NOTHING
    return read_json(_file(records), FORMAT_VERSION, {1: migrations.study_1})
