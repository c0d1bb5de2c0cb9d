"""NRRD, attached or detached, through pynrrd."""

from pathlib import Path

import nrrd
import numpy as np

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import affine
from hipposeg.io.scan import Scan, check_shape, no_orientation

# The format's only spaces with anatomical meaning. It allows each name's initials too.
TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1), "lps": (-1, -1, 1)}
MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}


def read_nrrd(path: Path) -> Scan:
    header = nrrd.read_header(str(path))
    space = header.get("space", "").lower().removesuffix("-time").removesuffix("t")
    if "-" in space:
        space = "".join(word[0] for word in space.split("-"))
    directions = np.asarray(header.get("space directions", np.ones((header["dimension"], 3))))
    spatial = np.isfinite(directions).all(axis=1)  # other axes have the direction "none"
    sizes = np.asarray(header["sizes"])
    check_shape([*sizes[spatial].tolist(), *sizes[~spatial].tolist()], path)
    if space not in TO_RAS or "space directions" not in header:
        raise no_orientation("the header names no anatomical space with directions", path)
    units = [unit.lower() for unit in header.get("space units", ["mm"] * 3)[:3]]
    if not set(units) <= set(MM_PER_UNIT):
        raise HipposegError(f"has unknown space units, {units}. Save it in mm.", path)
    to_ras_mm = affine(np.diag(np.multiply(TO_RAS[space], [MM_PER_UNIT[unit] for unit in units])))
    stored = affine(directions[spatial][:3, :3].T, header.get("space origin", np.zeros(3))[:3])
    data, _ = nrrd.read(str(path))
    return Scan(data.reshape(sizes[spatial][:3]), to_ras_mm @ stored)
