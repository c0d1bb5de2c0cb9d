"""Choose one series among several, as `--series` asks."""

import datetime
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hipposeg.core.contrasts import CONTRAST_NAMES
from hipposeg.core.errors import HipposegError
from hipposeg.io.dicom.acquisition import acquisition_of, contrast_of
from hipposeg.io.dicom.series import NO_GEOMETRY, DicomSeries, group
from hipposeg.io.scan import no_orientation

AUTO = "auto"
THIN_MM = 2.05
WHOLE_HEAD_MM = 110
MOST_LISTED = 30


class Ranking(NamedTuple):
    """What `auto` looks for, most important first. Higher is better in every field."""

    structural: bool
    as_asked: bool
    whole: bool
    thin: bool
    covers_head: bool
    contrast: int
    no_agent: bool
    original: bool
    fineness: int
    date: datetime.date
    number: int


WHY_IT_LOST = {
    "whole": "is not one whole volume",
    "structural": "is not structural MRI",
    "as_asked": "is not known to have the contrast asked for",
    "thin": "has thick slices",
    "covers_head": "covers less of the head",
    "contrast": "has a less suitable contrast",
    "no_agent": "has a contrast agent",
    "original": "is derived from another",
    "fineness": "has larger voxels",
    "date": "is from an earlier date",
    "number": "is as good, but a repeat is usually the better scan",
}


def candidates(series: list[DicomSeries], folder: Path, wanted: str | None) -> list[DicomSeries]:
    """The folder's own series if one of them answers `wanted`; otherwise its subfolders' too."""
    own = [one for one in series if folder in one.folders]
    answers = [one for one in own if wanted is None or _is_named(one, wanted)]
    return own if any(not one.left_out for one in answers) else series


def keys(series: list[DicomSeries]) -> dict[DicomSeries, str]:
    """What singles out each usable series: its number, or "4-1" and "4-2" where two share one."""
    usable = [one for one in series if not one.left_out]
    found = {}
    for alike in group(usable, lambda one: one.origin.number or "0"):
        number = alike[0].origin.number
        for i, one in enumerate(alike, 1):
            found[one] = number if number and len(alike) == 1 else f"{number or 0}-{i}"
    return found


def matches(series: list[DicomSeries], wanted: str) -> list[DicomSeries]:
    """Those with this key, number or description; failing that, with it in their description."""
    exact = [one for one, key in keys(series).items() if key == wanted.strip()]
    exact = exact or [one for one in series if _is_named(one, wanted)]
    if exact or wanted.strip().isdecimal():  # a 3 that is missing must not find "3D FLAIR"
        return exact
    return [one for one in series if wanted.casefold() in one.origin.description.casefold()]


def is_auto(wanted: str | None) -> bool:
    return wanted is not None and wanted.lower() == AUTO


def choose(
    series: list[DicomSeries], path: Path, wanted: str | None, contrast: str
) -> tuple[DicomSeries, str]:
    """The one series of `path` to read, and a sentence on the choice if it was not plain."""
    names = keys(series)
    pool = candidates(series, path, wanted)
    asked = pool if wanted is None or is_auto(wanted) else matches(pool, wanted)
    usable = [one for one in asked if not one.left_out]
    if asked and not usable:
        raise nothing_usable(asked, path)
    if is_auto(wanted):
        return _best(usable, names, path, contrast)
    if len(usable) == 1:
        chosen = usable[0]
        note = f"Read series {title(chosen, names)}"
        if wanted is not None:
            return chosen, "" if _is_named(chosen, wanted) else f"{note}."
        others = [one for one in series if one not in chosen.siblings]
        return chosen, f"{note}, and left out {_listed(others, names)}." if others else ""
    if usable:
        problem = f"holds {len(usable)} series" + (f" that match '{wanted}'" if wanted else "")
    else:
        problem = f"has no series '{wanted}'"
    raise HipposegError(
        f"{problem}: {_listed(usable or list(names) or series, names)}. "
        "Choose one with --series NUMBER, or pass --series auto.",
        path,
    )


def title(one: DicomSeries, names: dict[DicomSeries, str]) -> str:
    """Such as "4 't1_mprage' (176 images)"."""
    count, echo_ms = len(one.frames), one.frames[0].kind.echo_ms
    about = f"{count} image{'s' * (count > 1)}"
    if echo_ms and any(part.frames[0].kind.echo_ms != echo_ms for part in one.siblings):
        about += f", echo at {echo_ms:g} ms"
    return f"{names.get(one, one.origin.number)} '{one.origin.description}' ({about})".strip()


def nothing_usable(series: list[DicomSeries], path: Path) -> HipposegError:
    """The refusal of series that were all left out."""
    reasons = Counter(one.left_out for one in series)
    if set(reasons) == {NO_GEOMETRY}:
        return no_orientation("its images lack a position, an orientation or a spacing", path)
    examples = {one.left_out: one for one in reversed(series)}
    causes = "; ".join(f"series {title(examples[why], {})} {why}" for why in reasons)
    return HipposegError(
        f"holds no 3D scan: {causes}. Give the folder with every slice of a structural series.",
        path,
    )


def listed(items: Sequence[str]) -> str:
    more = f"; and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return "; ".join(items[:MOST_LISTED]) + more


def _listed(series: list[DicomSeries], names: dict[DicomSeries, str]) -> str:
    ordered = sorted(series, key=lambda one: int(one.origin.number or 0))
    return listed([title(one, names) for one in ordered])


def _is_named(one: DicomSeries, wanted: str) -> bool:
    name = wanted.strip().casefold()
    number = str(int(name)) if name.isdecimal() else None
    return number == one.origin.number or name == one.origin.description.casefold()


def _best(
    series: list[DicomSeries], names: dict[DicomSeries, str], path: Path, contrast: str
) -> tuple[DicomSeries, str]:
    people = len({one.origin.patient[0] or one.origin.patient[1] for one in series})
    if people > 1:
        raise HipposegError(
            f"holds the scans of {people} patients, and --series auto will not choose among "
            f"people: {_listed(series, names)}. Choose one with --series NUMBER.",
            path,
        )
    rankings = {one: _ranking(one, contrast) for one in series}
    best, *others = sorted(series, key=lambda one: rankings[one], reverse=True)
    if not rankings[best].structural and others:
        raise HipposegError(
            f"holds no series that looks like structural MRI: {_listed(series, names)}. "
            "Choose one with --series NUMBER.",
            path,
        )
    sizes = " × ".join(f"{size:.2g}" for size in _voxel_mm(best))
    kind = CONTRAST_NAMES.get(contrast_of(best.header) or "", "unknown contrast")
    note = f"Chose series {title(best, names)}: {kind}, {sizes} mm"
    if not others:
        return best, f"{note}, the only 3D series."
    verdicts = []
    for one in others:
        pairs = zip(Ranking._fields, rankings[best], rankings[one], strict=True)
        lost = next((name for name, ours, its in pairs if ours != its), None)
        verdicts.append(f"{title(one, names)} {WHY_IT_LOST[lost] if lost else 'is as good'}")
    return best, f"{note}, the best of {len(series)}. Series {listed(verdicts)}."


def _voxel_mm(one: DicomSeries) -> list[float]:
    return [float(size) for size in np.linalg.norm(one.voxel_to_lps[:3, :3], axis=0)]


def _ranking(one: DicomSeries, asked: str) -> Ranking:
    found, about = contrast_of(one.header), acquisition_of(one.header)
    sizes, kind = _voxel_mm(one), one.frames[0].kind
    extents = np.multiply(sizes, (*kind.shape, len(one.frames)))
    return Ranking(
        whole=not one.fault,
        structural=found != "other",
        as_asked=asked in (found, AUTO),
        thin=max(sizes) < THIN_MM,
        covers_head=bool(extents.min() >= WHOLE_HEAD_MM),
        contrast=-[*CONTRAST_NAMES, None, "other"].index(found) if asked == AUTO else found is None,
        no_agent=not about.contrast_agent,
        original="DERIVED" not in kind.image_type,
        fineness=-round(math.log(max(math.prod(sizes), 1e-6), 1.1)),  # in steps of 10%
        date=about.date or datetime.date.min,
        number=int(one.origin.number or 0),
    )
