import shutil
import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest

from helpers import save
from hipposeg.cli.app import app
from hipposeg.review.scans import ReviewedScans
from hipposeg.review.server import listening
from hipposeg.review.worker import BlockWorker

MARKUP = "<img src=x onerror=alert(1)>&amp;"


@pytest.fixture(scope="session")
def segmented(head, tmp_path_factory):
    """A study of three heads, one with markup for a name, and a piece that gets no mask."""
    study = tmp_path_factory.mktemp("study")
    save(study / "scans" / "piece.nii", head.data[30:42, 40:52, 30:42], head.grid)
    for name in (MARKUP, "a", "b"):
        shutil.copy(head.path, study / "scans" / f"{name}.nii.gz")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(study)
        app(["predict", "scans", "-o", "out", "--jobs", "1"], standalone_mode=False)
    return study.rename(study.with_name("moved"))  # or a copy would fall back on these scans


@pytest.fixture
def out(segmented, tmp_path):
    """The cohort's folder, in a copy of the study."""
    return shutil.copytree(segmented, tmp_path / "study") / "out"


@pytest.fixture(scope="session")
def worker():
    with closing(BlockWorker()) as started:
        yield started


@pytest.fixture
def serving(worker):
    """Serve a cohort's page from this process, and give its address."""

    @contextmanager
    def serve(folder):
        reviewed = ReviewedScans(folder)
        with listening(reviewed, worker, 0) as (server, address), reviewed.table:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield address
            finally:
                server.shutdown()

    return serve


@pytest.fixture
def erase_left(head):
    """Correct a mask as in an editor, and give the left volume that remains."""

    def erase(path):
        mask = head.mask.copy()
        mask[tuple(np.argwhere(mask == 17)[:50].T)] = 0
        save(path, mask, head.grid)
        return 8 * int((mask == 17).sum())

    return erase
