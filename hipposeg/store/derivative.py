"""The files that make a cohort's folder a BIDS derivative."""

import json
from pathlib import Path

from hipposeg import __version__
from hipposeg.core.errors import HipposegError
from hipposeg.core.structures import HIPPOCAMPUS
from hipposeg.io.files import write_atomic, write_json
from hipposeg.io.tables import table_text
from hipposeg.store.colours import labels_of
from hipposeg.store.layout import OWN_NAMES
from hipposeg.store.owned import COPY_SUFFIX

DESCRIPTION = "dataset_description.json"


def check(output: Path, root: Path) -> None:
    """Refuse a `root` that is no folder, and an `output` that is another data set's."""
    if not root.is_dir():
        raise HipposegError("no such folder. Give the root of a BIDS data set.", root)
    if output.resolve() == root.resolve() or _belongs_to_another(output / DESCRIPTION):
        raise HipposegError(
            "is another data set's folder. Give a new one, such as derivatives/hipposeg.", output
        )


def describe(output: Path) -> None:
    """These three files are the user's to add to, so each keeps all that it holds."""
    path, labels, ignore = output / DESCRIPTION, output / "dseg.tsv", output / ".bidsignore"
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    ours, *others = stored.get("GeneratedBy", [{}])
    description = {
        "Name": "hipposeg hippocampus masks",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        **stored,
        "GeneratedBy": [ours | {"Name": "hipposeg", "Version": __version__}, *others],
    }
    if description != stored:
        write_json(path, description)
    if not labels.exists():
        sides = [{"index": label.number, "name": label.name} for label in labels_of(HIPPOCAMPUS)]
        write_atomic(labels, table_text(("index", "name"), sides, delimiter="\t"))
    ignored = ignore.read_bytes().splitlines() if ignore.exists() else []
    names = [name.encode() for name in (*OWN_NAMES, f"*{COPY_SUFFIX}")]
    if missing := [name for name in names if name not in ignored]:
        write_atomic(ignore, b"\n".join([*ignored, *missing, b""]))


def _belongs_to_another(description: Path) -> bool:
    try:
        return bool(json.loads(description.read_bytes())["GeneratedBy"][0]["Name"] != "hipposeg")
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (ValueError, LookupError, TypeError):
        return True
