import shutil

import pytest

from release.support import STORED, STORED_0_2


@pytest.fixture
def study(cli, in_process, tmp_path):
    """A copy of the stored study, in the folder that `cli` runs from."""
    return shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def study_0_2(cli, in_process, tmp_path):
    """The same for the study that version 0.2.0 stored."""
    return shutil.copytree(STORED_0_2, tmp_path, dirs_exist_ok=True)
