"""Find the scan and label pairs in a download as it came. Each layout claims the files it knows."""

from pathlib import Path

from hipposeg.core.errors import HipposegError
from hipposeg.io.cases import person
from hipposeg.io.cohort_folder import is_cohort
from hipposeg.io.labels.files import freesurfer_subjects, is_extra_output
from hipposeg.io.recognise import is_image
from hipposeg.io.walk import Skipped, walk
from hipposeg.training.layouts import adni, bids, cohort, folders, manifest
from hipposeg.training.layouts.labelled_scan import Found, LabelledScan

LAYOUTS = (adni.semi_automatic, adni.harp, bids.scans_and_derivatives, folders.images_and_labels)


def discover(source: Path) -> tuple[list[LabelledScan], list[Skipped]]:
    """The pairs in a folder or manifest, and every other image with the reason it is unused."""
    if not source.exists():
        raise HipposegError("no such folder or manifest. Check the path.", source)
    if source.is_file():
        found = list(manifest.read_manifest(source))
    else:
        found = cohort.reviewed_masks(source) if is_cohort(source) else list(_in_folder(source))
    return [f for f in found if isinstance(f, LabelledScan)], [
        f for f in found if isinstance(f, Skipped)
    ]


def _in_folder(root: Path) -> Found:
    tree = walk(root)
    images = [file for file in tree.files if is_image(file) and not is_extra_output(file)]
    subjects, left = freesurfer_subjects(images, root)
    found: list[LabelledScan | Skipped] = []
    for layout in (*LAYOUTS, folders.labels_beside_images):
        if layout in LAYOUTS or not (found or subjects):
            claimed = list(layout(left, root))
            used = {
                f for c in claimed for f in (c.files if isinstance(c, LabelledScan) else [c.path])
            }
            left = [file for file in left if file not in used]
            found += claimed
    yield from found
    has_labels = any(isinstance(item, LabelledScan) for item in found)
    for name, aseg, scan in subjects:
        if has_labels:
            yield Skipped(aseg, "other labels are used; give FreeSurfer's folder its own --data")
        elif scan is None:
            yield Skipped(aseg, "it has no scan, such as orig.mgz, beside it")
        else:
            yield LabelledScan(name, person(name), scan, {None: aseg})
    yield from (Skipped(file, "no scan or label pairs with it") for file in left)
    yield from tree.unreachable
