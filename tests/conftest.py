import os
import sys
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pytest
from hypothesis import settings

import hipposeg
import shortcuts
from helpers import EXAMPLE, Head, save
from hipposeg.cli.app import main
from hipposeg.core.geometry import affine
from hipposeg.models.backends import shared_model
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options

HIPPOCAMPAL_SLICE, NATIVE_HEIGHT = 57, 0.91

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
shortcuts.install()


@pytest.fixture
def in_process(monkeypatch):
    """A cohort's local workers are not started. `cohort/test_workers.py` tests the real ones."""
    monkeypatch.setattr("hipposeg.cohort.workers.Processes", lambda *_: shortcuts.InProcess())


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    """Colin27 at 2 mm, which is quick, and the default model's mask of it.

    Colin27 is scaled to a template, so it is squashed to a native height about its hippocampi.
    """
    image = nib.load(EXAMPLE)
    source = (HIPPOCAMPAL_SLICE + (np.arange(180) - HIPPOCAMPAL_SLICE) / NATIVE_HEIGHT).clip(0, 179)
    data, below = image.get_fdata(dtype=np.float32)[:180, :216], source.astype(int)
    data = data[..., below] + np.diff(data)[..., below] * (source - below).astype(np.float32)
    data = data.reshape(90, 2, 108, 2, 90, 2).mean(axis=(1, 3, 5))
    grid = image.affine @ affine(2 * np.eye(3), 0.5)
    path = save(tmp_path_factory.mktemp("head") / "head.nii.gz", data, grid)
    return Head(path, data, grid, np.asarray(hipposeg.predict(path).mask.dataobj))


@pytest.fixture(scope="session")
def intact(head):
    """The pipeline's own result for `head`, with its registration and each side. Read it only."""
    options = Options()
    return pipeline.run(pipeline.read(head.path, options), shared_model)


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        environment = dict(os.environ)
        monkeypatch.setattr(sys, "argv", ["hipposeg", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        os.environ.clear()
        os.environ.update(environment)
        return Ran(ended.value.code, *capsys.readouterr())

    return run
