"""Label files that are known by the tool that wrote them: FreeSurfer, and hipposeg itself."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from hipposeg.core.structures import EXTRAS
from hipposeg.io.cohort_folder import cohort_around
from hipposeg.io.recognise import stem

# In order of preference. All lie on one grid; the last segmentation is FastSurfer's.
SEGMENTATIONS = ("aseg", "aparc+aseg", "aparc.DKTatlas+aseg.deep")
SCANS = ("orig", "nu", "T1", "orig_nu", "norm", "brainmask", "brain")
STRUCTURES = "structures"


class Subject(NamedTuple):
    """A FreeSurfer subject's folder: its name, its segmentation, and the scan on that grid."""

    name: str
    aseg: Path
    scan: Path | None


def freesurfer_subjects(files: list[Path], root: Path) -> tuple[list[Subject], list[Path]]:
    """The subjects among the images below `root`, and the images that lie in no subject's folder.

    A subject holds dozens of volumes, of which one counts. The template `fsaverage` is no subject.
    """
    volumes: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file in files:
        if file.parent.name == "mri" and file.parent != root:
            volumes[file.parent.parent][stem(file)] = file
    volumes = {folder: own for folder, own in volumes.items() if own.keys() & SEGMENTATIONS}
    counts = Counter(folder.name for folder in volumes)
    subjects = [
        Subject(
            folder.relative_to(root).as_posix()
            if counts[folder.name] > 1 and folder != root
            else (folder if folder != root else root.resolve()).name,
            next(own[name] for name in SEGMENTATIONS if name in own),
            next((own[name] for name in SCANS if name in own), None),
        )
        for folder, own in volumes.items()
        if "fsaverage" not in folder.name
    ]
    inside = {folder / "mri" if folder == root else folder for folder in volumes}
    return subjects, [file for file in files if inside.isdisjoint(file.parents)]


def is_extra_output(file: Path) -> bool:
    """Whether this is one of the images that a cohort's folder keeps besides a scan's mask."""
    kind = stem(file).rpartition("_")[2]
    around = cohort_around(file) if kind in EXTRAS else None
    return bool(around and around[1].startswith(f"{kind}/"))


def structures_image_of(mask: Path) -> Path | None:
    """The image of every structure that a cohort's folder keeps for one of its masks, if any."""
    if not (around := cohort_around(mask)):
        return None
    cohort, inner = around
    image = (cohort / STRUCTURES / inner).with_name(f"{stem(mask)}_{STRUCTURES}.nii.gz")
    return image if image.is_file() else None
