"""Colour tables that name and colour a mask's labels in ITK-SNAP, 3D Slicer and Freeview."""

from pathlib import Path

from hipposeg.core.structures import HIPPOCAMPUS, LABEL_TABLE, NEIGHBOURS, PARTS, Label
from hipposeg.io.files import write_atomic
from hipposeg.store.layout import COLOURS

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


def labels_of(*structures: str) -> list[Label]:
    return sorted(label for (structure, _), label in LABEL_TABLE.items() if structure in structures)


def write_colour_tables(output: Path) -> None:
    """Write those that are missing, so that a user's own colours stay."""
    sets = {"": labels_of(HIPPOCAMPUS)}
    if (output / "parts").is_dir():
        sets["parts_"] = labels_of(*PARTS)
    if (output / "structures").is_dir():
        sets["structures_"] = labels_of(HIPPOCAMPUS, *NEIGHBOURS)
    for prefix, labels in sets.items():
        for file_name, (opening, line) in FILES.items():
            path = output / COLOURS / (prefix + file_name)
            if not path.exists():
                lines = (
                    line.format(label=number, name=name, colour=" ".join(map(str, colour)))
                    for number, name, colour in labels
                )
                write_atomic(path, "\n".join([opening, *lines, ""]))
