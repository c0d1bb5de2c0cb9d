"""List the files below a folder, going on past whatever cannot be reached."""

import errno
import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Skipped(NamedTuple):
    """A file or folder that was not used. `reason` reads on from its name: "is a link loop"."""

    path: Path
    reason: str


@dataclass
class Tree:
    """Everything below a folder, in name order. Paths start with the folder as it was given."""

    files: list[Path] = field(default_factory=list)
    unreachable: list[Skipped] = field(default_factory=list)  # broken links, closed folders
    ignored: list[Skipped] = field(default_factory=list)  # hidden, special, or listed already


def walk(folder: Path, skip: Path | None = None) -> Tree:
    """Follow links, visit each folder once, and never enter the folder `skip`."""
    tree, waiting = Tree(), [folder]
    seen: dict[str, Path] = {}
    skipped = os.path.realpath(skip) if skip else None
    while waiting:
        path = waiting.pop()
        try:
            mode = path.stat().st_mode
            if stat.S_ISREG(mode):
                tree.files.append(path)
            elif not stat.S_ISDIR(mode):
                tree.ignored.append(Skipped(path, "is a pipe, a socket or a device"))
            elif (real := os.path.realpath(path)) in seen:
                tree.ignored.append(Skipped(path, f"is the same folder as {seen[real]}"))
            elif real != skipped:
                seen[real] = path
                for child in sorted(path.iterdir(), reverse=True):
                    if not child.name.startswith("."):
                        waiting.append(child)
                    elif not child.name.startswith("._"):  # macOS's notes on another file
                        tree.ignored.append(Skipped(child, "is hidden"))
        except OSError as error:
            tree.unreachable.append(Skipped(path, why_unreachable(path, error)))
    tree.ignored.sort()
    return tree


def visible_files(folder: Path) -> list[Path]:
    """Every file below `folder` that can be reached and is not hidden, in name order."""
    return walk(folder).files


def why_unreachable(path: Path, error: OSError) -> str:
    """The cause and the fix, for an error on opening or listing `path`."""
    if error.errno == errno.ELOOP:
        return "is a link loop. Point the link at the scan, or remove it."
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        if os.path.islink(path):  # noqa: PTH114 - unlike Path's, it never raises
            return f"is a dangling link to {path.readlink()}. Mount or restore its target."
        return "no such file. Check the path."
    if isinstance(error, PermissionError):
        return "may not be read. Check its permissions."
    return f"cannot be read ({error.strerror}). Check the disk or the share."
