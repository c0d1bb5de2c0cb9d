import gzip
import json
import mimetypes
import re
import shutil
import socket
import subprocess
from subprocess import PIPE
from urllib.request import Request, urlopen

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from helpers import COMMAND, ROOT, assert_refused, rows, save
from hipposeg.cohort.run import Runner
from hipposeg.review.scans import ReviewedScans
from hipposeg.review.server import create_app


@pytest.fixture
def client_of(worker):
    """Gives a client for a cohort, and the path of each scan by its file's name."""

    def made(folder):
        client = create_app(ReviewedScans(folder).read(), worker, "token").test_client()
        scans = client.get("/token/scans").json["scans"]
        return client, {s["scan"].split("/")[-1]: f"/token/scans/{s['id']}" for s in scans}

    return made


def layout_of(response):
    return json.loads(response.headers["Block-Layout"])


def mask_in(response):
    layers = layout_of(response)["layers"]
    content = np.frombuffer(gzip.decompress(response.data), np.uint8)
    return content.reshape(len(layers), -1)[layers.index("mask")]


def keys_of(chosen):
    """The page's names for some voxels of an upright scan."""
    return np.flatnonzero(chosen.ravel("F")).tolist()


def test_only_the_token_and_this_machines_own_name_are_let_in(client_of, out):
    client, _ = client_of(out)
    for path in ("/", "/scans", "/static/page.js", "/tokem/scans", "/é/", "/token2/"):
        assert client.get(path).status_code == 403
    for host, code in (("localhost:9", 200), ("127.0.0.1", 200), ("localhost.example", 403)):
        assert client.get("/token/scans", headers={"Host": host}).status_code == code
    for path in ("static/../server.py", "static/%2e%2e/server.py", "volumes.csv", "scans/4"):
        assert client.get(f"/token/{path}").status_code == 404
    for body in ([], {"choice": "maybe"}, {"choice": {"top": "accept"}}, {"note": 3}):
        assert client.post("/token/scans/1", json=body).status_code == 400
    assert not (out / "review.csv").exists()
    digest = client.get("/token/scans/1").json["mask_digest"]
    for voxels, code in (({"1": [0]}, 400), ({"17": [0.5]}, 400), ({"17": [-1]}, 409), (0, 400)):
        sent = client.post("/token/scans/1/strokes", json={"mask_digest": digest, "voxels": voxels})
        assert sent.status_code == code
    assert client.get("/token/scans/1").json["mask_digest"] == digest


def test_scripts_have_their_type_whatever_the_system_calls_them(client_of, out):
    mimetypes.add_type("text/plain", ".js")
    with client_of(out)[0].get("/token/static/page.js") as script:
        assert script.mimetype == "text/javascript"


def test_a_request_that_comes_late_does_not_undo_a_later_one(client_of, out):
    client, paths = client_of(out)
    accept = {"choice": "accept", "tab": "one", "count": 1}
    client.post(paths["a.nii.gz"], json=accept | {"count": 2})
    client.post(
        paths["a.nii.gz"], json=accept | {"choice": "", "seen_choice": "accept", "count": 3}
    )
    answered = client.post(paths["a.nii.gz"], json=accept).json["scan"]
    assert (answered["decision"]["left"]["choice"], rows(out / "review.csv")) == ("", [])


def test_strokes_keep_an_editor_s_axis_order_and_labels_and_replace_nothing_unseen(
    client_of, out, head
):
    theirs, order = head.mask.astype(np.float32), [[1, -1], [2, 1], [0, -1]]
    theirs[40, 50, 30] = 2.5
    nib.save(nib.Nifti1Image(theirs, head.grid).as_reoriented(order), out / "a.nii.gz")
    client, paths = client_of(out)
    chosen = binary_dilation(head.mask == 53) & (np.indices(theirs.shape)[1] == 52)
    seen = client.get(paths["a.nii.gz"]).json["mask_digest"]
    sent = {"mask_digest": seen, "voxels": {"53": keys_of(chosen)}}
    assert "conflict" not in client.post(f"{paths['a.nii.gz']}/strokes", json=sent).json
    wanted = nib.Nifti1Image(np.where(chosen, 53, theirs), head.grid).as_reoriented(order)
    saved = nib.load(out / "a.nii.gz")
    assert np.array_equal(saved.dataobj, wanted.dataobj) and not list(out.glob("*.bak"))
    assert np.array_equal(saved.affine, wanted.affine)
    for change in ("strokes", "mask", "restore"):
        sent = {"mask_digest": seen, "voxels": {"17": [0]}}
        assert client.post(f"{paths['a.nii.gz']}/{change}", json=sent).json["conflict"]
    assert np.array_equal(nib.load(out / "a.nii.gz").dataobj, wanted.dataobj)


def test_a_failed_scan_can_be_drawn_on_and_a_lost_or_spoilt_mask_brought_back(client_of, out, head):
    client, paths = client_of(out)
    chosen = np.zeros((12, 12, 12), bool)
    chosen[2:4, :5, :5] = True
    path, drawn = paths["piece.nii"], (out / "a.nii.gz").read_bytes()
    scan = client.post(f"{path}/strokes", json={"voxels": {"17": keys_of(chosen)}}).json["scan"]
    assert scan["sides"]["left"]["mm3"] == 400
    scan = client.post(f"{path}/restore", json={"mask_digest": scan["mask_digest"]}).json["scan"]
    assert (scan["mask_digest"], scan["is_deleted"]) == (None, False)
    assert [file.name for file in out.glob("piece*")] == ["piece.nii.gz.bak"]

    path = paths["a.nii.gz"]
    save(out / "a.nii.gz", head.mask[5:], head.grid)
    assert "not on the scan's grid" in layout_of(client.get(f"{path}/hippocampi"))["locked"]
    (out / "a.nii.gz").unlink()
    assert client.post(f"{path}/restore", json={}).json["scan"]["status"] == "ok"
    assert (out / "a.nii.gz").read_bytes() == drawn


def test_a_mask_is_never_drawn_on_a_scan_that_is_gone_or_has_changed(client_of, out, head):
    client, paths = client_of(out)
    (out.parent / "scans" / "a.nii.gz").unlink()
    save(out.parent / "scans" / "b.nii.gz", head.data[::-1], head.grid)
    for name, words in (("a.nii.gz", "out of reach"), ("b.nii.gz", "has changed since")):
        assert words in client.get(f"{paths[name]}/hippocampi").json["error"]
        assert client.get(f"{paths[name]}/picture").mimetype == "image/svg+xml"


def test_a_decision_about_the_mask_on_screen_is_stale_if_the_file_has_moved_on(
    client_of, out, erase_left
):
    client, paths = client_of(out)
    path = paths["a.nii.gz"]
    seen = client.get(path).json["mask_digest"]
    left_mm3 = erase_left(out / "a.nii.gz")
    assert 8 * (mask_in(client.get(f"{path}/hippocampi")) == 17).sum() == left_mm3
    scan = client.post(path, json={"choice": "accept", "mask_digest": seen}).json["scan"]
    assert scan["decision"]["left"] == {"choice": "accept", "stale": True}
    assert client.get(f"{path}/picture").status_code == 404


def test_a_released_cohort_opens_and_a_stroke_on_it_can_be_taken_back(client_of, tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "release" / "stored", tmp_path / "stored")
    client, paths = client_of(stored / "derivative")
    (path,) = paths.values()
    block = client.get(f"{path}/hippocampi")
    voxel_mm3 = layout_of(block)["voxel_mm3"]
    (row,) = rows(stored / "derivative" / "volumes.csv")
    assert voxel_mm3 * (mask_in(block) == 17).sum() == pytest.approx(float(row["left_mm3"]))
    mask = stored / "derivative" / row["mask"]
    drawn = np.asarray(nib.as_closest_canonical(nib.load(mask)).dataobj)
    sent = {"mask_digest": layout_of(block)["mask_digest"], "voxels": {"0": keys_of(drawn)[:5]}}
    scan = client.post(f"{path}/strokes", json=sent).json["scan"]
    assert scan["is_edited"]
    scan = client.post(f"{path}/restore", json={"mask_digest": scan["mask_digest"]}).json["scan"]
    assert not scan["is_edited"]
    assert np.array_equal(nib.as_closest_canonical(nib.load(mask)).dataobj, drawn)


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
                (scan,) = (scan for scan in json.load(answer)["scans"] if scan["is_edited"])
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


def test_a_bug_in_the_background_is_shown_on_the_page_and_tried_again(out, monkeypatch):
    reviewed = ReviewedScans(out).read()
    with monkeypatch.context() as broken:
        broken.setattr(Runner, "rebuild", lambda _: 1 / 0)
        with reviewed.table:
            assert "not up to date: hipposeg broke" in reviewed.news(0)["faults"][0]
        broken.setattr(ReviewedScans, "_with_new_files", lambda _: 1 / 0)
        reviewed.look_again()
        assert "following the folder" in reviewed.news(0)["faults"][0]
    reviewed.table._rebuild()
    reviewed.look_again()
    assert (reviewed.news(0)["faults"], reviewed.table.is_current) == ([], True)
