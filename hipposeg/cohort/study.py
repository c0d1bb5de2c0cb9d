"""The participants that a cohort remembers, so that every command builds the same table.

A table is read from its own file each time, so corrections to it count. A copy stands in while that
file is out of reach.
"""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hipposeg.cohort.participants import People, read_bids_people, read_people
from hipposeg.cohort.scoring import Offer
from hipposeg.io.files import absolute, read_json, write_json
from hipposeg.store.records import Records

FORMAT_VERSION = 1
SOURCES = ("bids", "participants")  # a BIDS root, then the file of --participants, which wins


@dataclass
class Study:
    people: list[People] = field(default_factory=list)
    offer: Offer | None = None  # the norms that this call was given
    notes: list[str] = field(default_factory=list)
    sources: dict[str, Any] = field(default_factory=dict)  # each one's path, and a copy of it

    def remember(self, records: Records) -> None:
        """The caller holds the folder's lock."""
        if self.sources != _remembered(records):
            content = {"format_version": FORMAT_VERSION, "sources": self.sources}
            write_json(_folder(records) / "participants.json", content)


def open_study(
    records: Records,
    participants: Path | None = None,
    bids: Path | None = None,
    offer: Offer | None = None,
) -> Study:
    """What the folder remembers, with anything that is given in its place."""
    study, remembered = Study(offer=offer), _remembered(records)
    for kind, given in zip(SOURCES, (bids, participants), strict=True):
        earlier = remembered.get(kind)
        path = given or (earlier and records.follow(earlier["path"], earlier["home"]))
        if not path:
            continue
        if given or os.access(path, os.R_OK) or not earlier:
            tables, faults = read_bids_people(path) if kind == "bids" else ([read_people(path)], [])
            study.notes += faults
        else:
            tables = [People(**copy) for copy in earlier["tables"]]
            study.notes += [f"{path} is out of reach, so its last copy is joined."] * bool(tables)
        study.people += tables
        place = {"path": str(absolute(path)), "home": str(records.home)}
        study.sources[kind] = place | {"tables": list(map(asdict, tables))}
    return study


def _folder(records: Records) -> Path:
    return records.folder / "study"


def _remembered(records: Records) -> dict[str, Any]:
    path = _folder(records) / "participants.json"
    return read_json(path, FORMAT_VERSION)["sources"] if path.exists() else {}
