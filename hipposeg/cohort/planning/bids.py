"""A BIDS data set's scans, and their masks' names."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hipposeg.cohort.job import Job
from hipposeg.cohort.planning.plan import Plan
from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import NOT_MAGNITUDE
from hipposeg.io.files import absolute
from hipposeg.io.recognise import NO_SCAN, is_image, stem
from hipposeg.io.walk import Skipped, why_unreachable
from hipposeg.store.entries import NONE_IN_ANAT
from hipposeg.store.layout import SUFFIX
from hipposeg.store.records import Records

# What --contrast asks for. Under t1, a UNIT1 is taken only where its session has no T1w.
SUFFIXES = {
    "t1": ("T1w", "UNIT1"),
    "t2": ("T2w",),
    "flair": ("FLAIR",),
    "auto": ("T1w", "UNIT1", "T2w", "FLAIR"),
}
SCAN_NAME = re.compile(r"(sub-.+)_(T1w|UNIT1|T2w|FLAIR)(\..+)", re.IGNORECASE)
AFTER_SEG = re.compile(r"_(scale|res|den|label|desc)-")  # the entities that follow `seg` in BIDS


class Selection(NamedTuple):
    """The labels of the participants and the sessions to segment; none means all."""

    participants: Sequence[str] = ()
    sessions: Sequence[str] = ()


def plan_bids(root: Path, selection: Selection, contrast: str, records: Records) -> Plan:
    """A job for each scan of this contrast, and a failed one for each subject that has none."""
    subjects = {p.name: p for p in sorted(root.glob("sub-*")) if not os.path.isfile(p)}  # noqa: PTH113
    if not subjects:
        raise HipposegError("has no sub-*/[ses-*/]anat/*_T1w.nii[.gz]. Give a BIDS root.", root)
    wanted = [f"sub-{label.removeprefix('sub-')}" for label in selection.participants]
    if absent := sorted({*wanted} - {*subjects}):
        raise HipposegError(f"has no {', '.join(absent)}. Check --participant-label.", root)
    folders = [folder for name, folder in subjects.items() if not wanted or name in wanted]
    visits = {f"ses-{label.removeprefix('ses-')}" for label in selection.sessions}
    if absent := [v for v in sorted(visits) if not any(os.path.lexists(f / v) for f in folders)]:
        raise HipposegError(f"has no {', '.join(absent)}. Check --session-label.", root)
    planned = Plan([], [absolute(folder) for folder in folders])
    for folder in folders:
        _add_subject(planned, root, folder, visits, contrast)
    return replace(planned, jobs=list(_with_unique_masks(planned.jobs, records)))


def _add_subject(
    planned: Plan, root: Path, subject: Path, visits: Collection[str], contrast: str
) -> None:
    def add(path: Path, mask: str | None = None, problem: str | None = None) -> None:
        """A row that has no scan still needs a name of its own, though it never gets a mask."""
        name = path.relative_to(root)
        mask = name.with_name(mask or path.name + SUFFIX).as_posix()
        problem = problem and f"{path.name}: {problem}"
        planned.jobs.append(Job(absolute(path), name.as_posix(), mask, problem=problem))

    def listing(folder: Path) -> list[Path]:
        try:
            return sorted(folder.iterdir())
        except NotADirectoryError:
            return []
        except OSError as error:
            add(folder, problem=why_unreachable(folder, error))
            return []

    before, inside = len(planned.jobs), listing(subject)
    sessions = [p for p in inside if p.name.startswith("ses-") and (not visits or p.name in visits)]
    if visits and not sessions:
        planned.left_out.append(Skipped(subject, "has none of the sessions asked for"))
        return
    lacking = f"has no {' or '.join(SUFFIXES[contrast])} {NONE_IN_ANAT}"
    for folder in sessions if visits else [subject, *sessions]:
        count = len(planned.jobs)
        anat = [p for p in (inside if folder == subject else listing(folder)) if p.name == "anat"]
        files = [file for found in anat for file in listing(found)]
        for file, mask in _scans(files, contrast, planned.left_out):
            add(file, mask)
        if folder != subject and len(planned.jobs) == count:
            planned.left_out.append(Skipped(folder, lacking))
    if len(planned.jobs) == before:
        add(subject, problem=f"{lacking}. Add one, or choose another --contrast.")


def _scans(files: list[Path], contrast: str, left_out: list[Skipped]) -> Iterator[tuple[Path, str]]:
    """The scans that are asked for among one anat folder's files, each with its mask's name."""
    suffixes = {suffix.lower(): suffix for suffix in SUFFIXES[contrast]}
    found = []
    for file in files:
        match = SCAN_NAME.fullmatch(file.name)
        if not match:
            if is_image(file) and re.search("|".join(suffixes), stem(file), re.IGNORECASE):
                left_out += [Skipped(file, "is not named as a BIDS scan")] * (file.name[0] != ".")
        elif match[2].lower() in suffixes and not NO_SCAN.search(file.name):
            if NOT_MAGNITUDE.search(file.name):
                left_out.append(Skipped(file, "is not a magnitude image"))
            elif not match[3].lower().startswith(".img"):  # its .hdr stands for it
                found.append((file, match[1], suffixes[match[2].lower()]))
    has_t1w = any(suffix == "T1w" for _, _, suffix in found)
    for file, entities, suffix in found:
        if contrast == "t1" and suffix == "UNIT1" and has_t1w:
            left_out.append(Skipped(file, "has a T1w beside it; --contrast auto takes both"))
        else:
            yield file, _mask_name(entities, suffix)


def _mask_name(entities: str, suffix: str) -> str:
    """The scan's entities with `seg` in its place. `desc` names any source but a T1w."""
    if suffix != "T1w":
        entities, merged = re.subn(r"_desc-[^_]+", rf"\g<0>{suffix}", entities)
        entities += "" if merged else f"_desc-{suffix}"
    at = later.start() if (later := AFTER_SEG.search(entities)) else len(entities)
    return f"{entities[:at]}_seg-hipposeg{entities[at:]}_dseg{SUFFIX}"


def _with_unique_masks(jobs: list[Job], records: Records) -> Iterator[Job]:
    """A scan keeps the mask's name that it had. Of two copies of one scan, the second fails."""
    earlier = {record.name: mask for mask, record in records.by_mask.items()}
    owners: dict[str, str] = {}
    for job in sorted(jobs, key=lambda job: job.name not in earlier):
        mask = earlier.get(job.name, job.mask)
        owner = owners.setdefault(mask.casefold(), job.name)
        if owner == job.name:
            yield replace(job, mask=mask)
        else:
            problem = f"{job.scan.name}: is also there as {Path(owner).name}. Keep one of the two."
            yield replace(job, mask=job.name + SUFFIX, problem=problem)
