"""The DICOM part of a search for scans: which series are scans, and how each is asked for."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.dicom import choice
from hipposeg.io.dicom.files import list_zip
from hipposeg.io.dicom.series import DicomSeries, SortedFiles, group, sort_files, sort_paths
from hipposeg.io.discover.found import Found, Search
from hipposeg.io.recognise import NO_SCAN
from hipposeg.io.walk import Skipped


def search_files(files: list[Path], wanted: str | None, contrast: str) -> Search:
    """A series is named by the deepest folder that holds all its files."""

    def home(one: DicomSeries) -> Path:
        return Path(os.path.commonpath([*one.folders]))

    found = sort_paths(files)
    search = _search(found, home, wanted, contrast)
    search.left_out += [Skipped(file, "is DICOM, but not an image") for file in found.not_images]
    return search


def search_zip(path: Path, wanted: str | None, contrast: str) -> Search:
    try:
        with list_zip(path) as listing:
            search = _search(sort_files(listing), lambda _: path, wanted, contrast)
    except HipposegError as error:
        return Search(unusable=[Skipped(path, error.cause)])
    if not listing.files:
        if all(NO_SCAN.search(name.name) for name in listing.others):
            return Search(left_out=[Skipped(path, "holds no images")])
        return Search(unusable=[Skipped(path, "is a zip with no DICOM images. Unpack it.")])
    if listing.others and not all(NO_SCAN.search(name.name) for name in listing.others):
        search.left_out.append(Skipped(path, "also holds files that are not DICOM"))
    if not (search.scans or search.unusable or search.left_out):
        search.left_out.append(Skipped(path, "holds no images"))
    return search


def _search(
    found: SortedFiles, home: Callable[[DicomSeries], Path], wanted: str | None, contrast: str
) -> Search:
    search = Search()
    for first, *more in group(found.unreadable, lambda one: (one.path.parent, one.reason)):
        also = f" The same goes for {len(more)} more in its folder." if more else ""
        search.unusable.append(Skipped(first.path, first.reason + also))
    homes = {one: home(one) for one in found.series}
    within = defaultdict(list)  # the series that a reader of each path would see
    for one, path in homes.items():
        for above in (path, *path.parents):
            within[above].append(one)

    def study(one: DicomSeries) -> object:
        """Where headers name no study, or many people's are alike, a folder stands for one."""
        return one.origin.patient, one.origin.study or homes[one]

    for members in group(found.series, study):
        usable = [one for one in members if not one.left_out]
        if not usable:
            for alike in group(members, homes.get):
                path = homes[alike[0]]
                search.unusable.append(Skipped(path, choice.nothing_usable(alike, path).cause))
            continue
        try:
            taken = _taken(usable, within, homes, wanted, contrast)
        except HipposegError as error:
            whole = Path(os.path.commonpath([homes[one] for one in members]))
            search.unusable.append(Skipped(whole, error.cause))
            continue
        for one in members:
            path = homes[one]
            if one in taken:
                search.scans.append(Found(path, _key(one, within[path], path, wanted, contrast)))
            else:
                reason = one.left_out or f"is not the one for --series {wanted}"
                title = choice.title(one, choice.keys(within[path]))
                search.left_out.append(Skipped(path, f"series {title} {reason}"))
    return search


def _taken(
    usable: list[DicomSeries],
    within: dict[Path, list[DicomSeries]],
    homes: dict[DicomSeries, Path],
    wanted: str | None,
    contrast: str,
) -> list[DicomSeries]:
    """The series of one study that `wanted` asks for. Raises, with their list, if there is none."""
    if wanted is None:
        return usable
    if not choice.is_auto(wanted):
        named = [one for one in usable if one in choice.matches(within[homes[one]], wanted)]
        return named or [choice.choose(usable, Path(), wanted, contrast)[0]]
    best, _ = choice.choose(usable, Path(), wanted, contrast)
    # A namesake in another folder is a copy, or someone else under the same stand-in identifiers.
    return [
        one
        for one in usable
        if one is best or (one.origin == best.origin and homes[one] != homes[best])
    ]


def _key(
    one: DicomSeries, seen: list[DicomSeries], path: Path, wanted: str | None, contrast: str
) -> str | None:
    """None if reading `path` with the user's own `wanted` already gives this series."""
    try:
        if choice.choose(seen, path, wanted, contrast)[0] is one:
            return None
    except HipposegError:
        pass
    return choice.keys(seen)[one]
