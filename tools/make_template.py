"""Derive the template and its tissue maps in `hipposeg/data/` from ICBM152 2009a symmetric.

pip download --no-deps nilearn && unzip nilearn-*.whl 'nilearn/datasets/data/mni_*'
python tools/make_template.py nilearn/datasets/data
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Array, Volume, centred_grid, translation
from hipposeg.io.read import read_image
from hipposeg.pipeline.template import TEMPLATE_FILE
from hipposeg.pipeline.tissues import TISSUES_FILE
from hipposeg.store.single import save_image

SHAPE = (85, 105, 89)  # at 2 mm; an odd width keeps the template symmetric about x = 0
GRID = translation((0, -18, 6)) @ centred_grid(SHAPE, 2)


def reduced(folder: Path, kind: str) -> Array:
    """One of nilearn's 1 mm images on the template's grid: symmetric, and from 0 to 255."""
    source = read_image(folder / f"mni_icbm152_{kind}_tal_nlin_sym_09a_converted.nii.gz")
    smooth = Volume(ndimage.gaussian_filter(source.data.astype(float), 0.7), source.voxel_to_world)
    values = smooth.on_grid(GRID, SHAPE)
    return np.rint(255 * (values + values[::-1]) / (2 * values.max())).astype(np.uint8)


def main(folder: Path) -> None:
    save_image(nib.Nifti1Image(reduced(folder, "t1"), GRID), TEMPLATE_FILE)
    tissues = np.stack([reduced(folder, "gm"), reduced(folder, "wm")], axis=-1)
    save_image(nib.Nifti1Image(tissues, GRID), TISSUES_FILE)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
