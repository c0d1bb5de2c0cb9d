"""The JSON file beside each mask. It also tells whether the mask is still as hipposeg drew it."""

import json
import logging
import os
from pathlib import Path

from hipposeg.core.errors import DamagedError
from hipposeg.core.measurement import Row
from hipposeg.core.structures import LABELS
from hipposeg.io.files import digest, digest_of, json_text, read_json
from hipposeg.io.recognise import stem
from hipposeg.store.columns import ACQUISITION, COLUMNS, INCLUDES, MESSAGE
from hipposeg.store.owned import remove_output, write_output
from hipposeg.store.records import Record

FORMAT, FORMAT_VERSION = "hipposeg-mask", 1
# These change while the mask does not.
LEFT_OUT = (*ACQUISITION, "scan", "mask", *INCLUDES, "review_note", "checks_message")
DRAWN, SEAL = "digest_as_drawn", "digest_of_sidecar"
log = logging.getLogger(__name__)


def sidecar_of(mask: Path) -> Path:
    return mask.with_name(f"{stem(mask)}.json")


def describe(record: Record) -> Row:
    """A mask's cells in the table, its labels, and the options that it was drawn with."""
    cells = record.cells()
    return {name: cells.get(name) for name in (*COLUMNS, *MESSAGE) if name not in LEFT_OUT} | {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "labels": {str(label): f"{side} hippocampus" for side, label in LABELS.items()},
        "options": record.options.settings(),
    }


def write_sidecar(mask: Path, record: Record, earlier: Record | None = None) -> bool:
    """Returns False where someone else's file has that name, such as the scan's own sidecar.

    `earlier` is the record that the present sidecar was written from, if it is known.
    """
    path, stored = sidecar_of(mask), read_sidecar(mask)
    if stored is None and os.path.lexists(path):
        log.info("%s is not hipposeg's, so %s gets no sidecar", path, mask.name)
        return False
    # By suffix, since m.nii and m.nii.gz have one sidecar between them.
    drawn = (stored or {}).get(DRAWN, {}) | {mask.suffix: record.mask_digest}
    content = describe(record) | {DRAWN: drawn}
    if not (stored and content.items() <= stored.items()):  # else a user's additions stay
        text = json_text(content | {SEAL: _seal(content)})
        write_output(path, text, _vouched(path, stored, [record, earlier]), stamp=False)
    return True


def remove_sidecar(mask: Path, earlier: Record | None) -> None:
    if stored := read_sidecar(mask):
        remove_output(sidecar_of(mask), _vouched(sidecar_of(mask), stored, [earlier]))


def drawn_digest(mask: Path) -> str | None:
    """The digest that the mask's file had when hipposeg wrote it, if its sidecar says."""
    found: str | None = (read_sidecar(mask) or {}).get(DRAWN, {}).get(mask.suffix)
    return found


def read_sidecar(mask: Path) -> Row | None:
    """None if there is none, or if the file of that name is not ours. A newer one is refused."""
    try:
        return read_json(sidecar_of(mask), FORMAT_VERSION, kind=FORMAT)
    except DamagedError:
        return None


def _vouched(path: Path, stored: Row | None, records: list[Record | None]) -> list[str]:
    """The file's digest if nobody has changed it: its seal holds, or a record says all it does."""
    said = {name: value for name, value in _unsealed(stored or {}).items() if name != DRAWN}
    if stored and (
        stored.get(SEAL) == _seal(_unsealed(stored))
        or any(record and said.items() <= describe(record).items() for record in records)
    ):
        return [digest([path])]
    return []


def _unsealed(content: Row) -> Row:
    return {name: value for name, value in content.items() if name != SEAL}


def _seal(content: Row) -> str:
    return digest_of(json.dumps(content, sort_keys=True).encode())
