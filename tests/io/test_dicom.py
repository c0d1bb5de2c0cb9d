import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from helpers import assert_refused
from hipposeg.core.geometry import affine, rotation, translation
from hipposeg.io.read import read_image

SMALL = np.arange(48 * 64 * 7).reshape(48, 64, 7)
OBLIQUE = translation((3, -4, 5)) @ rotation(20, 5, 80) @ affine(np.diag([0.8, 1.1, -2.5]))


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def write_series(folder, data, grid, number=1, enhanced=False, compressed=False):
    """Slices are stored out of order, under names with no suffix."""
    folder.mkdir(parents=True, exist_ok=True)
    lps = np.diag([-1, -1, 1, 1]) @ grid
    steps = np.linalg.norm(lps[:3, :2], axis=0)
    cosines = item(ImageOrientationPatient=(lps[:3, :2] / steps).T.ravel().round(8).tolist())
    spacing = item(PixelSpacing=steps[::-1].round(8).tolist())
    order = np.random.default_rng(0).permutation(data.shape[2])
    places = [
        item(ImagePositionPatient=(lps[:3, 3] + z * lps[:3, 2]).round(6).tolist()) for z in order
    ]
    pixels = np.ascontiguousarray(data.T[order], np.uint16)
    for i in range(1 if enhanced else len(order)):
        file = item(PatientName="Doe^Jane", PatientID="ID4711", Modality="MR", SeriesNumber=number)
        file.update({"SeriesDescription": f"scan {number}", "SeriesInstanceUID": f"1.2.{number}"})
        file.SOPClassUID = uid.EnhancedMRImageStorage if enhanced else uid.MRImageStorage
        file.set_pixel_data(pixels if enhanced else pixels[i], "MONOCHROME2", 16)
        if enhanced:
            shared = item(PlaneOrientationSequence=[cosines], PixelMeasuresSequence=[spacing])
            file.SharedFunctionalGroupsSequence = [shared]
            file.PerFrameFunctionalGroupsSequence = [
                item(PlanePositionSequence=[p]) for p in places
            ]
        else:
            for part in (cosines, spacing, places[i]):
                file.update(part)
        if compressed:
            file.compress(uid.RLELossless)
        pydicom.dcmwrite(folder / f"IM{number}_{i}", file, enforce_file_format=True)
    return folder


@pytest.mark.parametrize("how", [{}, {"enhanced": True}, {"compressed": True}])
def test_every_voxel_lands_in_its_place(tmp_path, how):
    scan = read_image(write_series(tmp_path / "é", SMALL, OBLIQUE, **how))
    np.testing.assert_array_equal(scan.on_grid(OBLIQUE, SMALL.shape, order=0), SMALL)


def test_one_of_several_series_is_chosen_and_no_patient_field_gets_out(cli, head, tmp_path):
    write_series(tmp_path / "d", head.data * 10, head.grid, number=4)
    write_series(tmp_path / "d", SMALL, OBLIQUE, number=7)
    ran = cli("predict", "d", "-o", "m.nii")
    assert_refused(ran, "4 'scan 4' (90 images)", "7 'scan 7'", "--series")
    assert cli("predict", "d", "-o", "m.nii", "--series", "4").code == 0
    assert head.agreement(nib.load("m.nii")) > 0.98
    assert cli("predict", "d", "-o", "out", "--series", "SCAN 4").code == 0
    assert head.agreement(nib.load("out/d.nii.gz")) > 0.98
    for file in (tmp_path / "m.nii", *(tmp_path / "out").rglob("*.*")):
        assert file.is_dir() or not any(word in file.read_bytes() for word in (b"Doe^J", b"ID4711"))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.unlink(), "missing or unevenly spaced"),
        (lambda file: file.with_name("copy").write_bytes(file.read_bytes()), "one position"),
        (lambda file: file.write_bytes(file.read_bytes()[:-10]), "truncated"),
    ],
)
def test_a_damaged_series_is_refused(cli, tmp_path, spoil, cause):
    spoil(write_series(tmp_path / "d", SMALL, OBLIQUE) / "IM1_0")
    assert_refused(cli("predict", "d", "-o", "m.nii"), cause)
