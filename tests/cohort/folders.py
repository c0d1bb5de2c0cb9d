"""Fill and read the folders of the cohort tests."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np

from helpers import ROOT, rows

OTHER_WEIGHTS = ROOT / "models" / "miccai2012.safetensors"


def copies(head, folder, *names):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(head.path, Path(folder, name))


def table(folder="out"):
    found = rows(Path(folder, "volumes.csv"))
    by_scan = {row["scan"]: row for row in found}
    assert len(by_scan) == len(found)
    return by_scan


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("*.nii.gz")}


def erase(mask, voxels=20, keep_header=True):
    """Erase some left voxels, as an editor would, and return the file's new bytes."""
    image = nib.load(mask)
    data = np.asarray(image.dataobj).copy()
    data[tuple(np.argwhere(data == 17)[:voxels].T)] = 0
    nib.save(nib.Nifti1Image(data, image.affine, image.header if keep_header else None), mask)
    return Path(mask).read_bytes()
