"""Derive `hipposeg/data/template.nii.gz` from the brain-only ICBM152 2009a symmetric T1.

pip download --no-deps nilearn && unzip nilearn-*.whl 'nilearn/datasets/data/mni_*'
python tools/make_template.py nilearn/datasets/data/mni_icbm152_t1_*.nii.gz
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from hipposeg.core.geometry import Volume, centred_grid, translation
from hipposeg.io.nifti import write_image
from hipposeg.io.read import read_image
from hipposeg.pipeline.template import TEMPLATE_FILE

SHAPE = (85, 105, 89)  # at 2 mm; an odd width keeps the template symmetric about x = 0


def main(source: Path) -> None:
    brain = read_image(source)
    smooth = Volume(ndimage.gaussian_filter(brain.data.astype(float), 0.7), brain.voxel_to_world)
    grid = translation((0, -18, 6)) @ centred_grid(SHAPE, 2)
    values = smooth.on_grid(grid, SHAPE)
    values = np.rint(255 * (values + values[::-1]) / (2 * values.max())).astype(np.uint8)
    write_image(nib.Nifti1Image(values, grid), TEMPLATE_FILE)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
