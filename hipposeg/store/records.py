"""What a cohort's folder remembers of each scan: a JSON file and its companions in `.hipposeg/`."""

import hashlib
import os
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from hipposeg import __version__
from hipposeg.core.acquisition import Acquisition
from hipposeg.core.errors import DamagedError, HipposegError
from hipposeg.core.measurement import Measurement, Row
from hipposeg.io.cohort_folder import RECORDS, is_cohort
from hipposeg.io.files import absolute, exclusive, read_json, write_json
from hipposeg.io.source import Source
from hipposeg.pipeline.options import Options
from hipposeg.store import findings, migrations

FORMAT_VERSION = 3
# The files beside a record
COMPANIONS = PICTURE, DRAWN_VOXELS, EDIT_PICTURE, EARLIER_PICTURE = (
    ".svg",
    ".npz",
    ".edit.svg",
    ".jpg",
)
RECORD_NAME = re.compile(r"[0-9a-f]{20}\.json")


@dataclass(frozen=True)
class Edit:
    """What was found in a mask's file after it changed. It holds for the file with `digest`."""

    digest: str
    measurement: Measurement
    reasons: list[str] = field(default_factory=list)  # what the checks of the edit found
    is_impossible: bool = False  # then it has no volumes, and nobody can include it
    changed_sides: list[str] = field(default_factory=list)  # none, if it was only saved again
    is_final: bool = False  # whether every check could be made, so that it may be remembered
    sides: dict[str, str] = field(default_factory=dict)  # see `edits.side_digests`

    @property
    def is_real(self) -> bool:
        return bool(self.changed_sides or self.is_impossible)


@dataclass(frozen=True)
class Record:
    """One scan's result, and all that it depends on."""

    measurement: Measurement  # of the mask as hipposeg drew it
    options: Options  # `model` is the absolute path of a user's own weights, or else None
    model: str  # the digest of the weights
    model_name: str | None = None
    content: str | None = None  # the scan's digest; None without a verdict, so a rerun tries again
    drawn_by: str | None = __version__
    checked_by: str | None = __version__
    # Whether a close view of the hippocampi shows no face; None if even its picture may show one.
    is_located: bool | None = False
    grid: Row | None = None  # see `edits.grid_of`
    header: Acquisition | None = None  # what the scan's header says; None until it has been read
    # The files, by their digests as hipposeg wrote them
    mask: str = ""  # a path within the cohort's folder; the scan owns it even if it has no mask
    mask_digest: str | None = None
    sides: dict[str, str] = field(default_factory=dict)  # see `edits.side_digests`
    extras: dict[str, str] = field(default_factory=dict)  # by their kind
    edit: Edit | None = None
    # The scan's place
    source: str = ""  # its absolute path
    home: str | None = None  # the absolute path of the cohort's folder when that was true, if known
    series: str | None = None  # singles out a DICOM series, where the path holds several
    name: str = ""  # as the user gave it
    former_names: list[str] = field(default_factory=list)
    ids: Row = field(default_factory=dict)  # the cells that its path gives
    added: float = 0.0  # when it joined the cohort, in seconds since 1970
    scan_changed: bool = False  # whether it was replaced after its mask was edited

    @property
    def real_edit(self) -> Edit | None:
        return self.edit if self.edit and self.edit.is_real else None

    @property
    def has_other_checks(self) -> bool:
        """Whether its verdict comes from another version of hipposeg."""
        return self.checked_by not in (None, __version__)

    def cells(self) -> Row:
        """The table's cells that follow from the record, with any edit."""
        edit = self.real_edit
        return (edit.measurement if edit else self.measurement).cells() | {
            **self.ids,
            "model": self.model,
            "model_name": self.model_name,
            "hipposeg_version": self.drawn_by,
            "edited": bool(edit),
        }


class Records:
    """A folder's records. Each file is read once, and again only if another call changes it."""

    def __init__(self, output: Path) -> None:
        self.output, self.folder, self.home = output, output / RECORDS, absolute(output)
        self.by_mask: dict[str, Record] = {}
        self.damaged: list[Path] = []
        self._read: dict[str, tuple[tuple[int, ...], Record]] = {}
        self._scans: dict[tuple[str, str | None], Path] = {}

    def locked(self) -> AbstractContextManager[None]:
        """Hold this to write, since several calls may work in one folder."""
        return exclusive(self.folder / "lock", wait=True)

    def refresh(self) -> Self:
        """Bring `by_mask` and `damaged` up to date with the disk."""
        names = sorted(os.listdir(self.folder)) if self.folder.is_dir() else []  # noqa: PTH208
        self.damaged = []
        found = (self._load(name) for name in names if RECORD_NAME.fullmatch(name))
        self.by_mask = {record.mask: record for record in found if record}
        return self

    def on_disk(self, mask: str) -> Record | None:
        """The record as it is now, whichever call wrote it."""
        return self._load(self.file(mask, ".json").name)

    def save(self, record: Record) -> None:
        path = self.file(record.mask, ".json")
        write_json(path, {"format_version": FORMAT_VERSION} | _as_json(record))
        self._read[path.name] = version_of(path), record
        self.by_mask[record.mask] = record

    def remove(self, record: Record) -> None:
        for suffix in (".json", *COMPANIONS):
            self.file(record.mask, suffix).unlink(missing_ok=True)
        self.by_mask.pop(record.mask, None)

    def file(self, mask: str, suffix: str) -> Path:
        """A scan's record (.json), or one of its COMPANIONS."""
        return self.folder / (hashlib.sha256(os.fsencode(mask)).hexdigest()[:20] + suffix)

    def source_of(self, record: Record) -> Source:
        """A record's scan as it was read, though the study may have been moved or copied since."""
        key = record.source, record.home
        if key not in self._scans:
            self._scans[key] = self.follow(*key)
        return record.options.source(self._scans[key])

    def is_left_behind(self, record: Record) -> bool:
        """Whether the scans' folder was copied with this one, and the copy lacks this scan."""
        if record.home in (None, str(self.home)):
            return False
        scan = Path(record.source)
        folders = [up for up in scan.parents if not Path(str(record.home)).is_relative_to(up)]
        has_copy = any(self.follow(str(folder), record.home) != folder for folder in folders)
        return has_copy and self.source_of(record).path == scan

    def follow(self, path: str, home: str | None) -> Path:
        """Where a file is now that was at `path` when this folder was at `home`."""
        if home and home != str(self.home) and Path(path).anchor == Path(home).anchor:
            moved = absolute(self.home / os.path.relpath(path, home))
            if os.path.lexists(moved):
                return moved
        return Path(path)

    def _load(self, name: str) -> Record | None:
        path = self.folder / name
        try:
            version = version_of(path)
            if name not in self._read or self._read[name][0] != version:
                self._read[name] = version, _parse(path, self.home)
        except FileNotFoundError:
            return None
        except (DamagedError, ValueError, LookupError, TypeError):
            self.damaged.append(path)
            return None
        return self._read[name][1]


def require_cohort(output: Path) -> None:
    if not is_cohort(output):
        raise HipposegError("holds no cohort. Give the output folder of predict or bids.", output)


def open_records(output: Path, earlier: Records | None = None) -> Records:
    """`earlier` records of this folder are brought up to date, which saves reading them all."""
    require_cohort(output)
    return (earlier or Records(output)).refresh()


def version_of(path: Path) -> tuple[int, ...]:
    """What changes whenever a file is written, and is quicker to get than its digest."""
    found = path.stat()
    return found.st_ino, found.st_mtime_ns, found.st_size


def _as_json(record: Record) -> Row:
    edit = record.edit
    return vars(record) | {
        "measurement": findings.stored(record.measurement),
        "header": record.header and record.header.as_json(),
        "options": record.options.settings() | {"model": record.options.model},
        "edit": edit and vars(edit) | {"measurement": findings.stored(edit.measurement)},
    }


def _parse(path: Path, home: Path) -> Record:
    steps = {1: partial(migrations.record_1, home=home), 2: migrations.record_2}
    fields = read_json(path, FORMAT_VERSION, steps)  # type: ignore[arg-type]
    del fields["format_version"]
    for part in filter(None, (fields, fields["edit"])):
        part["measurement"] = findings.restored(part["measurement"])
    fields["edit"] = fields["edit"] and Edit(**fields["edit"])
    if fields.get("header") is not None:
        fields["header"] = Acquisition.from_json(fields["header"])
    fields["options"] = Options(**fields["options"])
    record = Record(**fields)
    if (mask := Path(record.mask)).is_absolute() or ".." in mask.parts:
        raise ValueError
    return record
