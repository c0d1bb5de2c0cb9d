"""Check and measure a mask whose file has changed since hipposeg wrote it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array, Volume
from hipposeg.core.measurement import Measurement
from hipposeg.core.structures import HIPPOCAMPUS, LABELS, SIDES
from hipposeg.core.verdict import Cause, Finding, Place
from hipposeg.io.formats.nifti import encode
from hipposeg.io.labels.sides import points_of
from hipposeg.io.read import read_image
from hipposeg.io.scan import Scan
from hipposeg.io.source import Source
from hipposeg.pipeline import signal
from hipposeg.pipeline.checks.edit import impossibility, of_difference, of_edited_side, side_of
from hipposeg.pipeline.intensity import ScaledScan, prepare
from hipposeg.pipeline.registration import Registration, register
from hipposeg.store.grids import grid_of, on_scan_grid, side_digests
from hipposeg.store.records import DRAWN_VOXELS, Edit, Record, Records
from hipposeg.store.voxels import NUMBERS, unpack


class Fitted(NamedTuple):
    """A scan, and what the pipeline makes of it before it draws anything."""

    scan: Scan
    scaled: ScaledScan
    registration: Registration


def examine(record: Record, records: Records, file_digest: str) -> Edit:
    """What a record's mask holds. If its scan is out of reach, fewer checks can be made."""
    drawn, mask, source = (
        record.measurement,
        records.output / record.mask,
        records.source_of(record),
    )
    try:
        image = read_image(mask, source.xform)
    except HipposegError as error:
        return Edit(file_digest, *_refused(drawn, f"cannot be read: {error.cause.rstrip('.')}"))
    found = source.digest()
    is_same_scan = found is not None and record.content in (None, found)
    scan = _scan(source) if is_same_scan else None
    grid = record.grid or (grid_of(scan) if scan else None)
    labels = on_scan_grid(image, grid) if grid else image
    if labels is None:
        size = " × ".join(map(str, image.data.shape))
        why = f"is on another grid than its scan ({size} voxels). Save it with the scan as the "
        return Edit(file_digest, *_refused(drawn, f"{why}reference image"), is_final=True)
    sides = [side for side in SIDES if drawn.volume_mm3(side) is not None]
    now = side_digests(labels.data, sides)
    changed = [side for side in SIDES if now.get(side) != record.sides.get(side)]
    if not changed and np.isin(labels.data[labels.data != 0], list(LABELS.values())).all():
        return Edit(file_digest, drawn, is_final=True)  # it was only saved again
    fitted = _fitted(scan, source) if scan else None
    packed = records.file(record.mask, DRAWN_VOXELS)
    structures = unpack(packed, labels.data.shape) if packed.exists() else None
    measured, reasons, is_impossible = measure_edited(drawn, labels, changed, fitted, structures)
    others = [r.name for r in records.by_mask.values() if r.sides == now and r.mask != record.mask]
    if others and not is_impossible:
        reasons.append(f"This is the mask that was drawn for {others[0]}. Accept it if it fits.")
        measured = measured.with_findings([Finding("warn", reasons[-1], cause=Cause.EDIT)])
    return Edit(
        file_digest,
        measured,
        reasons,
        is_impossible,
        changed_sides=changed,
        sides=now,
        is_final=is_same_scan,
    )


def measure_edited(
    drawn: Measurement,
    labels: Volume,
    changed: Collection[str],
    fitted: Fitted | None,
    structures: Array | None = None,
) -> tuple[Measurement, list[str], bool]:
    """Measure a corrected mask on the scan's grid, where `drawn` is of the network's mask.

    Returns the measurement, the reasons that the edit added to it, and whether it is impossible.
    A mask holds no parts, so a side that has `changed` has none. It has neighbours only if the
    network's `structures` are given, on the same grid, and the mask takes its voxels from them.
    """
    registration = fitted.registration if fitted else None
    if impossible := impossibility(labels, registration):
        return _refused(drawn, *impossible)
    volumes = {key: mm3 for key, mm3 in drawn.volumes_mm3.items() if key[1] not in changed}
    findings: list[Finding] = []
    for side in changed:
        if voxels := np.count_nonzero(labels.data == LABELS[side]):
            volumes[HIPPOCAMPUS, side] = voxels * labels.voxel_mm3
            before = None if structures is None else structures == LABELS[side]
            findings += of_difference(side, labels, drawn.volume_mm3(side), before)
        findings += of_edited_side(
            side, labels, fitted.scan.upright() if fitted else None, registration
        )
    if structures is not None:
        remaining = np.bincount(structures[(structures > 0) & (labels.data == 0)], minlength=256)
        for (name, side), number in NUMBERS.items():
            if (name, side) in drawn.volumes_mm3 and (HIPPOCAMPUS, side) in volumes:
                volumes[name, side] = int(remaining[number]) * labels.voxel_mm3
    findings = [finding for finding in findings if finding.message not in drawn.message]
    signals = {side: value for side, value in drawn.signals.items() if side not in changed}
    if fitted and fitted.registration.contrast in signal.CONTRASTS:
        for side in changed:
            mask_mm = points_of(side_of(labels, side))
            if value := signal.measure_signal(fitted.scaled, fitted.registration, side, mask_mm):
                signals[side] = value
    measured = replace(drawn, signals=signals).with_volumes(volumes).with_findings(findings)
    return measured, [finding.message for finding in findings], False


def structures_now(record: Record, records: Records, earlier: Path) -> bytes:
    """The file of all structures for a mask as it is now, with the header of an `earlier` one."""
    image, packed = nib.load(earlier), records.file(record.mask, DRAWN_VOXELS)
    mask = read_image(records.output / record.mask, record.options.xform)
    labels = on_scan_grid(mask, record.grid or {})
    assert labels and isinstance(image, nib.Nifti1Image)
    structures = labels.data.astype(np.uint8)
    if packed.exists():
        found = record.edit.measurement if record.edit else record.measurement
        drawn = unpack(packed, structures.shape)
        is_added = np.isin(drawn, [n for key, n in NUMBERS.items() if key in found.volumes_mm3])
        structures = np.where(is_added & (structures == 0), drawn, structures)
    return encode(type(image)(structures.reshape(image.shape), image.affine, image.header))


def _refused(
    drawn: Measurement, why: str, place_mm: Place | None = None
) -> tuple[Measurement, list[str], bool]:
    reason = f"The edited mask {why}. It is not measured until then."
    empty = replace(drawn.with_volumes({}), message="", findings=(), signals={})
    finding = Finding("failed", reason, cause=Cause.EDIT, place_mm=place_mm)
    return empty.with_findings([finding]), [reason], True


def _scan(source: Source) -> Scan | None:
    try:
        return source.read()
    except HipposegError:
        return None


def _fitted(scan: Scan, source: Source) -> Fitted | None:
    try:
        scaled = prepare(scan, source.path)
        return Fitted(scan, scaled, register(scaled, source.contrast))
    except HipposegError:  # a person may draw on what the pipeline refuses
        return None
