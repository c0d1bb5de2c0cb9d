"""Decide which cases are one person, so that no brain lies on both sides of a split."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume
from hipposeg.io.cases import is_person_stated, name_key
from hipposeg.training.layouts.labelled_scan import LabelledScan

# Two scans of one person give 0.99. Among 201 HCP brains, some of them twins, the most is 0.81.
ALIKE = 0.9
LIKENESS_STEP_MM = 3


def voxel_digest(scan: Volume) -> str:
    """The same for one image in any format, axis order and data type, and at any gain."""
    voxels = np.nan_to_num(scan.upright().data[::2, ::2, ::2].astype(np.float64, order="C"))
    mean, spread = voxels.mean(), voxels.std() or 1
    pattern = np.packbits(voxels > mean).tobytes() + f"{voxels.shape}{mean / spread:.4f}".encode()
    return hashlib.sha256(pattern).hexdigest()[:16]


def fingerprint(patch: Array) -> Array:
    """A unit vector of the folds and fluid in a 1 mm patch, whatever its shading and contrast."""
    image = patch.astype(np.float32)
    detail = ndimage.gaussian_filter(image, 1.5) - ndimage.gaussian_filter(image, 4)
    vector = detail[::LIKENESS_STEP_MM, ::LIKENESS_STEP_MM, ::LIKENESS_STEP_MM].ravel()
    return np.asarray(vector / max(np.linalg.norm(vector), 1e-6))


def look_alikes(people: Sequence[str], vectors: Sequence[Array]) -> list[tuple[str, str]]:
    """The pairs of people whose patches of one side look like the same brain."""
    stacked = np.array(vectors)
    pairs = (
        (people[earlier], person)
        for i, person in enumerate(people)
        for earlier in np.flatnonzero(stacked[:i] @ stacked[i] > ALIKE).tolist()
    )
    return [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1]]


def leaders(people: Iterable[str], links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each person, the first listed of all those whom a chain of `links` joins to them."""
    groups = {person: [person] for person in people}
    order = {person: place for place, person in enumerate(groups)}
    for link in links:
        kept, other = sorted((groups[person] for person in link), key=lambda group: order[group[0]])
        if kept is not other:
            kept += other
            groups |= dict.fromkeys(other, kept)
    return {person: group[0] for person, group in groups.items()}


def one_name_each(subjects: Sequence[str], digests: Sequence[str]) -> dict[str, str]:
    """For each case's subject, the one name of that person.

    Two subjects are one person if they are spelt alike, or if they have a scan in common.
    """
    first: dict[tuple[str, str], str] = {}
    links = [
        (first.setdefault(key, subject), subject)
        for subject, voxels in zip(subjects, digests, strict=True)
        for key in (("name", name_key(subject)), ("voxels", voxels))
    ]
    return leaders(subjects, links)


def guessed_people(
    pairs: Sequence[tuple[int, LabelledScan]], person_of: dict[str, str]
) -> list[str]:
    """A line for each person who was put together by a guess. Each pair has its source's number."""
    cases = defaultdict(list)
    for source, pair in pairs:
        cases[person_of[pair.subject]].append((source, pair))
    lines = []
    for person, own in cases.items():
        names = [pair.case for _, pair in own]
        is_stated = all(pair.is_subject_given or is_person_stated(pair.case) for _, pair in own)
        is_one_id = len({(source, normalize("NFC", pair.subject)) for source, pair in own}) == 1
        if len(own) > 1 and not (is_stated and is_one_id and len({*names}) == len(names)):
            lines.append(f"{', '.join(names)} are taken for one person, {person}")
    return lines
