"""What a DICOM object says of the series that it is derived from."""

from collections.abc import Sequence

from pydicom import Dataset, uid

from hipposeg.io.dicom.elements import copied, is_ascii, item
from hipposeg.io.dicom.frames import text
from hipposeg.io.dicom.series import group
from hipposeg.io.scan import SourceSlice

MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator"),
)
# What else an archive files by, and the marks of an anonymiser and of a trial.
MAY_BE_ABSENT = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "TypeOfPatientID"),
    *("OtherPatientIDsSequence", "OtherPatientNames", "PatientAge", "PatientSize", "PatientWeight"),
    *("StudyDescription", "IssuerOfAccessionNumberSequence", "ProcedureCodeSequence"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
    *("ClinicalTrialSponsorName", "ClinicalTrialProtocolID", "ClinicalTrialProtocolName"),
    *("ClinicalTrialSiteID", "ClinicalTrialSiteName", "ClinicalTrialSubjectID"),
    *("ClinicalTrialSubjectReadingID", "ClinicalTrialTimePointID"),
    *("ClinicalTrialTimePointDescription", "LongitudinalTemporalInformationModified"),
)
ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
LOSSY_UNLESS_DENIED = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.JPEG2000MC, uid.HTJ2K)


def patient_and_study(header: Dataset) -> Dataset:
    """As the archive has them. A study or frame of reference that was removed gets a new UID."""
    made = item(**dict.fromkeys(MAY_BE_EMPTY))
    made.update(copied(header, (*MAY_BE_EMPTY, *MAY_BE_ABSENT)))
    if text(header, "SpecificCharacterSet") and not is_ascii(made):
        made.update(copied(header, ["SpecificCharacterSet"]))
    for name in ("StudyInstanceUID", "FrameOfReferenceUID"):
        setattr(made, name, _uid(header, name) or uid.generate_uid())
    return made


def compression_of(headers: Sequence[Dataset]) -> Dataset:
    """What is derived from any lossy image is lossy too (PS3.3 C.8.20.2.2)."""
    lossy = next(filter(_is_lossy, headers), None)
    if lossy is None:
        return item(LossyImageCompression="00")
    stated = ("LossyImageCompressionRatio", "LossyImageCompressionMethod")
    made = copied(lossy, [name for name in stated if text(lossy, name)])
    made.LossyImageCompression = "01"
    return made


def references_to(slices: Sequence[SourceSlice], study: str) -> tuple[Dataset, list[Dataset]]:
    """The list of the source images for an object in `study` (PS3.3 C.12.2), and each slice's item.

    Both are empty where an anonymiser has left no UIDs that tell the images apart. A viewer then
    goes by position, while with one UID for all it would show everything on one slice.
    """
    headers = list({id(header): header for header, _ in slices}.values())
    if len({_sop_uid(header, "Instance") for header in headers} - {""}) < len(headers):
        return Dataset(), []
    listed = item(SourceImageSequence=list(map(_reference, headers)))
    others = []
    for members in group(headers, lambda header: _uid(header, "StudyInstanceUID") or study):
        own = _uid(members[0], "StudyInstanceUID") or study
        if own == study:
            listed.ReferencedSeriesSequence = _by_series(members)
        else:
            others.append(item(StudyInstanceUID=own, ReferencedSeriesSequence=_by_series(members)))
    if others:
        listed.StudiesContainingOtherReferencedInstancesSequence = others
    return listed, [_reference(header, frame) for header, frame in slices]


def _is_lossy(header: Dataset) -> bool:
    """A program that compresses does not always set the flag."""
    flag = text(header, "LossyImageCompression")
    syntax = text(header.file_meta, "TransferSyntaxUID")
    if flag in ("01", "1") or syntax in ALWAYS_LOSSY:
        return True
    return not flag and syntax in LOSSY_UNLESS_DENIED


def _by_series(headers: list[Dataset]) -> list[Dataset]:
    return [
        item(
            SeriesInstanceUID=_uid(members[0], "SeriesInstanceUID") or uid.generate_uid(),
            ReferencedInstanceSequence=list(map(_reference, members)),
        )
        for members in group(headers, lambda header: _uid(header, "SeriesInstanceUID"))
    ]


def _reference(header: Dataset, frame: int | None = None) -> Dataset:
    is_enhanced = "PerFrameFunctionalGroupsSequence" in header
    usual = uid.EnhancedMRImageStorage if is_enhanced else uid.MRImageStorage
    made = item(
        ReferencedSOPClassUID=_sop_uid(header, "Class") or usual,
        ReferencedSOPInstanceUID=_sop_uid(header, "Instance"),
    )
    if is_enhanced and frame is not None:
        made.ReferencedFrameNumber = frame + 1
    return made


def _sop_uid(header: Dataset, kind: str) -> str:
    """An image's SOP "Class" or "Instance" UID. Its file's meta header has a copy of each."""
    return _uid(header, f"SOP{kind}UID") or _uid(header.file_meta, f"MediaStorageSOP{kind}UID")


def _uid(header: Dataset, name: str) -> str:
    """As the archive has it, even if malformed. Empty if it is absent or not ASCII."""
    found = text(header, name)
    return found if found.isascii() else ""
