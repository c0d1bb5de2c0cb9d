"""Write a scan as the DICOM series that a scanner would give."""

import nibabel as nib
import numpy as np
import pydicom


def write_series(scan, folder, number, count=None):
    """The first `count` axial slices, or all, of an 8-bit RAS scan with 2 mm voxels."""
    image = nib.load(scan)
    folder.mkdir(exist_ok=True)
    for z, pixels in enumerate(np.ascontiguousarray(np.asarray(image.dataobj).T)[:count]):
        file = pydicom.Dataset()
        file.SOPClassUID, file.Modality = pydicom.uid.MRImageStorage, "MR"
        file.StudyInstanceUID, file.FrameOfReferenceUID = "1.2", "1.3"
        file.SeriesNumber, file.SeriesInstanceUID = number, f"1.2.{number}"
        file.ImageOrientationPatient, file.PixelSpacing = [-1, 0, 0, 0, -1, 0], [2, 2]
        file.ImagePositionPatient = list((image.affine @ [0, 0, z, 1])[:3] * [-1, -1, 1])
        file.SOPInstanceUID = f"1.2.{number}.{z}"
        file.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
        file.save_as(folder / f"{number}-{z}.dcm", enforce_file_format=True)
    return folder
