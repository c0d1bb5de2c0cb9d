"""Every mask opens in ITK, or its scan has a note that says why not."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from dicom_files import OBLIQUE, SMALL, write_series
from helpers import save
from hipposeg.core.geometry import affine
from hipposeg.io.formats.nifti import image_like
from hipposeg.io.read import read_image
from hipposeg.store.grids import grid_of, on_scan_grid
from hipposeg.store.single import save_image

MASK = (SMALL % 3 == 0).astype(np.uint8)


def sheared(by):
    return OBLIQUE @ affine([[1, 0, 0], [0, 1, by], [0, 0, 1]])


def opened(scan, path):
    save_image(image_like(scan, MASK), path)
    try:
        return sitk.ReadImage(path)
    except RuntimeError:
        return None


@pytest.mark.parametrize(("by", "is_noted"), [(0, False), (0.01, False), (0.6, True)])
def test_a_tilted_series_mask_lies_on_it_in_itk_and_comes_back_as_an_edit(tmp_path, by, is_noted):
    scan = read_image(write_series(tmp_path / "d", SMALL, sheared(by)))
    mask = opened(scan, tmp_path / "m.nii.gz")
    series = sitk.ReadImage([source.header.filename for source in scan.dicom_slices])
    for name in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, name)(), getattr(series, name)(), atol=1e-4)
    assert ["sheared" in note for note in scan.notes] == [True] * is_noted
    again = read_image(tmp_path / "m.nii.gz")
    np.testing.assert_allclose(again.voxel_to_world, scan.voxel_to_world, atol=1e-4)
    sitk.WriteImage(mask, tmp_path / "edited.nii.gz")
    edited = on_scan_grid(read_image(tmp_path / "edited.nii.gz"), grid_of(scan))
    assert (np.array_equal(edited.data, MASK), edited.voxel_mm3) == (True, scan.voxel_mm3)


@pytest.mark.parametrize("by", [0, 1e-4, 3e-4, 4e-4, 0.3])
def test_an_sform_alone_is_noted_just_where_itk_refuses_it(tmp_path, by):
    scan = read_image(save(tmp_path / "s.nii", MASK, sheared(by), nib.Nifti2Image))
    assert (opened(scan, tmp_path / "m.nii") is None) == (by > 3e-4) == ("ITK" in str(scan.notes))


@pytest.mark.parametrize("name", ["m.NII.GZ", "m.nii.GZ", "m.Nii"])
def test_a_name_is_noted_just_where_itk_refuses_it(tmp_path, caplog, name):
    scan = read_image(save(tmp_path / "s.nii", MASK, OBLIQUE))
    assert (opened(scan, tmp_path / name) is None) == ("lower case" in caplog.text)


def test_a_namesake_that_itk_would_show_instead_is_named(tmp_path, caplog):
    scan = read_image(save(tmp_path / "s.nii", 9 * MASK, OBLIQUE))
    shown = sitk.GetArrayFromImage(opened(scan, tmp_path / "s.nii.gz"))
    assert (shown.max(), f"will show {tmp_path / 's.nii'} when" in caplog.text) == (9, True)
