"""Scans of a few bytes, and workers that draw their masks, so that a call takes milliseconds.

All that plans, stores, merges and publishes is the real thing.
"""

from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from hipposeg.core.measurement import Measurement
from hipposeg.io.files import digest_of
from hipposeg.io.formats.nifti import encode
from hipposeg.store.grids import side_digests
from hipposeg.store.outcome import Outcome
from hipposeg.store.records import Record
from shortcuts import InProcess

GRID = np.diag([4.0, 4, 4, 1])
SIDES = {"left": 17, "right": 53}


def left_mm3(number):
    return 64 * 9 * (5 + number)


class Drawing(InProcess):
    """A scan's text is its number, which gives the left mask.

    Spaces after it change nothing. A line break, like --tta, makes the right mask longer.
    """

    is_local = False

    def __init__(self):
        self.names = []  # of the scans that they were given

    def share_out(self, work, jobs):
        for job in jobs:
            self.names.append(job.name)
            text, mask = job.scan.read_text(), np.zeros((20, 12, 4), np.uint8)
            mask[1:4, 1 : 6 + int(text), 1:4] = 17
            mask[15:18, 1 : 7 + job.options.tta + ("\n" in text), 1:4] = 53
            file = encode(nib.Nifti1Image(mask, GRID))
            volumes = {("hippocampus", side): 64.0 * (mask == n).sum() for side, n in SIDES.items()}
            found = Measurement("ok", dict.fromkeys(SIDES, "ok")).with_volumes(volumes)
            record = replace(
                Record(found, job.options, work.keywords["model"].digest),
                content=job.source.digest(),
                grid={"shape": list(mask.shape), "transforms": [GRID.tolist()]},
                mask_digest=digest_of(file),
                sides=side_digests(mask, SIDES),
                extras=dict.fromkeys(job.extras, digest_of(file)),
            )
            yield job, Outcome(record, file, extras=dict.fromkeys(job.extras, file))


class Killed(BaseException):
    """As after `kill -9`, nothing gets the chance to tidy up."""


@contextmanager
def killed_after(writes):
    """The block dies once it has replaced or deleted so many files. Gives how many it tried."""
    tried = []

    def mortal(act):
        def counted(path, *arguments, **keywords):
            if path.exists() and (arguments or path.suffix != ".part"):
                tried.append(path)
            if len(tried) > writes:
                raise Killed
            return act(path, *arguments, **keywords)

        return counted

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, mortal(getattr(Path, name)))
        yield tried
