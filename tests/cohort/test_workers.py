"""Real worker processes and a real Dask cluster, and their deaths."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import psutil
import pytest
from distributed import Client

from cohort.folders import copies, stamps
from helpers import COMMAND, rows, wait_for
from hipposeg.cohort import segmenting, workers
from hipposeg.core.errors import DeviceError, HipposegError
from hipposeg.models.backends import shared_model

BIN = Path(sys.executable).parent


def test_kill_9_leaves_whole_files_and_no_workers(cli, in_process, head, tmp_path):
    copies(head, tmp_path / "in", *(f"{i}.nii.gz" for i in range(8)))
    with psutil.Popen([*COMMAND, "predict", "in", "-o", "out"]) as process:
        wait_for(lambda: list(tmp_path.glob("out/.hipposeg/*.json")))
        children = process.children(recursive=True)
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


def test_a_worker_is_deaf_to_ctrl_c_from_its_very_start(capfd):
    with closing(workers.Processes(1, 1)) as processes:
        processes.start(1)
        (process,) = processes._processes.values()
        for _ in range(20):
            os.kill(process.pid, signal.SIGINT)
            time.sleep(0.01)
        assert list(processes.share_out(abs, [-1])) == [(-1, 1)]
        assert process.is_alive()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("turned_into", ["KeyboardInterrupt", "ImportError"])
def test_ctrl_c_during_an_import_prints_nothing(turned_into):
    program = f"""
import signal, sys
class Stop:
    def find_spec(self, name, *_):
        if name == "typer":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {turned_into}
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Stop())
from hipposeg.__main__ import main
main()
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (ran.returncode, ran.stderr) == (130, b"")


class Deadly:
    """Ends the process that unpickles it, as a crash in a library would."""

    def __reduce__(self):
        return os._exit, (9,)


def test_a_job_that_kills_its_worker_fails_alone(monkeypatch):
    monkeypatch.setattr(workers.threads, "limit", lambda _: None)
    jobs = [-1, Deadly(), -2]
    with closing(workers.Processes(2, 2)) as processes:
        assert dict(processes.share_out(abs, jobs)) == {-1: 1, jobs[1]: None, -2: 2}


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_early_workers_serve_one_call_and_outlive_each_other():
    program = """
import functools, operator, os, psutil, time
from hipposeg.cohort import workers
workers.threads.available = lambda: 3
workers.start_early()
while len(early := psutil.Process().children(recursive=True)) < 3:
    time.sleep(0.01)
def served(found):
    return {pid for _, pid in found.share_out(operator.call, [os.getpid] * 2)}
with workers.Hardware().workers() as found:
    pids = served(found)
    (spare,) = [one for one in early if one.pid not in pids]
    while spare.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)
    deadly = functools.partial(os._exit, 9)
    print([result for _, result in found.share_out(operator.call, [deadly] * 2)])
    print(len(served(found) - pids))
with workers.Hardware().workers() as again:
    print(again is found)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (ran.stdout.decode().splitlines(), ran.stderr) == (["[None, None]", "2", "False"], b"")


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_early_workers_serve_any_device_and_a_lone_one_gets_every_core():
    program = """
import os, psutil
from hipposeg.cohort import workers
workers.threads.available = lambda: 3
workers.start_early()
(first,) = psutil.Process().children()
with workers.Hardware(device="cuda").workers() as found:
    print(*(result for _, result in found.share_out(os.getenv, ["OMP_NUM_THREADS"])))
    print(psutil.Process().children() == [first])
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (ran.stdout.split(), ran.stderr) == ([b"3", b"True"], b"")


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_early_workers_load_once_between_them():
    program = """
import os
from hipposeg.cohort import workers
workers.threads.available = lambda: 2
preload = workers._preload
workers._preload = lambda: (os.write(1, b"loaded "), preload())
workers.start_early()
with workers.Hardware().workers() as found:
    print(*sorted(result for _, result in found.share_out(abs, [-1, -2])))
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (ran.stdout, ran.stderr) == (b"loaded 1 2\n", b"")


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_at_a_limit_on_processes_one_worker_does_it_all_without_a_traceback():
    program = """
import os, threading
from hipposeg.cohort import workers
workers.threads.available = lambda: 3
def no_process(*_):
    raise BlockingIOError(11, "Resource temporarily unavailable")
def no_thread(_):
    raise RuntimeError("can't start new thread")
def last_fork(fork=os.fork):
    os.fork = workers.Processes._spawn = no_process
    threading.Thread.start = no_thread
    return fork()
os.fork = last_fork
workers.start_early()
with workers.Hardware().workers() as found:
    print(*sorted(result for _, result in found.share_out(abs, [-1, -2, -3])))
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (ran.stdout, ran.stderr) == (b"1 2 3\n", b"")


def test_where_no_worker_can_start_the_message_names_the_limit(monkeypatch):
    def refuse(_):
        raise BlockingIOError(11, "Resource temporarily unavailable")

    monkeypatch.setattr(workers.Processes, "_spawn", refuse)
    with pytest.raises(HipposegError, match="limit on processes"):
        list(workers.Processes(2, 2).share_out(abs, [-1, -2]))


def test_where_no_thread_can_start_the_message_names_the_limit(cli, head, tmp_path, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    copies(head, tmp_path / "in", "a.nii.gz")
    monkeypatch.setattr("threading.Thread.start", refuse)
    ran = cli("predict", "in/a.nii.gz", "-o", "mask.nii.gz")
    assert (ran.code, "ulimit -u" in ran.err) == (1, True)


def test_early_workers_end_with_a_command_that_is_refused(tmp_path):
    """A worker that lived on would hold the pipes open, and this would wait for ever."""
    command = [*COMMAND, "predict", "in", "-o", "out", "--no-such-flag"]
    ran = subprocess.run(command, capture_output=True, check=False, cwd=tmp_path)
    assert (ran.returncode, b"Traceback" in ran.stderr, list(tmp_path.iterdir())) == (2, False, [])


def test_on_a_gpu_the_parent_runs_the_model_for_every_worker(cli, head, monkeypatch):
    """A CPU model stands in. A worker that loaded its own would be refused the absent GPU."""
    model, crops = shared_model(), []

    def run(batch):
        crops.extend(batch)
        if len(crops) > 4:
            raise DeviceError("The GPU is out of memory.")
        return model.run(batch)

    stand_in = SimpleNamespace(description=model.description, run=run)
    monkeypatch.setattr(segmenting, "prediction_device", lambda name, _: name)
    monkeypatch.setattr(segmenting, "_load", lambda *_: stand_in)
    copies(head, "in", "a.nii.gz", "b.nii.gz")
    ran = cli("predict", "in", "-o", "out", "--device", "cuda:7", "--jobs", 1)
    assert (ran.code, ran.err.splitlines()[-1]) == (1, "error: The GPU is out of memory.")
    assert head.agreement(nib.load("out/a.nii.gz")) > 0.999
    assert len(list(Path("out/.hipposeg").glob("*.json"))) == 1


def test_a_dask_cluster_outlives_a_worker_killed_midway(head, tmp_path):
    copies(head, tmp_path / "in", *(f"{i}.nii.gz" for i in range(8)))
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
    assert [row["status"] for row in rows(tmp_path / "out/volumes.csv")] == ["ok"] * 8
    assert all(head.agreement(nib.load(path)) > 0.99 for path in tmp_path.glob("out/*.nii.gz"))


def test_an_absent_scheduler_is_named(cli, head, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        ran = cli(
            "predict", head.path, "-o", "out", "--scheduler", f"127.0.0.1:{unused.getsockname()[1]}"
        )
    assert (ran.code, "No Dask scheduler answers" in ran.err) == (1, True)
