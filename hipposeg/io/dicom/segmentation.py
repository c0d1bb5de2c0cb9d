"""Build a DICOM Segmentation (PS3.3 A.51) of a series, through highdicom.

highdicom is given a plain single-frame stand-in for each slice, so that classic, enhanced and
anonymised series all take one path. The references are then pointed at the real images.
"""

import highdicom as hd
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from hipposeg.core.geometry import Array
from hipposeg.core.structures import COLOURS
from hipposeg.io.dicom.frames import frame_value, number, text, value, words
from hipposeg.io.dicom.series import group
from hipposeg.io.scan import Scan, SourceSlice

SERIES_NUMBER_OFFSET = 1000
LONGEST_TEXT = 64  # of a DICOM long string
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator"),
)
GEOMETRY = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
}


def segmentation(
    scan: Scan, sides: dict[str, Array], maker: str, version: str, model: str, status: str
) -> Dataset:
    """A binary segment for each of `sides`: "left" or "right", and its mask on the scan's grid."""
    first = scan.dicom_slices[0].header
    numbered = np.zeros(scan.data.shape[::-1], np.uint8)
    for segment, mask in enumerate(sides.values(), 1):
        numbered[mask.T] = segment
    algorithm = hd.AlgorithmIdentificationSequence(
        maker, codes.DCM.ArtificialIntelligence, version, parameters={"model": _plain(model)}
    )
    stand_ins = _stand_ins(scan)
    verdict = f"Verdict: {status}. " if status else ""
    made = hd.seg.Segmentation(
        source_images=stand_ins,
        pixel_array=numbered,
        segmentation_type="BINARY",
        segment_descriptions=[_segment(n, side, algorithm) for n, side in enumerate(sides, 1)],
        series_instance_uid=uid.generate_uid(),
        series_number=int(number(value(first, "SeriesNumber")) or 0) % 10**9 + SERIES_NUMBER_OFFSET,
        sop_instance_uid=uid.generate_uid(),
        instance_number=1,
        manufacturer=maker,
        manufacturer_model_name=maker,
        software_versions=version,
        device_serial_number="0",
        content_label="HIPPOCAMPI",
        content_description=f"{verdict}For research only",
        series_description=f"Hippocampi ({maker}, for research)",
    )
    made.copy_patient_and_study_information(first)  # as the archive has them, even if malformed
    made.StudyInstanceUID = stand_ins[0].StudyInstanceUID
    pairs = zip(stand_ins, scan.dicom_slices, strict=True)
    _refer_to_sources(made, {stand_in.SOPInstanceUID: source for stand_in, source in pairs})
    return made


def _plain(name: str) -> str:
    """A file's name as text that any character set holds, without its folders."""
    return name.rsplit("/", 1)[-1].encode("ascii", "replace").decode()[:LONGEST_TEXT]


def _segment(
    segment: int, side: str, algorithm: hd.AlgorithmIdentificationSequence
) -> hd.seg.SegmentDescription:
    description = hd.seg.SegmentDescription(
        segment_number=segment,
        segment_label=f"{side.capitalize()} hippocampus",
        segmented_property_category=codes.SCT.AnatomicalStructure,
        segmented_property_type=codes.SCT.Hippocampus,
        algorithm_type="AUTOMATIC",
        algorithm_identification=algorithm,
        display_color=hd.color.CIELabColor.from_rgb(*COLOURS[side]),
    )
    coded = description.SegmentedPropertyTypeCodeSequence[0]
    coded.SegmentedPropertyTypeModifierCodeSequence = [
        hd.sr.CodedConcept.from_code(getattr(codes.SCT, side.capitalize()))
    ]
    return description


def _stand_ins(scan: Scan) -> list[Dataset]:
    """A study or frame of reference that an anonymiser removed gets a new UID."""
    first = scan.dicom_slices[0].header
    shared = Dataset()
    for name in MAY_BE_EMPTY:
        setattr(shared, name, None)
    for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(shared, name, text(first, name) or uid.generate_uid())
    if value(first, "SpecificCharacterSet"):
        shared.SpecificCharacterSet = first.SpecificCharacterSet
    shared.SOPClassUID, shared.Modality = uid.MRImageStorage, "MR"
    shared.Rows, shared.Columns = first.Rows, first.Columns
    apart_mm = scan.voxel_mm3 / np.linalg.norm(np.cross(*scan.voxel_to_world[:3, :2].T))
    shared.SliceThickness = shared.SpacingBetweenSlices = DSfloat(round(apart_mm, 6), True)
    stand_ins = []
    for header, frame in scan.dicom_slices:
        one = Dataset()
        one.update(shared)
        one.SOPInstanceUID, one.file_meta = uid.generate_uid(), FileMetaDataset()
        for name, macro in GEOMETRY.items():
            stored = words(frame_value(header, frame, macro, name))
            setattr(one, name, [DSfloat(float(part), auto_format=True) for part in stored])
        stand_ins.append(one)
    return stand_ins


def _refer_to_sources(made: Dataset, sources: dict[str, SourceSlice]) -> None:
    """Replace each reference to a stand-in, whose UID is a key of `sources`."""

    def point(item: Dataset, header: Dataset) -> Dataset:
        item.ReferencedSOPClassUID = text(header, "SOPClassUID")
        item.ReferencedSOPInstanceUID = text(header, "SOPInstanceUID")
        return item

    items = [
        groups.DerivationImageSequence[0].SourceImageSequence[0]
        for groups in made.PerFrameFunctionalGroupsSequence
    ]
    # All are looked up before any is changed: the two sides share the item of a slice.
    for item, (header, frame) in [(one, sources[one.ReferencedSOPInstanceUID]) for one in items]:
        point(item, header)
        if "PerFrameFunctionalGroupsSequence" in header:
            item.ReferencedFrameNumber = frame + 1
    headers = list({id(header): header for header, _ in sources.values()}.values())
    made.SourceImageSequence = [point(Dataset(), header) for header in headers]
    fallback = made.ReferencedSeriesSequence[0].SeriesInstanceUID
    made.ReferencedSeriesSequence = []
    for members in group(headers, lambda header: text(header, "SeriesInstanceUID")):
        series = Dataset()
        series.SeriesInstanceUID = text(members[0], "SeriesInstanceUID") or fallback
        series.ReferencedInstanceSequence = [point(Dataset(), header) for header in members]
        made.ReferencedSeriesSequence.append(series)
