"""Decode a DICOM file's pixels: pydicom for plain ones, GDCM in SimpleITK for compressed ones."""

import tempfile
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.datadict import dictionary_description, dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.pixels.utils import pixel_array

from hipposeg.core.errors import HipposegError
from hipposeg.core.geometry import Array
from hipposeg.io.dicom.files import File
from hipposeg.io.dicom.frames import frame_count, number, text, value
from hipposeg.io.scan import damaged

PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
LAYOUT = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
UNDEFINED_LENGTH = 0xFFFFFFFF


def read_pixels(file: File) -> tuple[Dataset, Array]:
    """The header alone, and the stored values as (frame, row, column), bright where high."""
    truncated = HipposegError("is truncated: its pixels are cut short. Copy it again.", file.path)
    try:
        header = file.read(pixels=True)
    except EOFError as error:
        raise truncated from error
    except NotImplementedError as error:
        raise damaged("an attribute of its header has no known type", file.path) from error
    name = next((name for name in PIXELS if name in header), None)
    raw = header.get_item(name, keep_deferred=True) if name else None
    if name is None or raw is None or not raw.value:
        raise truncated
    if isinstance(raw, RawDataElement) and len(raw.value) < raw.length < UNDEFINED_LENGTH:
        raise truncated
    syntax = uid.UID(text(header.file_meta, "TransferSyntaxUID"))
    if not syntax:  # a file with no preamble has no file meta either
        syntax = header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    _check_layout(header, name, file.path)
    if syntax in uid.UncompressedTransferSyntaxes:
        try:
            pixels = pixel_array(header)
        except (ValueError, NotImplementedError) as error:
            how = "its pixels do not fit its Rows, Columns, Number of Frames and bits"
            raise damaged(how, file.path) from error
    else:
        pixels = _decompress(header, syntax, file.path)
    del header[name]
    count = frame_count(header)
    pixels = pixels.reshape(-1, header.Rows, header.Columns)[:count]
    if len(pixels) < count:
        raise truncated
    if text(header, "PhotometricInterpretation") == "MONOCHROME1":  # shown dark where high
        highest = -1 if header.PixelRepresentation else 2**header.BitsStored - 1
        pixels = highest - pixels
    return header, pixels


def _check_layout(header: Dataset, pixels: str, path: Path) -> None:
    """Some programs leave out what follows from the rest. Any other gap is named."""
    implied: dict[str, object] = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    needed = ["BitsAllocated"]
    if pixels == "PixelData":
        needed += ["BitsStored", "PixelRepresentation"]
        implied["HighBit"] = int(number(value(header, "BitsStored")) or 1) - 1
    for name in needed:
        if not isinstance(value(header, name), int):
            raise damaged(f"its header lacks {dictionary_description(name)}", path)
    for name, usual in implied.items():
        if value(header, name) is None:
            header.add_new(name, dictionary_VR(name), usual)


def _decompress(header: Dataset, syntax: uid.UID, path: Path) -> Array:
    """GDCM gets a copy of the pixels alone: no geometry to stumble on, and no patient field."""
    import SimpleITK as sitk

    from hipposeg.io.formats.itk import itk_reader

    bare = Dataset()
    for name in (*LAYOUT, "PixelData"):
        bare[name] = header[name]
    if syntax == uid.JPEGExtended12Bit and (bare.BitsStored, bare.PixelRepresentation) == (12, 0):
        bare.add_new("BitsAllocated", "US", 12)  # or GDCM tries 16, and prints that this fails
    bare.NumberOfFrames, bare.SamplesPerPixel = frame_count(header), 1
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = uid.generate_uid()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    with tempfile.TemporaryDirectory(prefix="hipposeg-") as folder:
        copy = Path(folder, "pixels.dcm")
        try:
            bare.save_as(copy, enforce_file_format=True)
            with itk_reader(copy, "GDCM") as reader:
                return np.asarray(sitk.GetArrayFromImage(reader.Execute()))
        except (RuntimeError, ValueError) as error:
            raise HipposegError(
                f"has pixels stored as {syntax.name}, which could not be decoded. "
                "Export the series uncompressed, or convert it with dcm2niix.",
                path,
            ) from error
