"""The JSON file beside each mask. It also tells whether the mask is still as hipposeg drew it."""

import json
import logging
import os
from pathlib import Path

from hipposeg.cohort.columns import COLUMNS, MESSAGE
from hipposeg.cohort.job import OPTION_DEFAULTS, Row
from hipposeg.io.files import write_json
from hipposeg.io.recognise import stem

FORMAT, FORMAT_VERSION = "hipposeg-mask", 1
LEFT_OUT = ("scan", "mask", "include")  # these change while the mask does not
log = logging.getLogger(__name__)


def sidecar_of(mask: Path) -> Path:
    return mask.with_name(f"{stem(mask)}.json")


def describe(row: Row, fingerprint: Row | None) -> Row:
    """A mask's cells in the table, its labels, and the options that it was drawn with."""
    cells = {column: row.get(column) for column in (*COLUMNS, *MESSAGE) if column not in LEFT_OUT}
    used = OPTION_DEFAULTS | (fingerprint or {})
    return cells | {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "labels": {"17": "left hippocampus", "53": "right hippocampus"},
        "options": {name: used[name] for name in OPTION_DEFAULTS},
    }


def write_sidecar(mask: Path, description: Row, digest_as_drawn: str | None) -> None:
    """Someone else's file of that name, such as the scan's own sidecar, is left as it is."""
    path, earlier = sidecar_of(mask), _read(mask)
    # By suffix, since m.nii and m.nii.gz have one sidecar between them.
    drawn = (earlier or {}).get("digest_as_drawn", {}) | {mask.suffix: digest_as_drawn}
    if earlier is None and os.path.lexists(path):
        log.info("%s is not hipposeg's, so %s gets no sidecar", path, mask.name)
    elif earlier != (content := description | {"digest_as_drawn": drawn}):
        write_json(path, content)


def remove_sidecar(mask: Path) -> None:
    if _read(mask):
        sidecar_of(mask).unlink()


def drawn_digest(mask: Path) -> str | None:
    """The digest that the mask's file had when hipposeg wrote it, if its sidecar says."""
    found: str | None = (_read(mask) or {}).get("digest_as_drawn", {}).get(mask.suffix)
    return found


def _read(mask: Path) -> Row | None:
    """None if there is no sidecar, or if the file of that name is not ours."""
    try:
        content: Row = json.loads(sidecar_of(mask).read_bytes())
        return content if content["format"] == FORMAT else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
