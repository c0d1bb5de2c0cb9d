import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import nibabel as nib
import psutil
import pytest
from distributed import Client

from helpers import COMMAND, ROOT, rows, save, wait_for
from hipposeg.cohort import workers
from hipposeg.cohort.job import Job, Outcome
from hipposeg.cohort.plan import plan

BIN = Path(sys.executable).parent


def copies(head, folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(head.path, folder / name)
    return folder


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).glob("*.nii.gz")}


def test_every_scan_gets_a_row_and_a_bad_one_stops_nothing(cli, head, tmp_path):
    copies(head, tmp_path, "a/T1.nii.gz", "b/T1.nii.gz", "a/deep/x.nii.gz", "=cmd.nii.gz")
    (tmp_path / "a/broken.nii").write_text("no image")
    ran = cli("predict", "a", "b", "=cmd.nii.gz", "absent.nii", "-o", "out")
    assert (ran.code, "4 ok, 0 warn, 2 failed" in ran.out) == (1, True)
    table = {row["scan"]: row for row in rows("out/volumes.csv")}
    assert {scan: row["mask"] for scan, row in table.items()} == {
        "'=cmd.nii.gz": "'=cmd.nii.gz",
        "a/T1.nii.gz": "a/T1.nii.gz",
        "a/broken.nii": "",
        "a/deep/x.nii.gz": "deep/x.nii.gz",
        "absent.nii": "",
        "b/T1.nii.gz": "b/T1.nii.gz",
    }
    good, bad = table["b/T1.nii.gz"], table["a/broken.nii"]
    assert ",".join(good) == (
        "scan,status,left_mm3,right_mm3,left_anterior_mm3,left_posterior_mm3,right_anterior_mm3,"
        "right_posterior_mm3,asymmetry,head_size_mm3,quality,model,mask,format_version,message"
    )
    assert (bad["status"], bad["left_mm3"], "truncated" in bad["message"]) == ("failed", "", True)
    left, right = (8 * (nib.load("out/b/T1.nii.gz").get_fdata() == n).sum() for n in (17, 53))
    assert (
        float(good["left_mm3"])
        == left
        == float(good["left_anterior_mm3"]) + float(good["left_posterior_mm3"])
    )
    assert float(good["asymmetry"]) == pytest.approx(2 * (left - right) / (left + right), abs=1e-4)


def test_a_rerun_does_only_what_changed(cli, head, tmp_path):
    copies(head, tmp_path / "in", *(f"{name}.nii.gz" for name in "abcd"))
    assert cli("predict", "in", "-o", "in/out").code == 0
    before = stamps("in/out")
    (tmp_path / "in/a.nii.gz").touch()
    save("in/b.nii.gz", head.data * 2, head.grid)
    (tmp_path / "in/out/c.nii.gz").unlink()
    (tmp_path / "in/d.nii.gz").write_text("now broken")
    assert "(1 skipped" in cli("predict", "in", "-o", "in/out").out
    after = stamps("in/out")
    assert {name: after[name] == before[name] for name in after} == {
        "a.nii.gz": True,
        "b.nii.gz": False,
        "c.nii.gz": False,
    }

    (tmp_path / "in").rename(tmp_path / "moved")
    assert "(3 skipped" in cli("predict", "moved", "-o", "moved/out").out
    cli(
        "predict",
        "moved/a.nii.gz",
        "-o",
        "moved/out",
        "--model",
        ROOT / "models/miccai2012.safetensors",
    )
    table = rows("moved/out/volumes.csv")
    assert (len(table), table[0]["model"] != table[1]["model"]) == (4, True)


def test_names_never_collide_within_a_call_or_across_calls(tmp_path):
    names = ["x/s.nii", "x/s.mgz", "x/S.nii.gz", "y/s.nii", "y/t.nii"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    jobs = plan([tmp_path / name for name in names * 2], tmp_path / "out", {})
    assert len({job.mask.lower() for job in jobs}) == len(jobs) == 5
    assert jobs[-1].mask == "t.nii.gz"
    earlier = {
        "s.nii.gz": {"source": str(tmp_path / "x/s.nii"), "mask": "s.nii.gz", "fingerprint": None}
    }
    assert [job.mask for job in plan([tmp_path / "y/s.nii"], tmp_path / "out", earlier)] == [
        "y/s.nii.gz"
    ]


def test_other_peoples_files_are_never_replaced(cli, head, tmp_path):
    copies(head, tmp_path, "in/a.nii.gz", "labels/a.nii.gz")
    for scans, output in (("in", "in"), ("in/a.nii.gz", "in"), ("in", "labels")):
        assert cli("predict", scans, "-o", output).code == 1
        assert (tmp_path / output / "a.nii.gz").read_bytes() == head.path.read_bytes()


def test_kill_9_leaves_whole_files_and_no_workers(cli, head, tmp_path):
    copies(head, tmp_path / "in", *(f"{i}.nii.gz" for i in range(8)))
    with psutil.Popen([*COMMAND, "predict", "in", "-o", "out"]) as process:
        wait_for(lambda: list(tmp_path.glob("out/.hipposeg/*.json")))
        children = process.children()
        process.kill()
    wait_for(
        lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children)
    )
    assert all(head.agreement(nib.load(path)) > 0.99 for path in tmp_path.glob("out/*.nii.gz"))
    (tmp_path / "out/.hipposeg-dead.part").touch()
    ran = cli("predict", "in", "-o", "out")
    assert ("8 ok" in ran.out, "skipped" in ran.out, list(tmp_path.rglob("*.part"))) == (
        True,
        True,
        [],
    )


class Deadly:
    """Ends the process that unpickles it, as a crash in a library would."""

    def __reduce__(self):
        return os._exit, (9,)


def test_a_scan_that_kills_its_worker_fails_alone():
    jobs = [Job(Path(), name, "") for name in ("a", Deadly(), "b")]
    outcomes = dict(workers.in_processes(Outcome, jobs, processes=2, cores=2))
    assert [outcomes[job].row for job in jobs[::2]] == jobs[::2]
    assert outcomes[jobs[1]].row["message"] == workers.DIED


def test_bids_derivatives_pass_the_validator(cli, head, tmp_path):
    scans = [
        "sub-1/ses-a/anat/sub-1_ses-a_run-1",
        "sub-2/ses-a/anat/sub-2_ses-a_acq-x",
        "sub-3/anat/sub-3",
    ]
    copies(
        head,
        tmp_path / "raw",
        *(f"{scan}_T1w.nii.gz" for scan in scans),
        "sub-3/anat/sub-3_T2w.nii.gz",
    )
    assert cli("bids", "raw", "out", "participant", "--participant-label", "1", "sub-2").code == 0
    assert len(rows("out/volumes.csv")) == 2
    assert cli("bids", "raw", "out", "participant", "--participant_label", "3").code == 0
    assert [row["mask"] for row in rows("out/volumes.csv")] == [
        f"{s}_seg-hipposeg_dseg.nii.gz" for s in scans
    ]
    checked = subprocess.run(
        [BIN / "bids-validator-deno", "out", "--format", "json"], capture_output=True
    )
    report = json.loads(checked.stdout)
    assert [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"] == []
    assert report["summary"]["subjects"] != []
    assert "sub-9" in cli("bids", "raw", "out", "participant", "--participant-label", "9").err
    assert "another data set" in cli("bids", "raw", "raw", "participant").err


def test_a_dask_cluster_outlives_a_worker_killed_midway(head, tmp_path):
    copies(head, tmp_path / "in", *(f"{i}.nii.gz" for i in range(12)))
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"})
            )
            stack.callback(process.kill)
            return process

        start(BIN / "dask", "scheduler", *local, "--port", "0", "--scheduler-file", "s.json")
        wait_for(
            lambda: (
                (tmp_path / "s.json").exists() and (tmp_path / "s.json").read_text().endswith("}")
            )
        )
        address = json.loads((tmp_path / "s.json").read_text())["address"]
        doomed, _ = (
            start(
                BIN / "dask",
                "worker",
                address,
                *local,
                "--nthreads",
                "1",
                "--no-nanny",
                "--name",
                name,
            )
            for name in ("doomed", "spared")
        )
        client = stack.enter_context(Client(address))
        client.wait_for_workers(2, timeout=120)
        run = start(*COMMAND, "predict", "in", "-o", "out", "--scheduler", address)
        wait_for(lambda: stamps(tmp_path / "out"))
        assert all(client.processing().values())
        doomed.kill()
        assert run.wait(timeout=180) == 0
    assert [row["status"] for row in rows(tmp_path / "out/volumes.csv")] == ["ok"] * 12
    assert all(head.agreement(nib.load(path)) > 0.99 for path in tmp_path.glob("out/*.nii.gz"))


def test_an_absent_scheduler_is_named(cli, head, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        ran = cli(
            "predict", head.path, "-o", "out", "--scheduler", f"127.0.0.1:{unused.getsockname()[1]}"
        )
    assert (ran.code, "No Dask scheduler answers" in ran.err) == (1, True)
