"""Under the default settings nothing leaves the machine, and nothing shows who was scanned."""

import io
import os
import subprocess
import sys
import webbrowser
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import pytest
from PIL import Image

from helpers import save, slices_in, wait_for
from hipposeg.cli.review import _open_browser
from hipposeg.core.geometry import Volume, rotation
from hipposeg.pipeline import run as pipeline
from hipposeg.pipeline.options import Options
from hipposeg.report.overlay import draw
from hipposeg.report.picture import picture_of
from hipposeg.review.blocks import cut_block
from hipposeg.store.entries import read_entries
from release.support import STORED

WATCHED = """
import os, sys
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"))
            os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.meta_path.insert(0, Watch())
from hipposeg.models.backends import shared_model
shared_model()
"""


def test_telemetry_is_off_before_onnx_runtime_loads(tmp_path):
    environment = {n: v for n, v in os.environ.items() if not n.startswith(("ORT_", "XDG_"))}
    ran = subprocess.check_output(
        [sys.executable, "-c", WATCHED], env=environment | {"HOME": str(tmp_path)}, text=True
    )
    assert (ran.split(), list(tmp_path.iterdir())) == (["1"], [])


def test_the_browser_is_given_a_private_file_and_not_the_token(tmp_path, monkeypatch):
    opened, address = [], "http://127.0.0.1:1/secret-token/"
    monkeypatch.setenv("BROWSER", "any")
    monkeypatch.setattr(webbrowser, "open", opened.append)
    _open_browser(address, tmp_path)
    wait_for(lambda: opened)
    file = Path(url2pathname(urlparse(opened[0]).path))
    assert "secret-token" not in opened[0]
    assert (f"url={address}" in file.read_text(), file.stat().st_mode & 0o077) == (True, 0)


def with_and_without_face(head):
    defaced = head.data.copy()
    defaced[:, 85:, :30] = 0
    assert (head.data - defaced).max() > 50
    return head.data, defaced


# A wrong header is a usual reason for finding no brain: upright, upside down, and face up.
POSES = pytest.mark.parametrize("pose", [rotation(pitch) for pitch in (0, 180, 90)])


@POSES
def test_a_failed_scans_picture_shows_no_face(head, tmp_path, pose):
    pictures, kept, options = [], [], Options(force=True)
    for data in with_and_without_face(head):
        path = save(tmp_path / "s.nii", data, np.diag([0.45] * 3 + [1]) @ pose @ head.grid)
        result = pipeline.read(path, options)
        pictures.append(np.asarray(Image.open(io.BytesIO(draw(result, 100, "PNG"))), int))
        kept.append(slices_in(picture_of(result)))
    for one, other in (pictures, kept):
        assert np.abs(one - other).max() < 20 < one.std()


def test_a_cohorts_close_views_show_no_face(head, intact):
    one, other = (
        picture_of(replace(intact, scaled=replace(intact.scaled, stored=Volume(data, head.grid))))
        for data in with_and_without_face(head)
    )
    assert one == other


@POSES
def test_the_review_page_shows_a_face_only_when_asked(head, pose):
    stray = head.mask.copy()
    stray[45, 105, 3] = 17
    forced = np.roll(head.mask, (42, -12), axis=(1, 2))
    for mask, is_located in ((None, False), (stray, True), (forced, False)):
        for whole_head in (False, True):
            one, other = (
                cut_block(
                    Volume(data, pose @ head.grid),
                    None if mask is None else Volume(mask, pose @ head.grid),
                    whole_head,
                    is_located,
                ).layers["grey"]
                for data in with_and_without_face(head)
            )
            assert np.array_equal(one, other) != whole_head


def test_whole_heads_that_a_release_drew_are_not_shown():
    entries = read_entries(STORED / "cohort")
    assert [bool(e.read_picture()) for e in entries] == [e.row["status"] == "ok" for e in entries]
