"""Every input gets a row or is named, and every mask a name of its own."""

import errno
import fcntl
import os
from pathlib import Path

import nibabel as nib
import pytest

from cohort.folders import copies, table
from hipposeg.cohort.job import Job
from hipposeg.cohort.planning.names import with_masks
from hipposeg.core.errors import HipposegError
from hipposeg.io import files


def test_every_scan_gets_a_row_and_a_bad_one_stops_nothing(cli, inline, head):
    copies(head, ".", "a/T1.nii.gz", "b/T1.nii.gz", "a/deep/x.nii.gz", "=cmd.nii.gz")
    Path("a/broken.nii").write_text("no image")
    ran = cli("predict", "a", "b", "=cmd.nii.gz", "absent.nii", "-o", "out")
    assert (ran.code, "4 ok, 0 warn, 2 failed" in ran.out) == (1, True)
    assert {scan: row["mask"] for scan, row in table().items()} == {
        "'=cmd.nii.gz": "'=cmd.nii.gz",
        "a/T1.nii.gz": "a/T1.nii.gz",
        "a/broken.nii": "",
        "a/deep/x.nii.gz": "deep/x.nii.gz",
        "absent.nii": "",
        "b/T1.nii.gz": "b/T1.nii.gz",
    }
    good, bad = table()["b/T1.nii.gz"], table()["a/broken.nii"]
    assert (bad["status"], bad["left_mm3"], "broken.nii" in bad["message"]) == ("failed", "", True)
    left, right = (8 * (nib.load("out/b/T1.nii.gz").get_fdata() == n).sum() for n in (17, 53))
    parts = float(good["left_anterior_mm3"]) + float(good["left_posterior_mm3"])
    assert float(good["left_mm3"]) == left == parts
    assert float(good["asymmetry"]) == pytest.approx(2 * (left - right) / (left + right), abs=1e-4)


def test_whatever_might_hold_a_scan_has_a_row_until_it_is_put_right(cli, inline, head):
    copies(head, "in", "a.nii.gz")
    Path("in/loop.nii.gz").symlink_to("loop.nii.gz")
    Path("in/site").symlink_to("../share")
    Path("in/b.par").write_text("PAR")
    Path("in/notes.txt").write_text("notes")
    ran = cli("predict", "in", "-o", "out")
    assert (ran.code, "in/notes.txt" in ran.err) == (1, True)
    causes = {"in/loop.nii.gz": "link loop", "in/site": "dangling", "in/b.par": "format"}
    assert set(table()) == {"in/a.nii.gz", *causes}
    assert all(cause in table()[scan]["message"] for scan, cause in causes.items())
    copies(head, "share", "c.nii.gz")
    for name in ("loop.nii.gz", "b.par"):
        Path("in", name).unlink()
    assert cli("predict", "in", "-o", "out").code == 0
    assert set(table()) == {"in/a.nii.gz", "in/site/c.nii.gz"}


def test_what_may_not_be_read_stops_nothing_and_loses_nothing(cli, inline, head):
    copies(head, "in", "a.nii.gz", "old/b.nii.gz")
    cli("predict", "in", "-o", "out")
    copies(head, ".", "in/new/c.nii.gz", "in/notes.txt", "d.nii.gz")
    closed = [Path(name) for name in ("in/old", "in/new", "in/notes.txt", "d.nii.gz")]
    for path in closed:
        path.chmod(0)
    if os.access(closed[0], os.R_OK):
        pytest.skip("this user may read everything")
    ran = cli("predict", "in", "d.nii.gz", "-o", "out")
    for path in closed:
        path.chmod(0o700)
    assert (ran.code, "notes.txt" in ran.err) == (1, True)
    assert {scan: row["status"] for scan, row in table().items()} == {
        "d.nii.gz": "failed",
        "in/a.nii.gz": "ok",
        "in/new": "failed",
        "in/old/b.nii.gz": "ok",
    }


def test_names_never_collide_within_a_call_or_across_calls():
    names = ["/x/s.nii", "/x/s.mgz", "/x/S.nii.gz", "/y/s.nii", "/y/t.nii"]
    jobs = [Job(Path(name), name, "", folders=0) for name in names]
    jobs += [Job(Path("/y/t"), "t", "", series, folders=0) for series in ("4", "7")]
    masks = [job.mask for job in with_masks(jobs, {}, [])]
    assert len({mask.lower() for mask in masks}) == len(jobs)
    assert masks[-3:] == ["t.nii.gz", "t_series-4.nii.gz", "t_series-7.nii.gz"]
    assert with_masks(jobs[3:4], {}, ["S.nii.gz"])[0].mask == "y/s.nii.gz"


def test_other_peoples_files_are_never_replaced(cli, inline, head):
    copies(head, ".", "in/a.nii.gz", "labels/a.nii.gz")
    for scans, output in (("in", "in"), ("in/a.nii.gz", "in"), ("in", "labels")):
        assert cli("predict", scans, "-o", output).code == 1
        assert Path(output, "a.nii.gz").read_bytes() == head.path.read_bytes()
    theirs = [Path("out", name) for name in ("a.json", "volumes.json", "Thumbs.db")]
    Path("out").mkdir()
    for path in theirs:
        path.write_text("{}")
    ran = cli("predict", "in", "-o", "out")
    theirs[1] = Path("out/volumes.json.bak")
    assert (ran.code, str(theirs[1]) in ran.err) == (0, True)
    assert [path.read_text() for path in theirs] == ["{}"] * 3


@pytest.mark.parametrize("number", [errno.EIO, 524])
def test_any_refusal_to_lock_is_taken_for_no_locks(tmp_path, monkeypatch, number):
    def no_locks(*_):
        raise OSError(number, "no")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with files.exclusive(tmp_path / "lock"):
        assert (tmp_path / "lock.lease").exists()


def test_a_file_system_without_locks_still_keeps_others_out(cli, inline, head, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    copies(head, "in", "a.nii.gz")
    assert (cli("predict", "in", "-o", "out").code, len(table())) == (0, 1)
    monkeypatch.setattr(files, "LEASE_SECONDS", 1.0)
    lock = Path("run/.lock")
    with files.exclusive(lock):
        marker = Path("run/.lock.lease").read_bytes()
        with pytest.raises(HipposegError, match="another hipposeg"), files.exclusive(lock):
            pass
    Path("run/.lock.lease").write_bytes(marker)  # as a holder that was killed leaves it
    with files.exclusive(lock):
        assert Path("run/.lock.lease").read_bytes() != marker


def test_masks_that_itk_would_take_for_their_scans_are_told_of_once(cli, drawing):
    for number, name in enumerate(("a.nii", "b.nii")):
        Path(name).write_text(str(number))
    assert cli("predict", "a.nii", "b.nii", "-o", ".").err.count("ITK-SNAP") == 1
