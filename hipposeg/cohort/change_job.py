"""Measure one person's change from their stored masks. This runs in a worker, without a model."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass

import nibabel as nib

from hipposeg.cohort.sessions import warnings_of
from hipposeg.core.acquisition import Acquisition
from hipposeg.core.errors import HipposegError
from hipposeg.core.faults import unforeseen
from hipposeg.core.geometry import Volume, bounding_box
from hipposeg.core.structures import LABELS
from hipposeg.core.verdict import Finding
from hipposeg.io.read import read_image
from hipposeg.io.source import Source
from hipposeg.longitudinal.course import follow
from hipposeg.longitudinal.result import Change
from hipposeg.longitudinal.visit import Visit
from hipposeg.pipeline.intensity import prepare
from hipposeg.pipeline.registration import register
from hipposeg.store.entries import Entry
from hipposeg.store.grids import grid_of, on_scan_grid


@dataclass(frozen=True)
class Session:
    label: str
    source: Source
    contrast: str
    mask: bytes  # a .nii.gz file; a cluster's workers may not see the output folder
    warnings: dict[str, list[Finding]]  # of each side that is to be measured


@dataclass(frozen=True, eq=False)
class ChangeJob:
    name: str  # the person
    sides: tuple[str, ...]
    sessions: list[Session]


def session_of(entry: Entry, sides: Sequence[str]) -> Session:
    assert entry.mask
    warnings = {side: warnings_of(entry, side) for side in sides}
    label, contrast = entry.row["session"], entry.row["contrast"] or "t1"
    return Session(label, entry.source, contrast, entry.mask.read_bytes(), warnings)


def measure_person(job: ChangeJob) -> Change | str:
    """The change, or why there is none. One person's fault never stops the rest."""
    try:
        return follow(map(_visit, job.sessions)).change
    except HipposegError as error:
        return str(error)
    except MemoryError:
        return "This person's scans ran out of memory. Rerun them with fewer --jobs."
    except Exception as error:
        return f"hipposeg broke on this person, {unforeseen(error)}. Please report it."


def _visit(session: Session) -> Visit:
    scan = session.source.read()
    image = nib.Nifti1Image.from_bytes(gzip.decompress(session.mask))
    labels = on_scan_grid(read_image(image, session.source.xform), grid_of(scan))
    if labels is None:
        raise HipposegError("is not on its mask's grid. Segment it again.", session.source.path)
    masks, findings = {}, []
    for side, warnings in session.warnings.items():
        inside = Volume(labels.data == LABELS[side], labels.voxel_to_world)
        if not inside.data.any():
            findings.append(Finding("failed", f"The {side} side has no usable mask.", side))
        else:
            masks[side] = inside.part(bounding_box(inside.data, margin=1))
        findings += [finding._replace(status="warn", side=side) for finding in warnings]
    scaled = prepare(scan, session.source.path)
    registration = register(scaled, session.contrast)
    unknown = Acquisition()  # dates and scanners are allowed for when the tables are made
    return Visit(session.label, scaled, registration, session.contrast, unknown, masks, findings)
