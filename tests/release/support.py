"""Where the release's files are, and the checks that these tests share."""

import hashlib
from pathlib import Path

import nibabel as nib
import numpy as np

from helpers import ROOT, rows

STORED = Path(__file__).parent / "stored"
SCAN = STORED / "scans" / "a.nii.gz"
WEIGHTS = ROOT / "models" / "decathlon.safetensors"
WEIGHTS_DIGEST = "59ca49c06ae415cf"  # as the `model` column gives it

STORED_0_2 = Path(__file__).parent / "stored_0_2"
FIRST, LATER = (f"raw/sub-01/ses-{n}/anat/sub-01_ses-{n}_T1w.nii.gz" for n in (1, 2))
HARVARD_0_2, FREESURFER_0_2 = "eb2336dba368c184", "dbf1b5bdf2c411f7"
SHA256_0_2 = {
    HARVARD_0_2: "dfb9e0c0e7ad3623d3c9f604df4dc438d6ef01ee03c48a91b36ba909e91a0375",
    FREESURFER_0_2: "f4bd1a881818b808c371a250afe730ff58d8b65bb0697a325a5a2599a14d6333",
}


def weights_0_2(digest):
    """The file under `models/` with these weights, whose name may have gone to newer ones."""
    files = (ROOT / "models").rglob("*.safetensors")
    return {hashlib.sha256(f.read_bytes()).hexdigest(): f for f in files}[SHA256_0_2[digest]]


def voxels(image):
    return np.asarray((nib.load(image) if isinstance(image, str | Path) else image).dataobj)


def agreement(mask, reference, labels=(17, 53)):
    """The lowest Dice of any label, between two masks (paths or images) on one grid."""
    one, other = voxels(mask), voxels(reference)
    assert set(np.unique(one)) == {0, *labels}
    pairs = [(one == label, other == label) for label in labels]
    return min(2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs)


def assert_same_columns(table, released):
    """The released columns keep their places, but new ones come before a final `message`."""
    old, new = list(rows(released)[0]), list(rows(table)[0])
    if old[-1] == "message":
        assert new[-1] == old.pop()
    assert new[: len(old)] == old


def contents(folder, pattern):
    """Each matching file's bytes and time of writing, to show that it was left alone."""
    found = {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in Path(folder).rglob(pattern)}
    assert found
    return found


def noisy(head):
    """The voxels of a head that registers, but whose verdict is `failed`."""
    return head.data + np.random.default_rng(0).normal(0, 150, head.data.shape).astype(np.float32)
