"""Whether two ways of asking for a DICOM series, such as `7` and `auto`, mean the same one."""

from pathlib import Path

from hipposeg.cohort.records import Record
from hipposeg.core.errors import HipposegError
from hipposeg.io.recognise import is_image, is_zip
from hipposeg.io.walk import visible_files
from hipposeg.pipeline.options import Options


def is_same_series(scan: Path, record: Record, options: Options) -> bool:
    """Whether `options` pick the series of `scan` that the record was made from."""
    if record.option("series") == options.series or is_image(scan):
        return True
    from hipposeg.io.dicom.choice import choose
    from hipposeg.io.dicom.files import list_zip
    from hipposeg.io.dicom.series import sort_files, sort_paths
    from hipposeg.io.quiet import quiet

    try:
        with quiet():
            if is_zip(scan):
                with list_zip(scan) as listing:
                    series = sort_files(listing).series
            else:
                series = sort_paths(visible_files(scan)).series
            if not series:
                return False
            then, _ = choose(series, scan, record.option("series"), record.option("contrast"))
            return then is choose(series, scan, options.series, options.contrast)[0]
    except (HipposegError, OSError):
        return False
