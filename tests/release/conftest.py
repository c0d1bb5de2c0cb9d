import shutil

import pytest

from release.support import STORED


@pytest.fixture
def study(cli, tmp_path):
    """A copy of the stored study, in the folder that `cli` runs from."""
    return shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
