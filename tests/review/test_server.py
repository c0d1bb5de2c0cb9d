import gzip
import json
import re
import shutil
import socket
import subprocess
from subprocess import PIPE
from urllib.request import Request, urlopen

import numpy as np
import pytest

from helpers import COMMAND, ROOT, assert_refused, rows, save
from hipposeg.review.scans import ReviewedScans
from hipposeg.review.server import create_app


@pytest.fixture
def client_of(worker):
    """Gives a client for a cohort, and the path of each scan by its file's name."""

    def made(folder):
        client = create_app(ReviewedScans(folder), worker, "token").test_client()
        scans = client.get("/token/scans").json["scans"]
        return client, {s["scan"].split("/")[-1]: f"/token/scans/{s['id']}" for s in scans}

    return made


def mask_in(response):
    return np.frombuffer(gzip.decompress(response.data), np.uint8).reshape(2, -1)[1]


def test_only_the_token_and_this_machines_own_name_are_let_in(client_of, out):
    client, _ = client_of(out)
    for path in ("/", "/scans", "/static/page.js", "/tokem/scans", "/é/", "/token2/"):
        assert client.get(path).status_code == 403
    for host, code in (("localhost:9", 200), ("127.0.0.1", 200), ("localhost.example", 403)):
        assert client.get("/token/scans", headers={"Host": host}).status_code == code
    for path in ("static/../server.py", "static/%2e%2e/server.py", "volumes.csv", "scans/4"):
        assert client.get(f"/token/{path}").status_code == 404
    for body in ([], {"choice": "maybe"}, {"note": 3}):
        assert client.post("/token/scans/1", json=body).status_code == 400
    assert not (out / "review.csv").exists()


def test_a_mask_is_never_drawn_on_a_scan_that_is_gone_or_has_changed(client_of, out, head):
    client, paths = client_of(out)
    (out.parent / "scans" / "a.nii.gz").unlink()
    save(out.parent / "scans" / "b.nii.gz", head.data[::-1], head.grid)
    for name, words in (("a.nii.gz", "out of reach"), ("b.nii.gz", "has changed since")):
        assert words in client.get(f"{paths[name]}/hippocampi").json["error"]
        assert client.get(f"{paths[name]}/picture").mimetype == "image/jpeg"


def test_a_decision_about_the_mask_on_screen_is_stale_if_the_file_has_moved_on(
    client_of, out, erase_left
):
    client, paths = client_of(out)
    path = paths["a.nii.gz"]
    seen = client.get(path).json["mask_digest"]
    left_mm3 = erase_left(out / "a.nii.gz")
    assert 8 * (mask_in(client.get(f"{path}/hippocampi")) == 1).sum() == left_mm3
    client.post(path, json={"choice": "accept", "mask_digest": seen})
    assert list(client.get("/token/decisions").json["decisions"].values()) == [
        {"choice": "accept", "note": "", "stale": True}
    ]
    assert client.get(f"{path}/picture").status_code == 404


def test_a_released_cohort_opens(client_of, tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "release" / "stored", tmp_path / "stored")
    client, paths = client_of(stored / "derivative")
    (path,) = paths.values()
    block = client.get(f"{path}/hippocampi")
    voxel_mm3 = np.prod(json.loads(block.headers["Block-Layout"])["spacing_mm"])
    (row,) = rows(stored / "derivative" / "volumes.csv")
    assert voxel_mm3 * (mask_in(block) == 1).sum() == pytest.approx(float(row["left_mm3"]))


def test_the_command_measures_edits_and_leaves_the_table_up_to_date(out, erase_left):
    left_mm3 = erase_left(out / "a.nii.gz")
    (out / "Segmentation.seg.nrrd").write_text("an image")
    command = [*COMMAND, "review", out, "--no-browser"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
            (row,) = (row for row in rows(out / "volumes.csv") if row["edited"] == "true")
            assert (float(row["left_mm3"]), row["include"]) == (left_mm3, "true")
            with urlopen(f"{address}scans") as answer:
                (scan,) = (scan for scan in json.load(answer)["scans"] if scan["edited"])
            body = json.dumps({"choice": "reject", "mask_digest": scan["mask_digest"]}).encode()
            headers = {"Content-Type": "application/json"}
            urlopen(Request(f"{address}scans/{scan['id']}", body, headers)).close()
        finally:
            server.terminate()
        assert "0 accepted and 1 rejected, of 4" in server.stdout.read()
        assert server.stderr.read().count("Segmentation.seg.nrrd") == 1
    assert server.returncode == 0
    assert [r["include"] for r in rows(out / "volumes.csv") if r["edited"] == "true"] == ["false"]


def test_the_command_refuses_what_it_cannot_serve(cli, out):
    assert_refused(cli("review", out.parent / "scans"), "holds no cohort")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(cli("review", out, "--port", taken.getsockname()[1]), "another --port")
    (out / "review.csv").write_text("not a table\n")
    assert_refused(cli("review", out), "review.csv", "no header row")
