"""Writers and checks that several test files use."""

import base64
import csv
import io
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from scipy.io import netcdf_file

from hipposeg.core.geometry import Volume, dice

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "colin27.nii.gz"
REAL = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "hipposeg"]
needs_real_scans = pytest.mark.skipif(not REAL.is_dir(), reason="no real scans in ../shared/data")


class Head(NamedTuple):
    path: Path
    data: np.ndarray
    grid: np.ndarray
    mask: np.ndarray

    def agreement(self, mask, grid=None):
        """The lower side's Dice with this head's own mask, in world space."""
        other = Volume(np.asarray(mask.dataobj).squeeze(), mask.affine if grid is None else grid)
        found = other.on_grid(self.grid, self.mask.shape, order=0)
        return min(dice(found == n, self.mask == n) for n in (17, 53))


def save(path, data, grid=None, kind=nib.Nifti1Image):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    header = kind.header_class()
    header.set_data_dtype(data.dtype)
    nib.save(kind(data, np.eye(4) if grid is None else grid, header), path)
    return path


def save_minc(path, data, grid):
    """MINC 1, which stores z first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    steps = np.linalg.norm(grid[:3, :3], axis=0)
    cosines = grid[:3, :3] / steps
    starts = np.linalg.solve(cosines, grid[:3, 3])
    with netcdf_file(path, "w") as file:
        for axis, name in enumerate(("xspace", "yspace", "zspace")):
            file.createDimension(name, data.shape[axis])
            space = file.createVariable(name, "d", ())
            space.spacing, space.direction_cosines = b"regular__", cosines[:, axis]
            space.step, space.start = np.float64(steps[axis]), np.float64(starts[axis])
        file.createVariable("image", "f", ("zspace", "yspace", "xspace"))[:] = data.T
        for name in ("image-min", "image-max"):
            file.createVariable(name, "d", ())
    return path


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_refused(ran, *words):
    assert ran.code == 1
    assert len(ran.err.strip().splitlines()) == 1, ran.err
    for word in words:
        assert str(word) in ran.err


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def write_crops(folder, head, names, images="images", labels="labels"):
    """Crops round the left hippocampus, each a little different; 1 in front and 2 behind."""
    parts = np.where(head.mask == 17, 1 + (np.arange(108) < 52)[:, None], 0).astype(np.uint8)
    for i, name in enumerate(names):
        box = np.s_[22:42, 38:66, 19:41]
        noise = np.random.default_rng(i).normal(0, 2, head.data[box].shape).astype(np.float32)
        save(folder / images / f"{name}.nii.gz", head.data[box] + noise, np.diag([2, 2, 2, 1]))
        save(folder / labels / f"{name}.nii.gz", parts[box], np.diag([2, 2, 2, 1]))
    return folder


def slices_in(picture):
    """The grey pixels of a cohort's SVG picture."""
    encoded = re.search(rb'base64,([^"]*)', picture)[1]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))), int)
