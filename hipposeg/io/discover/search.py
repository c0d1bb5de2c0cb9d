"""Sort a folder tree into scans, what might hold a scan but cannot be used, and the rest."""

import re
from pathlib import Path

from hipposeg.io.discover.found import Found, Search
from hipposeg.io.labels.files import is_extra_output
from hipposeg.io.recognise import NO_SCAN, is_dicom, is_image, is_zip, packed_copies, why_unknown
from hipposeg.io.source import source_files
from hipposeg.io.walk import Skipped, walk, why_unreachable

__all__ = ["Found", "Search", "find_scans"]

# Names that promise an image or an archive, however small the file.
MAY_HOLD_A_SCAN = re.compile(
    r"\.(par|rec|head|brik|v|vmr|vtk|vti|gipl|mif|mih|fdf|tiff?|np[yz]|h5|hdf5?|img|z?raw|dcm|ima"
    r"|dicom|nii|nia|nifti|mgz|mnc2?|nrrd|mha|tar|tgz|7z|rar|iso)(\.\w+)?$",
    re.IGNORECASE,
)
PACKED_COPY = "is a packed copy of the file beside it"
SMALLEST_SCAN_BYTES = 100_000  # a file of unknown kind that is smaller holds no head


def find_scans(
    folder: Path, skip: Path | None = None, series: str | None = None, contrast: str = "t1"
) -> Search:
    """Account for everything below `folder`, outside the folder `skip`. Each list is in name order.

    A DICOM scan's path is its folder or zip. With no `series`, every series that could be a volume
    is a scan. Otherwise `series` and `contrast` choose within each study, as for `read_image`.
    """
    tree = walk(folder, skip)
    search = Search(left_out=tree.ignored)
    for lost in tree.unreachable:
        (search.left_out if NO_SCAN.search(lost.path.name) else search.unusable).append(lost)
    images = [file for file in tree.files if is_image(file)]
    for image in images:
        if is_extra_output(image):
            search.left_out.append(Skipped(image, "is an output of hipposeg"))
        else:
            search.scans.append(Found(image))
    accounted = {*images, *(part for image in images for part in _parts(image))}
    dicom, zips, copies = [], [], packed_copies(tree.files)
    for file in tree.files:
        if file in accounted:
            continue
        harmless = NO_SCAN.search(file.name)
        try:
            if is_zip(file):
                zips.append(file)
            elif file in copies and is_dicom(file.with_suffix("")):
                search.left_out.append(Skipped(file, PACKED_COPY))
            elif is_dicom(file):
                dicom.append(file)
            elif not harmless and (
                MAY_HOLD_A_SCAN.search(file.name) or file.stat().st_size >= SMALLEST_SCAN_BYTES
            ):
                search.unusable.append(Skipped(file, why_unknown(file)))
            else:
                search.left_out.append(Skipped(file, "is not a scan"))
        except OSError as error:
            closed = Skipped(file, why_unreachable(file, error))
            (search.left_out if harmless else search.unusable).append(closed)
    if dicom or zips:
        from hipposeg.io.discover.dicom import search_files, search_zip
        from hipposeg.io.quiet import quiet

        with quiet():
            search.add(search_files(dicom, series, contrast))
            for file in zips:
                search.add(search_zip(file, series, contrast))
    scans = sorted(dict.fromkeys(search.scans), key=lambda found: found.path)
    unusable: list[Skipped] = []
    with_a_row = {scan.path for scan in scans}
    for entry in sorted(search.unusable):  # a folder may hold several studies, good and bad
        (search.left_out if entry.path in with_a_row else unusable).append(entry)
        with_a_row.add(entry.path)
    return Search(scans, unusable, sorted(set(search.left_out)))


def _parts(image: Path) -> list[Path]:
    """The data files of an image, which are no scans of their own."""
    try:
        return source_files(image)
    except OSError:
        return []
