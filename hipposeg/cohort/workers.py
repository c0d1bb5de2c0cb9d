"""Share jobs among local processes or a Dask cluster, and outlive any one worker."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from hipposeg.cohort.job import Job, Outcome, failure
from hipposeg.core import threads
from hipposeg.core.errors import HipposegError

Work = Callable[[Job], Outcome]
Finished = Iterator[tuple[Job, Outcome]]
DIED = "The worker died on this scan, perhaps for lack of memory. Rerun it with fewer --jobs."
CONNECT_SECONDS = 15


def in_processes(work: Work, jobs: Sequence[Job], processes: int, cores: int) -> Finished:
    """Each process is a pool of its own, so a crash takes down one scan and names it."""
    processes = min(processes, len(jobs))
    threads.limit(max(1, cores // max(processes, 1)))
    waiting = deque(jobs)
    running: dict[Future[Outcome], tuple[Job, ProcessPoolExecutor]] = {}
    idle = [_process() for _ in range(processes)]
    retried = set()
    try:
        while waiting or running:
            while waiting and idle:
                job, pool = waiting.popleft(), idle.pop()
                try:
                    running[pool.submit(work, job)] = job, pool
                except BrokenProcessPool:  # it died between two scans
                    waiting.appendleft(job)
                    idle.append(_process())
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool)
                idle.append(_process() if died else pool)
                if died and job not in retried:
                    retried.add(job)
                    waiting.append(job)
                else:
                    yield job, failure(DIED) if died else future.result()
    finally:
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown(wait=False, cancel_futures=True)


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by kill -9."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def on_cluster(work: Work, jobs: Sequence[Job], address: str) -> Finished:
    """The scheduler gives a lost worker's scans to the others."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise HipposegError(
            "--scheduler needs Dask. Install hipposeg's [cluster] extra."
        ) from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise HipposegError(
            f"No Dask scheduler answers at {address}. Start one, or correct the address."
        ) from error
    with client:
        pending = dict(zip(client.map(work, jobs, pure=False), jobs, strict=True))
        for future in as_completed(pending):
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = failure(DIED)
            except (CancelledError, OSError) as error:
                raise HipposegError(
                    f"The Dask scheduler at {address} was lost. Repeat the command to resume."
                ) from error
            yield pending.pop(future), outcome
            future.release()
