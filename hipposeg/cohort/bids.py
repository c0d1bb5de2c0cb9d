"""A BIDS data set's T1 scans, and the files that make the output a BIDS derivative."""

import json
import re
from pathlib import Path

from hipposeg import __version__
from hipposeg.cohort.job import Job
from hipposeg.cohort.run import REPORT, TABLE
from hipposeg.core.errors import HipposegError
from hipposeg.io.files import write_atomic, write_json
from hipposeg.io.labels import LABELS
from hipposeg.io.tables import write_table

T1 = re.compile(r"(sub-.+)_T1w\.nii(\.gz)?", re.IGNORECASE)
NOT_MAGNITUDE = re.compile(r"_part-(phase|real|imag)_")
DESCRIPTION = "dataset_description.json"


def plan_bids(root: Path, participants: list[str]) -> list[Job]:
    if not root.is_dir():
        raise HipposegError("no such folder. Give the root of a BIDS data set.", root)
    wanted = {f"sub-{label.removeprefix('sub-')}" for label in participants}
    jobs: dict[str, Job] = {}
    for file in sorted([*root.glob("sub-*/anat/*"), *root.glob("sub-*/ses-*/anat/*")]):
        below, match = file.relative_to(root), T1.fullmatch(file.name)
        if (
            match
            and not NOT_MAGNITUDE.search(file.name)
            and (not wanted or below.parts[0] in wanted)
        ):
            mask = below.with_name(f"{match[1]}_seg-hipposeg_dseg.nii.gz").as_posix()
            if mask in jobs:
                raise HipposegError("is there both with and without .gz. Keep one.", file)
            jobs[mask] = Job(file.absolute(), below.as_posix(), mask)
    if absent := wanted - {Path(mask).parts[0] for mask in jobs}:
        raise HipposegError(
            f"has no T1w scan for {', '.join(sorted(absent))}. Check --participant-label.", root
        )
    if not jobs:
        raise HipposegError("has no sub-*/[ses-*/]anat/*_T1w.nii[.gz]. Give a BIDS root.", root)
    return list(jobs.values())


def describe_derivative(output: Path, root: Path) -> None:
    if output.resolve() == root.resolve() or _belongs_to_another(output / DESCRIPTION):
        raise HipposegError(
            "is another data set's folder. Give a new one, such as derivatives/hipposeg.",
            output,
        )
    description = {
        "Name": "hipposeg hippocampus masks",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "hipposeg", "Version": __version__}],
    }
    write_json(output / DESCRIPTION, description)
    labels = [{"index": n, "name": f"{side.title()}-Hippocampus"} for side, n in LABELS.items()]
    write_table(output / "dseg.tsv", ("index", "name"), labels, delimiter="\t")
    write_atomic(output / ".bidsignore", f"{TABLE}\n{REPORT}\n")


def _belongs_to_another(description: Path) -> bool:
    try:
        return bool(json.loads(description.read_bytes())["GeneratedBy"][0]["Name"] != "hipposeg")
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (ValueError, LookupError, TypeError):
        return True
