"""The DICOM Segmentation, read back with pydicom and highdicom, and checked by dciodvfy."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from highdicom.color import CIELabColor
from highdicom.seg import segread
from pydicom import uid

from dicom_files import OBLIQUE, SMALL, item, make_series, write_files, write_series, zip_folder
from helpers import save
from hipposeg import HipposegError
from hipposeg.core.geometry import affine, transform
from hipposeg.core.structures import COLOURS
from hipposeg.io.dicom.provenance import compression_of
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


def made_of(folder, files, **replaced):
    """The Segmentation of these files, once any bytes in them are replaced. It holds the mask."""
    for path in write_files(folder / "d", files).iterdir():
        for old, new in replaced.items():
            path.write_bytes(path.read_bytes().replace(old.encode(), new.ljust(len(old))))
    scan = read_image(folder / "d")
    write_segmentation(scan, some_mask(scan), folder / "seg.dcm", "härvard")
    seg, mask = read_back(folder / "seg.dcm", scan)
    np.testing.assert_array_equal(mask, some_mask(scan))
    assert is_signed(folder / "seg.dcm")
    return seg


@pytest.mark.parametrize(
    ("declared", "name"),
    [
        (b"\\ISO 2022 IR 87", "A=試験^画像".encode("iso2022_jp")),
        (b"ISO 2022 IR 87", "試験^画像".encode("iso2022_jp")),
        (b"\\ISO 2022 IR 149", b"A=\x1b$)C" + "시험".encode("euc_kr")),
        (b"GBK", "乗^图像".encode("gbk")),  # its second byte is a backslash
        (b"ISO 2022 IR 100", "Prüfung^Bild".encode("latin-1")),
        (b"ISO_IR 192", "Prüfung^Bild".encode("latin-1")),
        (b"UTF-8", "Prüfung^Bild".encode()),
        (b"", "Тест^Скан".encode("cp1251")),
        (b"ISO_IR 6", b"Test^Scan"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom cannot decode an untrue one
def test_a_name_keeps_its_bytes_under_any_character_set_true_or_not(tmp_path, declared, name):
    files = make_series(PatientName="N" * 30, SpecificCharacterSet=["ISO 2022 IR 6"] * 2)
    seg = made_of(tmp_path, files, **{"N" * 30: name, "ISO 2022 IR 6\\ISO 2022 IR 6": declared})
    assert seg.get_item("PatientName").value.rstrip() == name
    assert seg.PatientName == pydicom.dcmread(tmp_path / "d" / "IM1_0").PatientName


def test_malformed_fields_are_passed_on_as_the_archive_has_them(tmp_path):
    files = make_series(PatientWeight="70.00", PatientBirthDate="19500101")
    seg = made_of(tmp_path, files, **{"70.00": b"70 kg", "19500101": b"unknown"})
    assert (seg.get_item("PatientWeight").value, seg.PatientBirthDate) == (b"70 kg ", "unknown")


def rounded_cosines(k, file):
    file.ImageOrientationPatient = np.round(file.ImageOrientationPatient, 2).tolist()
    file.ImageOrientationPatient[0] += 1e-6 * (k % 2)


def new_uids_on_each_slice(k, file):
    file.StudyInstanceUID, file.SeriesInstanceUID = f"1.2.8.{k}", f"1.2.9.{k}"


def one_uid_for_all(k, file):
    file.SOPInstanceUID = "1.2.3"


def lossy_and_anonymised(k, file):
    method = item(CodeValue="113100", CodingSchemeDesignator="DCM", CodeMeaning="Basic profile")
    file.PatientIdentityRemoved, file.DeidentificationMethodCodeSequence = "YES", [method]
    file.SOPClassUID, file.file_meta.TransferSyntaxUID = "1.2.4", uid.ImplicitVRLittleEndian
    if k == 4:
        file.LossyImageCompression, file.LossyImageCompressionRatio = "01", 8
        file.LossyImageCompressionMethod = "ISO_15444_1"


def changed(change):
    files = make_series(**STUDY)
    for k, file in enumerate(files):
        change(k, file)
    return files


def test_rounded_cosines_change_no_volume(tmp_path):
    files = changed(rounded_cosines)
    for k, file in enumerate(files):  # highdicom wants the slices straight behind one another
        normal = np.cross(*np.reshape(files[0].ImageOrientationPatient, (2, 3)))
        file.ImagePositionPatient = (2.5 * k * normal / np.linalg.norm(normal)).round(6).tolist()
    made_of(tmp_path, files)
    volume = segread(tmp_path / "seg.dcm").get_volume(combine_segments=True)
    scan = read_image(tmp_path / "d")
    assert scan.voxel_mm3 == pytest.approx(0.8 * 1.1 * 2.5, 1e-5)
    assert volume.voxel_volume == pytest.approx(scan.voxel_mm3, 1e-5)
    assert np.bincount(volume.array.ravel())[1:].tolist() == [
        (some_mask(scan) == label).sum() for label in (17, 53)
    ]


def test_each_image_is_listed_under_its_own_study(tmp_path):
    files = changed(new_uids_on_each_slice)
    seg = made_of(tmp_path, files)
    listed = {
        (study.StudyInstanceUID, series.SeriesInstanceUID, image.ReferencedSOPInstanceUID)
        for study in (seg, *seg.StudiesContainingOtherReferencedInstancesSequence)
        for series in study.ReferencedSeriesSequence
        for image in series.ReferencedInstanceSequence
    }
    assert listed == {(f.StudyInstanceUID, f.SeriesInstanceUID, f.SOPInstanceUID) for f in files}


def test_an_image_is_referred_to_only_by_a_uid_of_its_own(tmp_path):
    assert "ReferencedSOPInstanceUID" not in {
        element.keyword for element in made_of(tmp_path, changed(one_uid_for_all)).iterall()
    }
    files = make_series()
    for file in files:
        file.file_meta.MediaStorageSOPInstanceUID = file.SOPInstanceUID
        del file.SOPInstanceUID
    listed = made_of(tmp_path, files).ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert {one.ReferencedSOPInstanceUID for one in listed} == {
        file.file_meta.MediaStorageSOPInstanceUID for file in files
    }


@pytest.mark.parametrize("name", ["StudyInstanceUID", "FrameOfReferenceUID", "SeriesInstanceUID"])
def test_a_uid_that_is_not_ascii_counts_as_none(tmp_path, name):
    seg = made_of(tmp_path, changed(lambda k, file: file.add_new(name, "LO", f"匿名{k}")))
    assert all(one.value.is_valid for one in seg.iterall() if one.VR == "UI")


def test_one_lossy_slice_makes_it_lossy(tmp_path):
    seg = made_of(tmp_path, changed(lossy_and_anonymised))
    assert (seg.LossyImageCompression, seg.LossyImageCompressionRatio) == ("01", 8)
    assert seg.DeidentificationMethodCodeSequence[0].CodeValue == "113100"


@pytest.mark.parametrize(
    ("syntax", "stated", "flag"),
    [
        (uid.JPEGExtended12Bit, "00", "01"),
        (uid.JPEG2000, None, "01"),
        (uid.JPEG2000, "00", "00"),
        (uid.JPEG2000Lossless, None, "00"),
    ],
)
def test_a_lossy_encoding_counts_without_its_flag(syntax, stated, flag):
    header = make_series(LossyImageCompression=stated)[0]
    header.file_meta.TransferSyntaxUID = syntax
    assert compression_of([header]).LossyImageCompression == flag


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize(
    "change", [rounded_cosines, new_uids_on_each_slice, one_uid_for_all, lossy_and_anonymised]
)
def test_dciodvfy_finds_no_error(tmp_path, change):
    made_of(tmp_path, changed(change))
    said = subprocess.run(["dciodvfy", tmp_path / "seg.dcm"], capture_output=True).stderr
    assert [line for line in said.splitlines() if not line.startswith(b"Warning")] == [
        b"Segmentation"
    ]


def test_a_scan_that_is_not_dicom_is_refused_unread(tmp_path):
    check_source(write_series(tmp_path / "d"))
    with pytest.raises(HipposegError, match="is not DICOM"):
        check_source(save(tmp_path / "s.nii", np.zeros((1, 1, 1))))
