"""Colour tables that name and colour a mask's labels in ITK-SNAP, 3D Slicer and Freeview."""

from pathlib import Path

from hipposeg.io.files import write_atomic

COLOUR_FOLDER = "colours"
# The label, its name, and red, green and blue from 0 to 255.
MASK_LABELS = [(17, "Left-Hippocampus", "255 176 0"), (53, "Right-Hippocampus", "60 190 255")]
PART_LABELS = [
    (1, "Left-Hippocampus-Anterior", "255 176 0"),
    (2, "Left-Hippocampus-Posterior", "215 90 0"),
    (3, "Right-Hippocampus-Anterior", "60 190 255"),
    (4, "Right-Hippocampus-Posterior", "60 100 235"),
]
# Each file's opening lines, and its line for a label. The number after blue is an opacity from 0
# to 1 in ITK-SNAP, an opacity from 0 to 255 in Slicer, and a transparency in Freeview.
FILES = {
    "itksnap.txt": (
        '# ITK-SnAP Label Description File\n0 0 0 0 0 0 0 "Clear Label"',
        '{label} {colour} 1 1 1 "{name}"',
    ),
    "slicer.ctbl": ("# Color table file\n0 Background 0 0 0 0", "{label} {name} {colour} 255"),
    "freeview.txt": ("# Color lookup table\n0 Unknown 0 0 0 0", "{label} {name} {colour} 0"),
}


def write_colour_tables(output: Path) -> None:
    """Write those that are missing, so that a user's own colours stay."""
    sets = {"": MASK_LABELS} | ({"parts_": PART_LABELS} if (output / "parts").is_dir() else {})
    for prefix, labels in sets.items():
        for file_name, (opening, line) in FILES.items():
            path = output / COLOUR_FOLDER / (prefix + file_name)
            if not path.exists():
                lines = (line.format(label=n, name=name, colour=rgb) for n, name, rgb in labels)
                write_atomic(path, "\n".join([opening, *lines, ""]))
