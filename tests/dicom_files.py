"""Write DICOM series for tests."""

import zipfile

import numpy as np
import pydicom
from pydicom import Dataset, uid

from hipposeg.core.geometry import affine, rotation, translation

SMALL = np.arange(45 * 63 * 7).reshape(45, 63, 7)
OBLIQUE = translation((3, -4, 5)) @ rotation(20, 5, 80) @ affine(np.diag([0.8, 1.1, -2.5]))


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def make_series(data=SMALL, grid=OBLIQUE, number=1, enhanced=False, **tags):
    """A dataset for each slice, in the array's order; or one, with its frames shuffled."""
    lps = np.diag([-1, -1, 1, 1]) @ grid
    steps = np.linalg.norm(lps[:3, :2], axis=0)
    cosines = item(ImageOrientationPatient=(lps[:3, :2] / steps).T.ravel().round(6).tolist())
    spacing = item(PixelSpacing=steps[::-1].round(8).tolist())
    count = data.shape[2]
    order = np.random.default_rng(0).permutation(count) if enhanced else np.arange(count)
    places = [
        item(ImagePositionPatient=(lps[:3, 3] + z * lps[:3, 2]).round(6).tolist()) for z in order
    ]
    pixels = np.ascontiguousarray(data.T[order], np.uint16)
    files = []
    for i in range(1 if enhanced else count):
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
                file.update({element.keyword: element.value for element in part})
        file.update(tags)
        files.append(file)
    return files


def write_files(folder, files, prefix="IM"):
    """Under names with no suffix, whose order is not that of the slices."""
    folder.mkdir(parents=True, exist_ok=True)
    for i, file in zip(np.random.default_rng(1).permutation(len(files)), files, strict=True):
        pydicom.dcmwrite(
            folder / f"{prefix}{file.SeriesNumber}_{i}", file, enforce_file_format=True
        )
    return folder


def write_series(folder, *arguments, **options):
    return write_files(folder, make_series(*arguments, **options))


def zip_folder(folder, path, name=None):
    """`name` turns a file's path within `folder` into its name in the zip."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(filter(lambda file: file.is_file(), folder.rglob("*"))):
            member = file.relative_to(folder).as_posix()
            archive.writestr(name(member) if name else member, file.read_bytes())
    return path
