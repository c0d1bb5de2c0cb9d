"""The one rule for users' files.

hipposeg replaces or deletes a file only if it wrote it and nobody has changed it since. Otherwise
it refuses, or keeps a copy and names it. It knows its own files by their digests: a mask's is in
its sidecar or its record, and every other output leaves a *stamp* in a hidden folder.
"""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from hipposeg.core.advice import tell
from hipposeg.core.errors import HipposegError
from hipposeg.io.cohort_folder import RECORDS, cohort_around
from hipposeg.io.files import check_distinct, digest, digest_of, write_atomic
from hipposeg.io.tables import table_text
from hipposeg.store.layout import OWN_NAMES

STAMPS = ".hipposeg-written"  # beside the outputs; a cohort keeps its own among its records
COPY_SUFFIX = ".bak"


class Authorship(Enum):
    NOTHING = auto()  # there is no file, or an empty one such as `mktemp` leaves
    OURS = auto()
    CHANGED = auto()  # hipposeg wrote a file here, and this is not it
    UNKNOWN = auto()


def authorship_of(path: Path, written: Iterable[str | None] = ()) -> Authorship:
    """Whose the file at `path` is. `written` are digests that a sidecar or a record vouches for."""
    if not os.path.lexists(path) or (path.is_file() and not path.stat().st_size):
        return Authorship.NOTHING
    ours = {*filter(None, written), *_stamped(path)}
    with suppress(OSError):
        if path.is_file() and digest([path]) in ours:
            return Authorship.OURS
    return Authorship.CHANGED if ours else Authorship.UNKNOWN


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, names for outputs that are inputs or that a cohort uses."""
    named = list(filter(None, outputs))
    check_distinct(named, inputs)
    for path in named:
        _, inner = cohort_around(path) or (None, "")
        if inner.casefold() in OWN_NAMES or inner.startswith(f"{RECORDS}/"):
            raise HipposegError("is one of a cohort's own files. Choose another name.", path)


def write_output(
    path: Path,
    content: bytes | str,
    written: Iterable[str | None] = (),
    stamp: bool = True,
    advice: str = "",
) -> None:
    """Write a file that users see, after keeping a copy of anyone else's work in its place.

    `written` is as for `authorship_of`. A caller that remembers the digest itself needs no `stamp`.
    `advice` is added to the message that names a copy.
    """
    content = content.encode(errors="replace") if isinstance(content, str) else content
    new, old = digest_of(content), digest([path]) if path.is_file() else None
    is_ours = authorship_of(path, written) is Authorship.OURS
    if old != new and not is_ours:
        _keep_copy(path, advice)
    if stamp and not (is_ours and old == new):
        # The stamp goes first and holds both digests, so it is true wherever a kill falls.
        with suppress(HipposegError):  # without it, the next write only keeps a needless copy
            write_atomic(_stamp_of(path), json.dumps([new, old] if is_ours else [new]))
    if old != new:
        write_atomic(path, content)


def write_table(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]], advice: str = ""
) -> None:
    write_output(path, table_text(columns, rows), advice=advice)


def remove_output(path: Path, written: Iterable[str | None] = ()) -> None:
    """Delete a file, after keeping a copy if it holds anyone else's work."""
    if authorship_of(path, written) is not Authorship.OURS:
        _keep_copy(path, "")
    path.unlink(missing_ok=True)
    with suppress(OSError):
        _stamp_of(path).unlink()


def _keep_copy(path: Path, advice: str) -> None:
    """The copy's suffix keeps it out of searches for scans, masks and tables."""
    if not path.is_file() or not (content := path.read_bytes()):
        return
    numbers = itertools.chain([""], (f".{n}" for n in itertools.count(2)))
    for copy in (path.with_name(f"{path.name}{n}{COPY_SUFFIX}") for n in numbers):
        if not os.path.lexists(copy):
            write_atomic(copy, content, like=path)
        if copy.is_file() and copy.read_bytes() == content:
            kept = f"{path} may hold someone's work, so it is kept as {copy}."
            tell(f"{kept} {advice}".strip())
            return


def _stamp_of(path: Path) -> Path:
    """Its name is a hash, so that it shows nobody's id once the file has gone."""
    cohort, name = cohort_around(path) or (None, path.name)
    folder = cohort / RECORDS / "written" if cohort else path.parent / STAMPS
    return folder / hashlib.sha256(os.fsencode(name)).hexdigest()[:20]


def _stamped(path: Path) -> list[str]:
    try:
        return list(json.loads(_stamp_of(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
