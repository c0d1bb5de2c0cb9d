"""Where the release's files are, and the checks that these tests share."""

from pathlib import Path

import nibabel as nib
import numpy as np

from helpers import ROOT, rows

STORED = Path(__file__).parent / "stored"
SCAN = STORED / "scans" / "a.nii.gz"
WEIGHTS = ROOT / "models" / "default.safetensors"
WEIGHTS_DIGEST = "59ca49c06ae415cf"  # as the `model` column gives it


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
