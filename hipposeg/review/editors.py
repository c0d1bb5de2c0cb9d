"""The paths and the commands with which to correct a mask in another program."""

import os
import shlex
import subprocess
from pathlib import Path

from hipposeg.core.measurement import Row
from hipposeg.io.files import absolute
from hipposeg.io.recognise import format_suffix
from hipposeg.store.entries import Entry
from hipposeg.store.layout import COLOURS

ITK_SNAP_READS = ("nii", "hdr", "img", "nrrd", "nhdr", "mha", "mhd")
FREEVIEW_READS = ("nii", "mgz", "mgh", "mnc")


def editing_of(output: Path, entry: Entry) -> Row:
    """An editor has a command only if it opens the scan by its path alone, unlike a DICOM study."""
    scan, mask = absolute(entry.source.path), absolute(output) / entry.record.mask
    colours, suffix = absolute(output) / COLOURS, format_suffix(scan) if scan.is_file() else None
    commands = {}
    if suffix in ITK_SNAP_READS:
        layer = ["-s", mask] if entry.mask else []
        commands["ITK-SNAP"] = ["itksnap", "-g", scan, *layer, "-l", colours / "itksnap.txt"]
    if suffix in FREEVIEW_READS:
        layer = [f"{mask}:colormap=lut:lut={colours / 'freeview.txt'}"] if entry.mask else []
        commands["Freeview"] = ["freeview", "-v", scan, *layer]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return {
        "paths": {"Scan": str(scan), "Mask": str(mask), "Colours": str(colours)},
        "series": entry.source.series,
        "commands": {editor: join(map(str, words)) for editor, words in commands.items()},
    }
