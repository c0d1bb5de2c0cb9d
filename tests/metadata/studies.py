"""Accounts of studies whose scans are only names, since no image is opened for one."""

import json
from pathlib import Path

from hipposeg.core.acquisition import Acquisition
from hipposeg.io.cases import ids_of
from hipposeg.metadata.account import account_of
from hipposeg.metadata.bids import Folders, subject_folder
from hipposeg.metadata.dossier import Dossier
from hipposeg.metadata.people import read_people


def write(path, *lines, **fields):
    """A table's lines, whose cells are parted by `|`; or else a JSON file's fields."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines).replace("|", "\t") or json.dumps(fields), "utf-8")
    return Path(path)


def account(scans, *people, seeks_visits=False, path=None):
    """`scans` are paths, or a dict of their headers. `people` are the lines of --participants."""
    headers = scans if isinstance(scans, dict) else dict.fromkeys(scans, Acquisition())
    folders, dossiers, subjects = Folders(), [], {}
    for name, header in headers.items():
        file = Path(path or name).absolute()
        own = Acquisition.merged([folders.sidecar(file), header])
        dossiers.append(Dossier(name, file, *ids_of(file).values(), own))
        if subject := subject_folder(file):
            subjects.setdefault(subject.parent, set()).add(subject.name)
    bids = {root: folders.tables(root, names) for root, names in subjects.items()}
    given = read_people(write("people.tsv", *people)) if people else None
    found = account_of(dossiers, given, bids, seeks_visits)
    found.notes += folders.faults
    return found


def column(found, name):
    """A cell of each scan's row, or else a field of its account."""
    return [(vars(known) | known.cells())[name] for known in found.acquisitions.values()]
