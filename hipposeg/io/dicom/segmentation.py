"""Build a DICOM Segmentation (PS3.3 A.51) of a series.

It needs nothing of a header but what reading the series needed, so no header can stop it.
"""

import datetime
from collections.abc import Iterable, Sequence
from typing import SupportsFloat

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.pixels.utils import pack_bits
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from hipposeg.core.geometry import Array
from hipposeg.core.structures import COLOURS
from hipposeg.io.dicom.elements import code, item
from hipposeg.io.dicom.frames import frame_value, number, value, words
from hipposeg.io.dicom.provenance import compression_of, patient_and_study, references_to
from hipposeg.io.scan import LPS_TO_RAS, Scan, SourceSlice

SERIES_NUMBER_OFFSET = 1000
LATERALITY = {"left": "7771000", "right": "24028007"}  # in SNOMED CT
SRGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)
# The frames are ordered by these attributes, each of which lies in a functional group.
DIMENSIONS = {
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
    "ImagePositionPatient": "PlanePositionSequence",
}


def segmentation(
    scan: Scan, sides: dict[str, Array], maker: str, version: str, model: str, status: str
) -> Dataset:
    """A binary segment for each of `sides`: "left" or "right", and its mask on the scan's grid."""
    first, now = scan.dicom_slices[0].header, datetime.datetime.now()
    made = patient_and_study(first)
    made.update(compression_of([header for header, _ in scan.dicom_slices]))
    listed, references = references_to(scan.dicom_slices, made.StudyInstanceUID)
    made.update(listed)
    made.update(_frames(scan, list(sides.values()), references))
    algorithm = item(
        AlgorithmFamilyCodeSequence=code("DCM", "123110", "Artificial Intelligence"),
        AlgorithmName=maker,
        AlgorithmVersion=version,
        AlgorithmParameters=f"model={_plain(model)}",
    )
    series_number = int(number(value(first, "SeriesNumber")) or 0) % 10**9 + SERIES_NUMBER_OFFSET
    verdict = f"Verdict: {status}. " if status else ""
    described = item(
        SOPClassUID=uid.SegmentationStorage,
        SOPInstanceUID=uid.generate_uid(),
        InstanceNumber=1,
        Modality="SEG",
        SeriesInstanceUID=uid.generate_uid(),
        SeriesNumber=series_number,
        SeriesDescription=f"Hippocampi ({maker}, for research)",
        Manufacturer=maker,
        ManufacturerModelName=maker,
        DeviceSerialNumber="0",
        SoftwareVersions=version,
        ContentDate=f"{now:%Y%m%d}",
        ContentTime=f"{now:%H%M%S}",
        ContentLabel="HIPPOCAMPI",
        ContentDescription=f"{verdict}For research only",
        ContentCreatorName=None,
        ImageType=["DERIVED", "PRIMARY"],
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=[_segment(n, side, maker, algorithm) for n, side in enumerate(sides, 1)],
    )
    made.update(described)
    made.file_meta = FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    return made


def _plain(name: str) -> str:
    """A file's name as text that any character set holds, without its folders."""
    return name.rsplit("/", 1)[-1].encode("ascii", "replace").decode()


def _segment(segment: int, side: str, maker: str, algorithm: Dataset) -> Dataset:
    hippocampus = code("SCT", "5366008", "Hippocampus")
    laterality = code("SCT", LATERALITY[side], side.capitalize())
    hippocampus[0].SegmentedPropertyTypeModifierCodeSequence = laterality
    return item(
        SegmentNumber=segment,
        SegmentLabel=f"{side.capitalize()} hippocampus",
        SegmentedPropertyCategoryCodeSequence=code("SCT", "91723000", "Anatomical Structure"),
        SegmentedPropertyTypeCodeSequence=hippocampus,
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=maker,
        SegmentationAlgorithmIdentificationSequence=[algorithm],
        RecommendedDisplayCIELabValue=_cielab(COLOURS[side]),
    )


def _cielab(colour: Sequence[int]) -> list[int]:
    """An sRGB colour as L*, a* and b*, each scaled to 16 bits (PS3.3 C.10.7.1.1)."""
    shown = np.divide(colour, 255)
    light = np.where(shown > 0.04045, ((shown + 0.055) / 1.055) ** 2.4, shown / 12.92)
    x, y, z = np.cbrt(SRGB_TO_XYZ @ light / SRGB_TO_XYZ.sum(axis=1))  # no colour is near black
    shares = (116 * y - 16) / 100, (500 * (x - y) + 128) / 255, (200 * (y - z) + 128) / 255
    return [round(0xFFFF * share) for share in shares]


def _frames(scan: Scan, masks: list[Array], references: list[Dataset]) -> Dataset:
    """A frame for each slice of each mask that is not empty, where its source slice lies."""
    drawn = [(n, k) for n, mask in enumerate(masks) for k in np.flatnonzero(mask.any(axis=(0, 1)))]
    ranks = {k: rank for rank, k in enumerate(sorted({k for _, k in drawn}), 1)}
    frames = []
    for n, k in drawn:
        position = _stored(scan.dicom_slices[k], "PlanePositionSequence", "ImagePositionPatient")
        frame = item(
            FrameContentSequence=[item(DimensionIndexValues=[n + 1, ranks[k]])],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=n + 1)],
            PlanePositionSequence=[item(ImagePositionPatient=_decimals(position))],
        )
        if references:
            frame.DerivationImageSequence = [_derived_from(references[k])]
        frames.append(frame)
    spacing = abs(_stored(scan.dicom_slices[0], "PixelMeasuresSequence", "PixelSpacing"))
    steps = (LPS_TO_RAS @ scan.voxel_to_world)[:3, :2].T
    apart_mm = _decimals([scan.voxel_mm3 / np.linalg.norm(np.cross(*steps))])
    measures = item(
        PixelSpacing=_decimals(spacing), SliceThickness=apart_mm, SpacingBetweenSlices=apart_mm
    )
    orientation = item(ImageOrientationPatient=_decimals((steps / spacing[::-1, None]).ravel()))
    organisation = uid.generate_uid()
    made = item(
        SharedFunctionalGroupsSequence=[
            item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])
        ],
        PerFrameFunctionalGroupsSequence=frames,
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organisation,
                DimensionIndexPointer=Tag(name),
                FunctionalGroupPointer=Tag(macro),
            )
            for name, macro in DIMENSIONS.items()
        ],
        NumberOfFrames=len(frames),
        Columns=scan.data.shape[0],
        Rows=scan.data.shape[1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
    )
    made.add_new("PixelData", "OB", pack_bits(np.stack([masks[n][..., k].T for n, k in drawn])))
    return made


def _stored(source: SourceSlice, macro: str, name: str) -> Array:
    return np.array(words(frame_value(*source, macro, name)), float)


def _decimals(numbers: Iterable[SupportsFloat]) -> list[str]:
    """As text of the length that DICOM allows."""
    return [format_number_as_ds(round(float(one), 10)) for one in numbers]


def _derived_from(reference: Dataset) -> Dataset:
    purpose = code("DCM", "121322", "Source image for image processing operation")
    source = item(SpatialLocationsPreserved="YES", PurposeOfReferenceCodeSequence=purpose)
    source.update(reference)
    derivation = code("DCM", "113076", "Segmentation")
    return item(SourceImageSequence=[source], DerivationCodeSequence=derivation)
