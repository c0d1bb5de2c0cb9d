"""Which DICOM files make a series, and that each of its voxels lands in its place."""

import bz2
import datetime
import gzip
import lzma
import shutil
import warnings
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from dicom_files import OBLIQUE, SMALL, item, make_series, write_files, write_series, zip_folder
from helpers import assert_refused
from hipposeg import HipposegError
from hipposeg.io.dicom import files as dicom_files
from hipposeg.io.dicom.acquisition import acquisition_of, contrast_of
from hipposeg.io.discover.search import Found, find_scans
from hipposeg.io.read import read_image
from hipposeg.io.source import source_files

SAGITTAL = [0, 1, 0, 0, 0, -1]


def assert_holds(scan, data=SMALL):
    assert scan.data.shape == data.shape
    np.testing.assert_array_equal(scan.on_grid(OBLIQUE, data.shape, order=0), data)


def refusal(path, **options):
    with pytest.raises(HipposegError) as raised:
        read_image(path, **options)
    return str(raised.value)


def classic(folder):
    return write_series(folder)


def enhanced_file(folder):
    return next(write_series(folder, enhanced=True).iterdir())


def compressed(syntax, enhanced):
    def write(folder):
        files = make_series(enhanced=enhanced, SpacingBetweenSlices=0)
        for file in files:
            file.compress(syntax)
        return write_files(folder, files)

    return pytest.param(write, id=syntax.keyword)


def spacing_between_slices_zero(folder):
    return write_series(folder, SpacingBetweenSlices=0, SliceThickness=None)


def no_preamble(folder):
    folder.mkdir()
    for i, file in enumerate(make_series()):
        del file.file_meta
        file.save_as(folder / str(i), implicit_vr=i % 2 == 0, little_endian=True)
    return folder


def new_uids_for_each_slice(folder):
    files = make_series()
    for i, file in enumerate(files):
        file.SeriesInstanceUID, file.StudyInstanceUID = f"1.3.{i}", f"1.4.{i}"
    return write_files(folder, files)


def a_scale_for_each_frame(folder):
    (file,) = make_series(enhanced=True)
    pixels = file.pixel_array.copy()
    for i, frame in enumerate(file.PerFrameFunctionalGroupsSequence):
        frame.PixelValueTransformationSequence = [item(RescaleSlope=0.5, RescaleIntercept=-i)]
        pixels[i] = 2 * (pixels[i] + i)
    file.PixelData = pixels.tobytes()
    return write_files(folder, [file])


def shown_inverted(folder):
    return write_series(folder, 65535 - SMALL, PhotometricInterpretation="MONOCHROME1")


def goes_on_in_a_subfolder(folder):
    files = make_series()
    write_files(folder / "00000001", files[6:])
    return write_files(folder, files[:6])


def scattered_over_folders(folder):
    for i, file in enumerate(make_series()):
        write_files(folder / str(i % 3), [file], f"{i}-")
    return folder


def with_a_copy_in_a_subfolder(folder):
    shutil.copytree(write_series(folder), folder.with_name("copy"))
    return folder.with_name("copy").rename(folder / "backup").parent


def with_a_localiser_series(folder):
    write_series(folder / "a", SMALL[..., :3], number=9, ImageType=["A", "B", "LOCALIZER"])
    return write_series(folder / "b").parent


def with_its_phase(folder):
    write_files(folder, make_series(SMALL // 2, ImageType=["ORIGINAL", "PRIMARY", "P"]), "phase")
    return write_series(folder, ImageType=["ORIGINAL", "PRIMARY", "M"])


def by_its_dicomdir(folder):
    disc = FileSet()
    study = {"StudyID": "1", "StudyDate": "20200101", "StudyTime": "1200", "InstanceNumber": 1}
    for file in make_series(StudyInstanceUID="1.5", **study):
        disc.add(file)
    disc.write(folder)
    return folder / "DICOMDIR"


def zipped(folder):
    write_series(folder / "study" / "series")
    (folder / "README.txt").write_text("Exported.")
    return zip_folder(folder, folder.with_name("STUDY.ZIP"))


@pytest.mark.parametrize(
    "write",
    [
        *(classic, enhanced_file, spacing_between_slices_zero, no_preamble, shown_inverted),
        *(compressed(uid.RLELossless, False), compressed(uid.JPEGLSLossless, True)),
        *(new_uids_for_each_slice, a_scale_for_each_frame, goes_on_in_a_subfolder, zipped),
        *(scattered_over_folders, with_a_copy_in_a_subfolder, with_a_localiser_series),
        *(with_its_phase, by_its_dicomdir),
    ],
)
def test_every_voxel_lands_in_its_place(tmp_path, write):
    scan = read_image(write(tmp_path / "é"))
    assert_holds(scan)
    assert scan.warnings == ()


def test_what_is_left_out_of_a_series_is_named(tmp_path):
    (raw,) = make_series(SMALL[..., :1], SOPClassUID=uid.RawDataStorage)
    del raw.PixelData
    write_files(tmp_path, [raw], "raw")
    write_files(tmp_path, make_series(SMALL[..., :1], ImageOrientationPatient=SAGITTAL), "plan")
    scan = read_image(write_series(tmp_path))
    assert_holds(scan)
    assert "plan1_0 differs from its series in plane" in scan.notes[0]
    assert "raw1_0 is not an image" in scan.notes[0]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "odd1_0 is a phase image"),
        ({"EchoTime": 90}, "odd1_0 differs from its series"),
        ({"ImagePositionPatient": None}, "odd1_0 has no position"),
        ({"PatientID": "other"}, "missing or unevenly spaced"),
    ],
)
def test_a_slice_of_another_kind_never_fills_a_gap(tmp_path, tags, cause):
    files = make_series()
    files[3].update(tags)
    write_files(tmp_path, [files.pop(3)], "odd")
    assert cause in refusal(write_files(tmp_path, files))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.unlink(), "missing or unevenly spaced"),
        (lambda file: file.with_name("copy").write_bytes(file.read_bytes()), "one position"),
        (lambda file: file.write_bytes(file.read_bytes()[:-10]), "truncated"),
        (lambda file: file.write_bytes(file.read_bytes()[:400]), "truncated"),
    ],
)
def test_a_damaged_series_is_refused(cli, tmp_path, spoil, cause):
    files = make_series()
    write_files(tmp_path / "d", [files.pop(3)], "middle")
    spoil(write_files(tmp_path / "d", files) / "middle1_0")
    assert_refused(cli("predict", "d", "-o", "m.nii"), cause)


def test_a_lost_slice_at_an_end_warns(tmp_path):
    (write_series(tmp_path) / "IM1_7").symlink_to("gone")
    assert "IM1_7 is a dangling link" in read_image(tmp_path).warnings[0]


def test_one_slice_is_refused_with_the_fix(tmp_path):
    assert "2D image. Give the folder" in refusal(write_series(tmp_path) / "IM1_0")


def test_source_files_are_a_folders_own_and_what_goes_on_below(tmp_path):
    own = sorted(goes_on_in_a_subfolder(tmp_path).glob("IM*"))
    other = sorted(write_series(tmp_path / "other", SMALL + 1, number=2).iterdir())
    assert source_files(tmp_path) == [*own, tmp_path / "00000001" / "IM1_0"]
    assert source_files(tmp_path, 2)[-7:] == other
    assert_holds(read_image(tmp_path))
    assert_holds(read_image(tmp_path, series=2), SMALL + 1)


def test_one_of_several_series_is_chosen_and_no_patient_field_gets_out(cli, head, tmp_path):
    write_series(tmp_path / "d", head.data * 10, head.grid, number=4)
    write_series(tmp_path / "d", number=7)
    ran = cli("predict", "d", "-o", "m.nii")
    assert_refused(ran, "4 'scan 4' (90 images)", "7 'scan 7'", "--series")
    assert cli("predict", "d", "-o", "m.nii", "--series", "4").code == 0
    assert head.agreement(nib.load("m.nii")) > 0.98
    assert cli("predict", "d", "-o", "out", "--series", "SCAN 4").code == 0
    assert head.agreement(nib.load("out/d.nii.gz")) > 0.98
    for file in (tmp_path / "m.nii", *(tmp_path / "out").rglob("*.*")):
        assert file.is_dir() or not any(word in file.read_bytes() for word in (b"Doe^J", b"ID4711"))


def test_a_malformed_patient_field_raises_no_warning(tmp_path):
    for file in write_series(tmp_path, PatientID="x" * 64).iterdir():
        file.write_bytes(file.read_bytes().replace(b"LO\x40\0x", b"SH\x40\0x"))
    with pytest.warns(UserWarning, match="exceeds the maximum length"):
        assert pydicom.dcmread(file).PatientID
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        assert_holds(read_image(tmp_path))
        assert (raised, warnings.filters) == ([], before)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Every voxel of a series holds its number."""
    folder = tmp_path_factory.mktemp("study")
    for number, name, slice_mm, tags in [
        (1, "AAHead_Scout", 1, {}),
        (2, "t1_se_tra", 5, {}),
        (3, "t1_mprage", 1.2, {}),
        (4, "t1_mprage", 1, {"ContrastBolusAgent": "Dotarem"}),
        (5, "3D FLAIR", 1, {}),
        (16, "t2_tse_tra", 4, {}),
    ]:
        data, grid = np.full((4, 4, 3), number), np.diag([1, 1, slice_mm, 1])
        tags |= {"SeriesDescription": name, "StudyInstanceUID": "1.9"}
        write_series(folder / f"s{number}", data, grid, number, **tags)
    return folder


@pytest.mark.parametrize(
    ("series", "contrast", "number"),
    [
        *(("auto", "t1", 3), ("AUTO", "auto", 3), ("auto", "t2", 16), ("auto", "flair", 5)),
        *((4, "t1", 4), ("04", "t1", 4), ("flair", "t1", 5), ("_SE_", "t1", 2)),
    ],
)
def test_a_series_is_chosen_by_merit_number_or_part_of_its_name(study, series, contrast, number):
    assert read_image(study, series=series, contrast=contrast).data.max() == number


def test_auto_says_which_and_why_without_a_warning(study):
    scan = read_image(study, series="auto")
    assert scan.warnings == ()
    assert scan.notes[0].startswith("Chose series 3 't1_mprage' (3 images): T1, 1 × 1 × 1.2 mm")
    assert "4 't1_mprage' (3 images) has a contrast agent" in scan.notes[0]
    assert "2 't1_se_tra' (3 images) has thick slices" in scan.notes[0]


def test_an_unclear_choice_is_refused(study, tmp_path):
    assert "2 series that match 'mprage'" in refusal(study, series="mprage")
    assert "has no series '3'" in refusal(study / "s5", series=3)
    write_series(tmp_path, number=1)
    write_series(tmp_path, number=2, PatientID="other")
    assert "2 patients" in refusal(tmp_path, series="auto")


def test_each_echo_of_a_series_can_be_asked_for(tmp_path):
    write_files(tmp_path, make_series(SMALL + 1, EchoTime=12, SeriesDescription="pd+t2"), "a")
    write_files(tmp_path, make_series(EchoTime=96, SeriesDescription="pd+t2"), "b")
    assert "1-2 'pd+t2' (7 images, echo at 96 ms)" in refusal(tmp_path)
    assert_holds(read_image(tmp_path, series="1-2"))
    assert_holds(read_image(tmp_path, series="auto", contrast="t2"))


@pytest.mark.parametrize(
    ("tags", "contrast"),
    [
        ({"SeriesDescription": "Sag T1 FLAIR"}, "t1"),
        ({"SeriesDescription": "t2_tirm_tra_dark-fluid"}, "flair"),
        ({"SeriesDescription": "sT1W_3D_TFE"}, "t1"),
        ({"SeriesDescription": "Sag IR-FSPGR"}, "t1"),
        ({"SeriesDescription": "t2_space_MPR_cor"}, "t2"),
        ({"SeriesDescription": "t1_mp2rage_INV2"}, "other"),
        ({"SeriesDescription": "t1", "Modality": "CT"}, "other"),
        ({"EchoTime": 3, "RepetitionTime": 2300, "InversionTime": 900}, "t1"),
        ({"EchoTime": 390, "RepetitionTime": 5000, "InversionTime": 1800}, "flair"),
        ({"EchoTime": 90, "ScanningSequence": "EP"}, "other"),
        ({}, None),
    ],
)
def test_contrast_is_told_from_name_or_timing(tags, contrast):
    assert contrast_of(item(**tags)) == contrast


def test_the_header_gives_the_acquisition_and_its_warnings(tmp_path):
    tags = {"PatientAge": "030M", "PatientSex": "F", "StudyDate": "20210304"}
    tags |= {"Manufacturer": "GE", "MagneticFieldStrength": 1.494, "ContrastBolusAgent": "Gadovist"}
    scan = read_image(write_series(tmp_path, **tags))
    found = scan.acquisition
    assert (found.age_years, found.sex, found.contrast_agent) == (2.5, "F", True)
    assert (found.date, found.equipment) == (datetime.date(2021, 3, 4), "GE 1.5 T")
    assert ["child" in scan.warnings[0], "contrast agent" in scan.warnings[1]] == [True, True]
    assert "Doe" not in repr(scan) and "4711" not in repr(found)


@pytest.mark.parametrize(
    ("tags", "age", "agent"),
    [
        ({"PatientAge": "000Y", "ContrastBolusAgent": "NONE"}, None, False),
        ({"PatientBirthDate": "20100701", "StudyDate": "20200101"}, 9.5, None),
        ({"PatientBirthDate": "19000101", "StudyDate": "20200101"}, None, None),
        ({"PatientBirthDate": "20200101", "StudyDate": "20200101"}, None, None),
        ({"SeriesDescription": "Ax T1 +C"}, None, True),
        ({"SeriesDescription": "t1_mprage_post_gd"}, None, True),
        ({"SeriesDescription": "T1 pre-GAD"}, None, None),
        ({"ContrastBolusAgentSequence": [item(CodeMeaning="Gadolinium")]}, None, True),
    ],
)
def test_stand_in_values_are_not_believed(tags, age, agent):
    found = acquisition_of(item(**tags))
    assert (found.age_years, found.contrast_agent) == (age, agent)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["../../{}", "/{}", "a\\{}", "same"])
def test_a_zip_is_read_whatever_its_names_and_nothing_is_written(tmp_path, monkeypatch, name):
    place = tmp_path / "a" / "b"
    place.mkdir(parents=True)
    monkeypatch.chdir(place)
    zip_folder(write_series(tmp_path / "d"), place / "s.zip", name.format)
    before = set(tmp_path.rglob("*"))
    assert_holds(read_image(Path("s.zip")))
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("limit", "to", "cause"),
    [
        ("MAX_ZIP_MEMBERS", 6, "7 members, past the limit of 6"),
        ("MAX_ZIP_GB", 1e-5, "unpacks to"),
        ("MAX_MEMBER_GB", 1e-6, "has a member of"),
    ],
)
def test_a_zip_past_a_limit_is_refused(tmp_path, monkeypatch, limit, to, cause):
    monkeypatch.setattr(dicom_files, limit, to)
    assert cause in refusal(zip_folder(write_series(tmp_path / "d"), tmp_path / "s.zip"))


def test_a_bad_zip_is_refused_with_its_cause(tmp_path):
    path = zip_folder(write_series(tmp_path / "d"), tmp_path / "s.zip")
    content = bytearray(path.read_bytes())
    content[3000] ^= 0xFF
    path.write_bytes(content)
    assert "damaged" in refusal(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t1.nii", b"")
    assert "no DICOM images" in refusal(path)


def packed(folder, pack=gzip.compress, suffix=".dcm.gz", **options):
    for file in list(write_series(folder, **options).iterdir()):
        file.with_name(file.name + suffix).write_bytes(pack(file.read_bytes()))
        file.unlink()
    return folder


@pytest.mark.parametrize(
    ("pack", "suffix"), [(gzip.compress, ".dcm.gz"), (gzip.compress, "a"), (bz2.compress, ".BZ2")]
)
def test_packed_slices_are_read_in_a_folder_and_in_a_zip(tmp_path, pack, suffix):
    folder = packed(tmp_path / "d", pack, suffix)
    archive = zip_folder(folder, tmp_path / "s.zip")
    assert_holds(read_image(folder))
    assert_holds(read_image(archive))
    assert source_files(folder) == sorted(folder.iterdir())
    found = find_scans(tmp_path)
    assert (found.scans, found.unusable) == ([Found(folder), Found(archive)], [])
    assert_holds(read_image(next(packed(tmp_path / "e", pack, suffix, enhanced=True).iterdir())))


def test_packed_copies_beside_their_slices_are_no_second_volume(tmp_path):
    folder = write_series(tmp_path / "d")
    slices = sorted(folder.iterdir())
    for file in slices:
        file.with_suffix(".gz").write_bytes(gzip.compress(file.read_bytes()))
    assert_holds(read_image(folder))
    assert_holds(read_image(zip_folder(folder, tmp_path / "s.zip")))
    found = find_scans(folder)
    assert (found.scans, found.unusable, source_files(folder)) == ([Found(folder)], [], slices)


def test_packed_slices_that_cannot_be_read_are_named_with_the_fix(tmp_path, monkeypatch):
    assert "Unpack it" in refusal(packed(tmp_path / "x", lzma.compress, ".dcm.xz"))
    folder = packed(tmp_path / "d")
    name = f"IM1_{np.random.default_rng(1).permutation(7)[3]}.dcm.gz"  # the middle one
    (folder / name).write_bytes((folder / name).read_bytes()[:-8] + bytes(8))
    assert f"{name} is truncated" in refusal(folder)
    monkeypatch.setattr(dicom_files, "MAX_MEMBER_GB", 1e-6)
    assert "unpacks past the limit" in refusal(folder)
    assert "unpacks past the limit" in find_scans(folder).unusable[0].reason


@pytest.mark.parametrize("compressed", [False, True])
def test_what_describes_the_pixels_is_implied_or_named(tmp_path, compressed):
    files = make_series()
    for file in files:
        if compressed:
            file.compress(uid.RLELossless)
        del file.SamplesPerPixel, file.PhotometricInterpretation, file.HighBit
    assert_holds(read_image(write_files(tmp_path, files)))
    del files[2].PixelRepresentation
    assert "lacks Pixel Representation" in refusal(write_files(tmp_path, files))


def test_12_bit_jpeg_is_decoded_without_a_word_from_gdcm(tmp_path, capfd):
    segments = [
        "ffd8 ffdb 0043 00" + "01" * 64,  # no quantisation
        "ffc1 000b 0c 0008 0008 01 011100",  # 8 × 8 pixels of 12 bits
        "ffc4 0014 00 01" + "00" * 15 + "0d  ffc4 0014 10 01" + "00" * 16,  # one code in each table
        "ffda 0008 01 0100 003f00 7701 ffd9",  # a flat block, 952 above the middle grey
    ]
    files = make_series(SMALL[:8, :8], BitsStored=12, HighBit=11)
    for file in files:
        file.PixelData = encapsulate([bytes.fromhex("".join(segments))])
        file.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    scan = read_image(write_files(tmp_path, files))
    assert (np.unique(scan.data).tolist(), capfd.readouterr().err) == ([3000], "")
