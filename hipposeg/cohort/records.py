"""What a cohort's folder remembers of each scan: one JSON file and one picture in `.hipposeg/`."""

import hashlib
import json
import os
import re
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from hipposeg.cohort.job import OPTION_DEFAULTS, Row, scan_digest
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import absolute, exclusive, write_json

FORMAT_VERSION = 2
FOLDER = ".hipposeg"
RECORD_NAME = re.compile(r"[0-9a-f]{20}\.json")


@dataclass(frozen=True)
class Edit:
    """What was found in a mask's file after it changed. It holds for the file with `digest`."""

    digest: str
    columns: dict[str, float] = field(default_factory=dict)  # the volumes and the asymmetry
    changed_sides: list[str] = field(default_factory=list)  # none, if it was only saved again
    problem: str | None = None  # why it could not be measured
    doubt: str | None = None  # why its volumes need a look
    is_final: bool = False  # whether every check could be made, so that it may be remembered

    @property
    def is_real(self) -> bool:
        return bool(self.changed_sides or self.problem)


@dataclass(frozen=True)
class Record:
    """The fields from `home` on came with format 2."""

    mask: str  # a path within the cohort's folder; the scan owns it even if it has no mask
    mask_digest: str | None  # of the file as hipposeg wrote it
    fingerprint: Row | None  # see `job.fingerprint`
    row: Row  # the cells for the mask as hipposeg drew it
    source: str  # the scan's absolute path
    name: str  # the scan as the user gave it
    home: str | None = None  # the absolute path of the cohort's folder, when `source` was true
    series: str | None = None  # see `Job.series`
    former_names: list[str] = field(default_factory=list)
    added: float = 0.0  # when the scan joined the cohort, in seconds since 1970
    model_file: str | None = None  # the absolute path of a user's own weights
    grid: Row | None = None  # see `edits.grid_of`
    sides: dict[str, str] = field(default_factory=dict)  # a digest of each side's voxels
    extras: dict[str, str] = field(default_factory=dict)  # the digests of parts and probabilities
    scan_changed: bool = False  # whether the scan was replaced after its mask was edited
    edit: Edit | None = None

    def option(self, name: str) -> Any:  # noqa: ANN401
        """The value of one of `job.OPTION_DEFAULTS` when the scan was segmented."""
        return (self.fingerprint or {}).get(name, OPTION_DEFAULTS[name])

    @property
    def content(self) -> str | None:
        """The digest of the scan that was segmented."""
        return self.fingerprint["scan"] if self.fingerprint else None


class Records:
    """A folder's records. Each file is read once, and again only if another call changes it."""

    def __init__(self, output: Path) -> None:
        self.output, self.folder, self.home = output, output / FOLDER, absolute(output)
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
        return self._load(file_stem(mask) + ".json")

    def save(self, record: Record) -> None:
        path = self.folder / (file_stem(record.mask) + ".json")
        write_json(path, {"format_version": FORMAT_VERSION} | asdict(record))
        self._read[path.name] = _stamp(path), record
        self.by_mask[record.mask] = record

    def remove(self, record: Record) -> None:
        for suffix in (".json", ".jpg"):
            (self.folder / (file_stem(record.mask) + suffix)).unlink(missing_ok=True)
        self.by_mask.pop(record.mask, None)

    def picture(self, mask: str) -> Path:
        return self.folder / (file_stem(mask) + ".jpg")

    def scan_of(self, record: Record) -> Path:
        """Where a record's scan is now, though the study may have been moved or copied."""
        key = record.source, record.home
        if key not in self._scans:
            self._scans[key] = (
                self.follow(record.source, record.home) if record.home else self._search(record)
            )
        return self._scans[key]

    def follow(self, path: str, home: str) -> Path:
        """Where a file is now that was at `path` when this folder was at `home`."""
        if home != str(self.home) and Path(path).anchor == Path(home).anchor:
            moved = absolute(self.home / os.path.relpath(path, home))
            if os.path.lexists(moved):
                return moved
        return Path(path)

    def _search(self, record: Record) -> Path:
        """A record of format 1 does not say where its folder was, so try each shared parent."""
        source = Path(record.source)
        is_there = os.path.lexists(source)
        for old_root in reversed(source.parents):
            for new_root in self.home.parents:
                moved = new_root / source.relative_to(old_root)
                if moved == source or not os.path.lexists(moved):
                    continue
                old_home = old_root / self.home.relative_to(new_root)
                was_copied = os.path.isdir(old_home / FOLDER)  # noqa: PTH112
                if (was_copied or not is_there) and (
                    record.content in (None, scan_digest(moved, record.option("series")))
                ):
                    return moved
        return source

    def _load(self, name: str) -> Record | None:
        path = self.folder / name
        try:
            stamp = _stamp(path)
            if name not in self._read or self._read[name][0] != stamp:
                self._read[name] = stamp, _parse(path)
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError, AttributeError):
            self.damaged.append(path)
            return None
        return self._read[name][1]


def file_stem(mask: str) -> str:
    return hashlib.sha256(os.fsencode(mask)).hexdigest()[:20]


def _stamp(path: Path) -> tuple[int, ...]:
    found = path.stat()
    return found.st_ino, found.st_mtime_ns, found.st_size


def _parse(path: Path) -> Record:
    fields = json.loads(path.read_bytes())
    if fields.pop("format_version") > FORMAT_VERSION:
        raise HipposegError("comes from a newer hipposeg. Upgrade to open it.", path)
    record = Record(**fields | {"edit": fields.get("edit") and Edit(**fields["edit"])})
    if (mask := Path(record.mask)).is_absolute() or ".." in mask.parts:
        raise ValueError
    return record
