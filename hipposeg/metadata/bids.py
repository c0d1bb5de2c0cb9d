"""What a BIDS data set says of its scans: in its tables, and in sidecars at any level."""

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from hipposeg.core.acquisition import Acquisition, pseudonym, scanner_name
from hipposeg.core.errors import HipposegError
from hipposeg.io.recognise import stem
from hipposeg.io.tables import number, read_table
from hipposeg.metadata import cells
from hipposeg.metadata.people import (
    ID,
    ID_HEADINGS,
    SESSION,
    SESSION_HEADINGS,
    Line,
    People,
    people_in,
    read_dictionary,
)

KEYS: dict[str, tuple[dict[str, list[str]], dict[str, list[str]]]] = {  # as for `read_table`
    "participants": ({ID: ID_HEADINGS}, {}),
    "sessions": ({SESSION: SESSION_HEADINGS}, {ID: ID_HEADINGS}),
    "scans": ({"filename": []}, {}),
}
SIDECAR_KEYS = (  # BIDS's own, and those that dcm2niix adds when it does not anonymise
    *("Manufacturer", "ManufacturersModelName", "ManufacturerModelName", "MagneticFieldStrength"),
    *("DeviceSerialNumber", "InstitutionName", "AcquisitionDateTime", "AcquisitionDate"),
    *("ContrastBolusIngredient", "ContrastBolusAgent", "ContrastBolusVolume"),
    *("PatientAge", "PatientSex", "PatientID"),
)
AGENT_ENTITY = re.compile(r"_ce-([^_]+)_", re.IGNORECASE)
NO_AGENT_LABEL = re.compile(r"(no|non|pre|un|without|wo|native|plain).*", re.IGNORECASE)
UNCLEAR_UNIT = "participants.json gives ages in {}s, but {} has no unit for them. Give it Units."
DAMAGED = "/damaged"  # a key that stands for a JSON file which cannot be read
FILES_REMEMBERED = 1 << 16  # the review page has the table made again and again


@lru_cache(maxsize=FILES_REMEMBERED)
def subject_folder(scan: Path) -> Path | None:
    """The `sub-*` folder that a scan lies in, or that stands for a subject who has no scan."""
    parts = scan.parts
    for depth in range(len(parts) - 1, max(len(parts) - 5, 0), -1):
        name = parts[depth]
        if name.startswith("sub-") and "." not in name and "_ses-" not in name:
            below = parts[depth + 1 : -1]
            if all(folder == "anat" or folder.startswith("ses-") for folder in below):
                return Path(*parts[: depth + 1])
    return None


class Folders:
    """Reads data sets as they are now. It lists each folder once, so it is for one use.

    Nobody asked for these files by name, so a faulty one stops nothing: it gets a message instead.
    """

    def __init__(self) -> None:
        self.faults: dict[str, None] = {}
        self._names = cache(_listing)
        self._json = cache(self._read_json)

    def tables(self, root: Path, subjects: Collection[str]) -> list[People]:
        """`participants.tsv`, the sessions files and the scans files, for these subjects."""
        top, folders = str(root), [f"{root}/{subject}" for subject in sorted(subjects)]
        people = self._table([top], "participants")
        sessions = [self._table([top], "sessions")]
        sessions += [self._table([top, folder], "sessions") for folder in folders]
        scans = [line for folder in folders for line in self._scans(top, folder)]
        found = [people and replace(people, lines=[*map(_with_cap_named, people.lines)])]
        found.append(People("the scans files", [], scans, has_sessions=True))
        if files := list(filter(None, sessions)):
            columns = dict.fromkeys(column for file in files for column in file.columns)
            lines = [_with_cap_named(line) for file in files for line in file.lines]
            found.append(People("the sessions files", list(columns), lines, has_sessions=True))
        return list(filter(None, found))

    def sidecar(self, scan: Path) -> Acquisition:
        """From the JSON file beside a scan, and in BIDS from those that it inherits."""
        folders, name = [str(scan.parent)], stem(scan)
        if subject := subject_folder(scan):
            for _ in range(len(scan.parts) - len(subject.parts)):
                folders.insert(0, os.path.dirname(folders[0]))  # noqa: PTH120 - Path is slow
        fields = self._inherited(folders, name, inherits=bool(subject))
        said = _sidecar_says(*(str(fields.get(key) or "") for key in SIDECAR_KEYS))
        if said.contrast_agent is None and (label := AGENT_ENTITY.search(name)):
            return replace(said, contrast_agent=not NO_AGENT_LABEL.fullmatch(label[1]))
        return said

    def _inherited(self, folders: list[str], name: str, inherits: bool = True) -> dict[str, Any]:
        """A JSON file applies if it has the suffix of `name`, and no entity that `name` lacks."""
        *entities, suffix = name.casefold().split("_")
        merged: dict[str, Any] = {}
        for folder in folders:
            sidecars = self._names(folder)[1]
            if inherits:
                found = [
                    file for own, file in sidecars.get(suffix, {}).items() if own <= {*entities}
                ]
            else:
                found = [*filter(None, [sidecars.get(suffix, {}).get(frozenset(entities))])]
            for file in sorted(found, key=len):
                merged |= self._json(f"{folder}/{file}")
        return merged

    def _read_json(self, path: str) -> dict[str, Any]:
        try:
            return read_dictionary([Path(path)])
        except HipposegError as error:
            self.faults[str(error)] = None
            return {DAMAGED: True}

    def _table(self, folders: list[str], kind: str) -> People | None:
        """The table of this kind in the last of `folders`, which begin at the root."""
        entities = [folder.rpartition("/")[2] for folder in folders[1:]]
        name = "_".join([*entities, kind])
        if not (file := self._names(folders[-1])[0].get(f"{name}.tsv".casefold())):
            return None
        dictionary = self._inherited(folders, name)
        try:
            people = _read(
                f"{folders[-1]}/{file}", kind, entities[0] if entities else "", dictionary
            )
        except HipposegError as error:
            self.faults[f"{error} Its columns are not joined."] = None
            fault = f"{file} cannot be read, and may hold the dates."
            unread = [Line(who, {}, Acquisition(), faults={"date": fault}) for who in entities[:1]]
            return People(file, [], unread if kind == "sessions" else [])
        usual = _age_unit(self._inherited(folders[:1], "participants"))
        if DAMAGED in dictionary:
            return _without_ages(people, f"The age's unit is unknown, as {file}'s JSON is damaged.")
        if usual not in (None, "year") and not _age_unit(dictionary):
            return _without_ages(people, UNCLEAR_UNIT.format(usual, f"the {kind} file"))
        return people

    def _scans(self, top: str, subject: str) -> Iterator[Line]:
        """A line for each session, with its earliest time, and one for each anatomical scan."""
        who, names = subject.rpartition("/")[2], self._names(subject)[0].values()
        for label in [
            "",
            *sorted(name for name in names if name.startswith("ses-") and "." not in name),
        ]:
            table = self._table([top, subject, *[f"{subject}/{label}"] * bool(label)], "scans")
            lines = table.lines if table else []
            dated = [line.says for line in lines if line.says.date]
            first = min(dated, key=lambda says: (says.date, str(says.time)), default=Acquisition())
            if label or dated:
                yield Line(who, {}, Acquisition(date=first.date, time=first.time, session=label))
            for line in lines:
                if "anat" in line.scan:
                    says, scan = replace(line.says, session=label), f"{who}/{label}/{line.scan}"
                    yield Line(who, {}, says, scan, line.faults)


def tables_about(scan: Path) -> list[Path]:
    """Where the tables and sidecars that describe a scan may be."""
    subject = subject_folder(scan.absolute())
    above = [up for up in scan.absolute().parents if subject and up.is_relative_to(subject.parent)]
    found = [file for up in above for kind in KEYS for file in up.glob(f"*{kind}.*")]
    return [*found, scan.parent / f"{stem(scan)}.json"]


def _listing(folder: str) -> tuple[dict[str, str], dict[str, dict[frozenset[str], str]]]:
    """A folder's names by their lower case; and its JSON files, by suffix and then by entities."""
    names: dict[str, str] = {}
    sidecars: dict[str, dict[frozenset[str], str]] = {}
    with suppress(OSError):
        names = {name.casefold(): name for name in os.listdir(folder)}  # noqa: PTH208
    for key, name in names.items():
        if key.endswith(".json"):
            *entities, suffix = key.removesuffix(".json").split("_")
            sidecars.setdefault(suffix, {})[frozenset(entities)] = name
    return names, sidecars


def _read(path: str, kind: str, participant: str, dictionary: dict[str, Any]) -> People:
    content = None  # if it cannot be read, `read_table` says why
    with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123 - Path is slow
        content = file.read()
    return _parsed(path, content, kind, participant, json.dumps(dictionary))


@lru_cache(maxsize=FILES_REMEMBERED)
def _parsed(path: str, _content: bytes | None, kind: str, who: str, dictionary: str) -> People:
    """A table that is not in a subject's folder must say whose each row is."""
    required, optional = KEYS[kind]
    table = read_table(Path(path), required if who else required | optional)
    return people_in(table, json.loads(dictionary), who)


def _age_unit(dictionary: dict[str, Any]) -> str | None:
    age = dictionary.get("age")
    return cells.unit_named(str(age.get("Units"))) if isinstance(age, dict) else None


def _without_ages(people: People, why: str) -> People:
    lines = [
        replace(
            x, says=replace(x.says, age_years=None, age_basis=None), faults=x.faults | {"age": why}
        )
        if x.says.age_years
        else x
        for x in people.lines
    ]
    return replace(people, lines=lines)


def _with_cap_named(line: Line) -> Line:
    if line.says.age_years != 89:
        return line
    return replace(line, faults=line.faults | {"age": "BIDS caps ages at 89, so this may be more."})


@lru_cache(maxsize=FILES_REMEMBERED)
def _sidecar_says(*values: str) -> Acquisition:
    """From the text of each of SIDECAR_KEYS."""
    fields = {k: v for k, v in zip(SIDECAR_KEYS, values, strict=True) if v not in ("", "n/a")}

    def text(*keys: str) -> str:
        return next((fields[key] for key in keys if key in fields), "")

    facts: dict[str, Any] = {}
    with suppress(HipposegError):
        facts["date"], facts["time"] = cells.moment_in(
            text("AcquisitionDateTime", "AcquisitionDate")
        )
    with suppress(HipposegError):
        facts["age_years"], is_whole = cells.age_in(text("PatientAge"), "year")
        facts["age_basis"] = "whole" if is_whole else "exact"
    agents = [
        cells.agent_in(text(key)) for key in ("ContrastBolusIngredient", "ContrastBolusAgent")
    ]
    agents += [True] * bool(number(text("ContrastBolusVolume")))
    institution = text("InstitutionName")
    return Acquisition(
        sex=cells.sex_in(text("PatientSex")),
        contrast_agent=max((agent for agent in agents if agent is not None), default=None),
        scanner=scanner_name(
            text("Manufacturer"), text("ManufacturersModelName", "ManufacturerModelName")
        ),
        tesla=cells.tesla_in(text("MagneticFieldStrength")),
        site=" ".join(institution.replace("_", " ").split()) if pseudonym(institution) else None,
        device=pseudonym(text("DeviceSerialNumber")),
        patient=pseudonym(text("PatientID")),
        **facts,
    )
