"""SimpleITK's readers, for NRRD, MetaImage and compressed DICOM."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import SimpleITK as sitk

from hipposeg.core.errors import HipposegError


@contextmanager
def itk_reader(path: Path, kind: Literal["Nrrd", "Meta", "GDCM"]) -> Iterator[sitk.ImageFileReader]:
    """A reader that has read the header, with ITK's warnings off. It raises RuntimeError."""
    if any("\ud800" <= letter <= "\udfff" for letter in str(path)):  # SimpleITK would abort
        raise HipposegError("has a path that is not valid UTF-8. Rename it.", path)
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        reader = sitk.ImageFileReader()
        reader.SetImageIO(f"{kind}ImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        yield reader
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)


def cause_of(error: RuntimeError) -> str:
    """The sentence of ITK's message that says what is wrong, without the paths of its sources."""
    return str(error).strip().splitlines()[-1].rsplit(": ", 1)[-1].split(". ")[0].rstrip(".")
