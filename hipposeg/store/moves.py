"""Move scans' files to other masks' names, so that a kill at any point loses none of them.

Two masks may swap names. So all are first copied to a hidden folder, then a list of the moves is
written there, and only then does any file change. Whoever finds that list finishes the work.
"""

import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hipposeg.io.files import digest, read_json, write_atomic, write_json
from hipposeg.store.layout import extra_name
from hipposeg.store.masks import MaskWriter
from hipposeg.store.owned import write_output
from hipposeg.store.records import COMPANIONS, Record, Records
from hipposeg.store.sidecar import write_sidecar

FORMAT_VERSION = 1
FOLDER, LIST = "moving", "moves.json"


def move_masks(records: Records, moves: Collection[tuple[Record, Record]]) -> None:
    """Each pair is a stored record and what it becomes. The caller holds the folder's lock."""
    finish_moves(records)
    if not moves or any(records.on_disk(old.mask) != old for old, _ in moves):
        return  # another call has been here since they were planned
    copies = Records(records.folder / FOLDER)
    for old, new in moves:
        for file, copy in zip(_files(records, old), _files(copies, new), strict=True):
            if file.exists():
                write_atomic(copy, file.read_bytes())
        copies.save(new)
    names = {new.mask: old.mask for old, new in moves}
    write_json(copies.output / LIST, {"format_version": FORMAT_VERSION, "old_names": names})
    finish_moves(records)


def has_unfinished_moves(records: Records) -> bool:
    return (records.folder / FOLDER / LIST).exists()


def finish_moves(records: Records) -> None:
    """Carry out the moves that are listed, if any are. The caller holds the folder's lock."""
    copies = Records(records.folder / FOLDER)
    if has_unfinished_moves(records):
        old_names = read_json(copies.output / LIST, FORMAT_VERSION)["old_names"]
        moved = copies.refresh().by_mask.values()
        copied: dict[str, list[str]] = defaultdict(list)  # the digests that are safe, by mask
        for record in moved:
            digests = [digest([copy]) for copy in _files(copies, record) if copy.exists()]
            copied[record.mask] += digests
            copied[old_names[record.mask]] += digests
        writer = MaskWriter(records, copied)
        for record in filter(None, map(records.on_disk, copied)):
            writer.remove(record, copied[record.mask])
            for file in _files(records, record):
                _remove_empty_folders(file, records.output)
        for record in moved:
            records.save(record)  # first, so that a second try knows the files that follow
            for copy, file in zip(_files(copies, record), _files(records, record), strict=True):
                if copy.exists():
                    write_output(file, copy.read_bytes(), stamp=False)
            if (mask := records.output / record.mask).exists():
                write_sidecar(mask, record)
        (copies.output / LIST).unlink()
    shutil.rmtree(copies.output, ignore_errors=True)


def _files(records: Records, record: Record) -> list[Path]:
    """The files that a scan may have, other than its record and its sidecar."""
    images = [record.mask, *(extra_name(record.mask, kind) for kind in sorted(record.extras))]
    companions = [records.file(record.mask, suffix) for suffix in COMPANIONS]
    return [*(records.output / name for name in images), *companions]


def _remove_empty_folders(file: Path, output: Path) -> None:
    with suppress(OSError):
        for folder in file.relative_to(output).parents[:-1]:
            (output / folder).rmdir()
