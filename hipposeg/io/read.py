"""Open an image of any supported format, or say in one line why not."""

import gzip
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.filebasedimages import FileBasedImage
from nibabel.spatialimages import SpatialImage

from hipposeg.core.errors import HipposegError
from hipposeg.core.faults import where_raised
from hipposeg.io.formats.mgh import read_mgh
from hipposeg.io.formats.nifti import notes_on_itk
from hipposeg.io.formats.nifti_read import from_nibabel, read_nifti
from hipposeg.io.quiet import quiet
from hipposeg.io.recognise import format_suffix, is_dicom, is_zip, why_unknown
from hipposeg.io.scan import Layers, Scan, check_transform, damaged, in_colour
from hipposeg.io.walk import why_unreachable

NRRD = ("nrrd", "nhdr")
log = logging.getLogger(__name__)


def read_image(
    source: Path | FileBasedImage,
    xform: str | None = None,
    series: str | int | None = None,
    contrast: str = "t1",
) -> Scan:
    """Read one 3D image from a file, a DICOM folder or zip, or a nibabel image in memory.

    `xform` picks a NIfTI's "sform" or "qform". `series` picks a DICOM series by its number or by
    part of its description; "auto" picks the best, and prefers `contrast`: t1, t2, flair or auto.
    """
    if isinstance(source, Path):
        with _reading(source):
            wanted = None if series is None else str(series)
            return _checked(_read(source, xform, wanted, contrast), source)
    if not isinstance(source, SpatialImage):
        raise HipposegError(
            f"A {type(source).__name__} is no scan. Give a path, or a nibabel image of a volume."
        )
    with _reading(None):
        return _checked(from_nibabel(source, xform), None)


def read_layers(path: Path, xform: str | None = None) -> Layers:
    """Read a label image, which may be a 3D Slicer .seg.nrrd with several layers."""
    if format_suffix(path) not in NRRD:
        return Layers([read_image(path, xform)], [])
    from hipposeg.io.formats.nrrd import read_nrrd

    with _reading(path):
        volumes, segments = read_nrrd(path, layered=True)
        return Layers([_checked(volume, path) for volume in volumes], segments)


def _read(path: Path, xform: str | None, series: str | None, contrast: str) -> Scan:
    """Each heavy library is imported only for the format that needs it."""
    path.stat()  # a missing file is reported as that, whatever its name
    suffix = format_suffix(path)
    if path.is_dir() or is_zip(path) or is_dicom(path):
        from hipposeg.io.dicom.read import read_dicom

        return read_dicom(path, series, contrast)
    if not suffix or not path.is_file():
        raise HipposegError(why_unknown(path), path)
    if suffix in NRRD:
        from hipposeg.io.formats.nrrd import read_nrrd

        return read_nrrd(path, layered=False).volumes[0]
    if suffix in ("mha", "mhd"):
        from hipposeg.io.formats.metaimage import read_metaimage

        return read_metaimage(path)
    if suffix == "mnc":
        from hipposeg.io.formats.minc import read_minc

        return read_minc(path)
    return read_mgh(path) if suffix in ("mgh", "mgz") else read_nifti(path, xform)


def _checked(scan: Scan, path: Path | None) -> Scan:
    check_transform(scan.voxel_to_world, path)
    if scan.data.dtype.kind not in "buifc":
        raise in_colour(path)
    scan = replace(scan, notes=(*scan.notes, *notes_on_itk(scan)))
    return replace(scan, data=np.abs(scan.data)) if scan.data.dtype.kind == "c" else scan


@contextmanager
def _reading(path: Path | None) -> Iterator[None]:
    """Keep the libraries quiet, and turn whatever they raise into one line."""
    try:
        with quiet():
            yield
    except HipposegError:
        raise
    except MemoryError as error:
        raise HipposegError("does not fit in memory. Use a larger machine.", path) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise damaged("its compressed data is cut short or fails its checksum", path) from error
    except Exception as error:  # a dozen types, whose messages may quote a patient's fields
        if isinstance(error, OSError) and error.errno:
            file = Path(error.filename) if isinstance(error.filename, str) else path
            raise HipposegError(why_unreachable(file or Path(), error), file) from error
        log.info("reading stopped %s", where_raised(error))
        raise HipposegError(
            "could not be read: its header lacks something that its format needs, or holds it in "
            "a form that hipposeg does not know. Convert the scan to NIfTI again.",
            path,
        ) from error
