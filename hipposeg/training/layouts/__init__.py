"""Find the scan and label pairs in a download as it came. Each layout claims the files it knows."""

from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.files import visible_files
from hipposeg.io.formats import is_image
from hipposeg.training.layouts import adni, folders, manifest
from hipposeg.training.layouts.pair import Pair, Skipped

LAYOUTS = (
    adni.semi_automatic,
    adni.harp,
    folders.bids,
    folders.images_and_labels,
    folders.labels_beside_images,
)


def discover(source: Path) -> tuple[list[Pair], list[Skipped]]:
    """The pairs in a folder or manifest, and every other image with the reason it is unused."""
    if not source.exists():
        raise HipposegError("no such folder or manifest. Check the path.", source)
    if source.is_file():
        found = list(manifest.read_manifest(source))
    else:
        found = []
        left = [file for file in visible_files(source) if is_image(file)]
        for layout in LAYOUTS:
            if layout is folders.labels_beside_images and found:
                break
            claimed = list(layout(left, source))
            used = {file for item in claimed for file in item.files}
            left = [file for file in left if file not in used]
            found += claimed
        found += [Skipped(file, "no scan or label pairs with it") for file in left]
    return [f for f in found if isinstance(f, Pair)], [f for f in found if isinstance(f, Skipped)]
