"""The DICOM Segmentation, read back with pydicom alone."""

import numpy as np
import pydicom
import pytest
from highdicom.color import CIELabColor

from dicom_files import OBLIQUE, SMALL, make_series, write_files, write_series, zip_folder
from helpers import save
from hipposeg import HipposegError
from hipposeg.core.geometry import affine, transform
from hipposeg.core.structures import COLOURS
from hipposeg.io.dicom_seg import check_source, encode_segmentation, is_signed
from hipposeg.io.read import read_image
from hipposeg.io.scan import LPS_TO_RAS

SIDES = {"7771000": 17, "24028007": 53}  # SNOMED CT's left and right
STUDY = {"StudyInstanceUID": "1.7", "FrameOfReferenceUID": "1.8"}
STUDY |= {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Müller^Zoë"}


def write_segmentation(scan, mask, path, *about):
    path.write_bytes(encode_segmentation(scan, mask, path, *about))


def some_mask(scan):
    mask = np.zeros(scan.data.shape, np.uint8)
    mask[3:20, 5:11, 1:4] = 17
    mask[25:33, 30:61, 3:7] = 53
    return mask * (np.random.default_rng(0).random(mask.shape) < 0.7)


def read_back(path, scan):
    """Each frame is put on the scan's grid by its own geometry, and labelled by its coded side."""
    seg, mask = pydicom.dcmread(path), np.zeros(scan.data.shape, np.uint8)
    shared = seg.SharedFunctionalGroupsSequence[0]
    cosines = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    steps = cosines * np.array(shared.PixelMeasuresSequence[0].PixelSpacing)[::-1, None]
    for pixels, frame in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        segment = frame.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        number = segment[0].ReferencedSegmentNumber
        coded = seg.SegmentSequence[number - 1].SegmentedPropertyTypeCodeSequence[0]
        assert (coded.CodingSchemeDesignator, coded.CodeValue) == ("SCT", "5366008")
        points = np.argwhere(pixels.T) @ steps + frame.PlanePositionSequence[0].ImagePositionPatient
        voxels = transform(np.linalg.inv(scan.voxel_to_world) @ LPS_TO_RAS, points)
        np.testing.assert_allclose(voxels, voxels.round(), atol=0.01)
        side = coded.SegmentedPropertyTypeModifierCodeSequence[0].CodeValue
        mask[tuple(voxels.round().astype(int).T)] = SIDES[side]
    return seg, mask


@pytest.mark.parametrize("enhanced", [False, True])
def test_it_has_the_masks_voxels_in_the_sources_study(tmp_path, enhanced):
    files = make_series(enhanced=enhanced, **STUDY)
    scan = read_image(zip_folder(write_files(tmp_path / "d", files), tmp_path / "s.zip"))
    write_segmentation(scan, some_mask(scan), tmp_path / "seg.dcm", "harvard", "warn")
    seg, mask = read_back(tmp_path / "seg.dcm", scan)
    np.testing.assert_array_equal(mask, some_mask(scan))
    assert {name: seg.get(name) for name in STUDY} == STUDY
    assert (seg.PatientID, seg.ReferencedSeriesSequence[0].SeriesInstanceUID) == ("ID4711", "1.2.1")
    assert "warn" in seg.ContentDescription
    shown = [
        CIELabColor.from_dicom_value(s.RecommendedDisplayCIELabValue) for s in seg.SegmentSequence
    ]
    np.testing.assert_allclose([colour.to_rgb() for colour in shown], [*COLOURS.values()], atol=1)
    sources = {file.SOPInstanceUID: file for file in files}
    for frame in seg.PerFrameFunctionalGroupsSequence:
        reference = frame.DerivationImageSequence[0].SourceImageSequence[0]
        source = sources[reference.ReferencedSOPInstanceUID]
        assert reference.ReferencedSOPClassUID == source.SOPClassUID
        if enhanced:
            groups = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1]
            source = groups.PlanePositionSequence[0]
        assert frame.PlanePositionSequence[0].ImagePositionPatient == source.ImagePositionPatient


def test_a_stripped_and_tilted_series_with_one_side_gets_one_segment(tmp_path):
    files = make_series(SMALL, OBLIQUE @ affine([[1, 0, 0], [0, 1, 0.4], [0, 0, 1]]))
    for file in files:
        del file.PatientName, file.PatientID, file.SeriesInstanceUID
        file.ImageOrientationPatient = np.round(file.ImageOrientationPatient, 4).tolist()
    scan = read_image(write_files(tmp_path, files))
    right = some_mask(scan) * (some_mask(scan) == 53)
    write_segmentation(scan, right, tmp_path / "seg.dcm", "harvard")
    seg, mask = read_back(tmp_path / "seg.dcm", scan)
    np.testing.assert_array_equal(mask, right)
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == ["Right hippocampus"]
    assert [is_signed(tmp_path / name) for name in ("seg.dcm", "IM1_0")] == [True, False]
    np.testing.assert_array_equal(read_image(tmp_path).data, scan.data)  # it is no slice


def test_a_scan_that_is_not_dicom_is_refused_unread(tmp_path):
    check_source(write_series(tmp_path / "d"))
    with pytest.raises(HipposegError, match="is not DICOM"):
        check_source(save(tmp_path / "s.nii", np.zeros((1, 1, 1))))
