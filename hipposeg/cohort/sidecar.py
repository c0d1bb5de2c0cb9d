"""The JSON file beside each mask. It also tells whether the mask is still as hipposeg drew it."""

import json
import logging
import os
from pathlib import Path

from hipposeg.cohort.columns import COLUMNS, MESSAGE
from hipposeg.cohort.job import OPTION_DEFAULTS, Row
from hipposeg.io.files import write_json
from hipposeg.io.formats import stem

FORMAT, FORMAT_VERSION = "hipposeg-mask", 1
LEFT_OUT = ("scan", "mask", "include")  # these change while the mask does not
log = logging.getLogger(__name__)


def sidecar_of(mask: Path) -> Path:
    return mask.with_name(f"{stem(mask)}.json")


def describe(row: Row, fingerprint: Row | None, drawn_digest: str | None) -> Row:
    """A sidecar's content: the row's cells, the options, and the mask file's digest as drawn."""
    options = {
        name: (fingerprint or {}).get(name, value) for name, value in OPTION_DEFAULTS.items()
    }
    cells = {column: row.get(column) for column in (*COLUMNS, *MESSAGE) if column not in LEFT_OUT}
    return cells | {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "labels": {"17": "left hippocampus", "53": "right hippocampus"},
        "options": options,
        "drawn_digest": drawn_digest,
    }


def read_sidecar(mask: Path) -> Row | None:
    """None if there is none, or if the file of that name is not ours."""
    try:
        content: Row = json.loads(sidecar_of(mask).read_bytes())
        return content if content["format"] == FORMAT else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def write_sidecar(mask: Path, content: Row) -> None:
    """Someone else's file of that name, such as the scan's own sidecar, is left as it is."""
    path, earlier = sidecar_of(mask), read_sidecar(mask)
    if earlier is None and os.path.lexists(path):
        log.info("%s is not hipposeg's, so %s gets no sidecar", path, mask.name)
    elif earlier != content:
        write_json(path, content)


def remove_sidecar(mask: Path) -> None:
    if read_sidecar(mask):
        sidecar_of(mask).unlink()


def is_as_drawn(mask: Path, file_digest: str) -> bool:
    """Whether the sidecar vouches that nobody has changed this file."""
    return (read_sidecar(mask) or {}).get("drawn_digest") == file_digest
