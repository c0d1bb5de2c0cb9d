"""Share jobs among local processes or a Dask cluster, and outlive any one worker."""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any, Protocol, TypeVar

from hipposeg.core import threads
from hipposeg.core.errors import HipposegError
from hipposeg.core.startup import import_nibabel_alone

J = TypeVar("J")
R = TypeVar("R")
DIED = "The worker died on this scan, perhaps for lack of memory. Rerun it with fewer --jobs."
CONNECT_SECONDS = 15
MAX_DEFAULT_JOBS = 8  # each takes a few hundred megabytes
PRELOADED = "hipposeg.pipeline.run"
_STARTING = threading.Lock()  # a start changes `__main__` and the environment for a moment
_EARLY: "list[Processes]" = []  # started before anyone asked for them


class Workers(Protocol):
    is_local: bool

    def start(self, jobs: int) -> None:
        """Get ready for this many jobs, while the caller does something else."""

    def count(self) -> int:
        """How many jobs can run at once."""

    def share_out(self, work: Callable[[J], R], jobs: Sequence[J]) -> Iterator[tuple[J, R | None]]:
        """Yield each job with `work(job)` as it ends, or with None if it kills its workers.

        `work`, the jobs and the results must be picklable. What `work` raises is raised here.
        """

    def close(self) -> None: ...


@dataclass(frozen=True)
class Hardware:
    """Where a cohort's work runs. Each field is the flag with the same name."""

    device: str = "auto"
    threads: int | None = None
    jobs: int | None = None
    scheduler: str | None = None

    def workers(self) -> AbstractContextManager[Workers]:
        if self.scheduler:
            return closing(Cluster(self.scheduler))
        is_usual = not (self.threads or self.jobs)
        return closing(_EARLY.pop() if _EARLY and is_usual else self.processes())

    def processes(self) -> "Processes":
        cores = self.threads or threads.available()
        return Processes(self.jobs or min(cores, MAX_DEFAULT_JOBS), cores)


def start_early() -> None:
    """Start the workers that the first call with no `threads` or `jobs` of its own will get.

    They are forked, which is safe only on Linux, in a process that has no threads yet.
    """
    if sys.platform == "linux":
        processes = Hardware().processes()
        with suppress(OSError):  # at a limit on processes or files; the later start reports it
            processes.fork_all()
            _EARLY.append(processes)


class Processes:
    """Up to `most` processes on this machine, which share `cores` threads."""

    is_local = True

    def __init__(self, most: int, cores: int) -> None:
        self._most, self._cores, self._threads_each = most, cores, 1
        # None for a worker's own copies, which end when their connection or this process does.
        self._processes: dict[Connection, multiprocessing.process.BaseProcess | None] = {}
        self._awaits_count = False

    def fork_all(self) -> None:
        """Before the jobs are counted: the next `start` shares out the cores among the workers."""
        ours, theirs = zip(*(multiprocessing.Pipe() for _ in range(self._most)), strict=True)
        self._awaits_count = True
        first = multiprocessing.get_context("fork").Process(
            target=_serve_as_many, args=[ours, theirs], daemon=True
        )
        with _ctrl_c_held_back():
            first.start()
            self._processes = dict.fromkeys(ours) | {ours[0]: first}
        for connection in theirs:
            connection.close()

    def start(self, jobs: int) -> None:
        count = min(self._most, jobs)
        if self._awaits_count:
            self._awaits_count, self._threads_each = False, max(1, self._cores // max(count, 1))
            for connection in list(self._processes)[count:]:
                self._end(connection)
            for connection in self._processes:
                with suppress(OSError):  # a dead worker shows when its reply is awaited
                    connection.send(self._threads_each)
        for _ in range(count - len(self._processes)):
            self._threads_each = max(1, self._cores // count)
            self._add_worker()

    def count(self) -> int:
        return self._most

    def share_out(self, work: Callable[[J], R], jobs: Sequence[J]) -> Iterator[tuple[J, R | None]]:
        """A worker has one job at a time, so a crash costs one job, which gets a second try."""
        self.start(len(jobs))
        waiting, idle = deque(range(len(jobs))), list(self._processes)
        running: dict[Connection, int] = {}
        retried: set[int] = set()
        finished: list[tuple[J, R | None]] = []
        while waiting or running or finished:
            while waiting and idle:
                connection = idle.pop()
                running[connection] = waiting.popleft()
                with suppress(OSError):  # a dead worker shows when its reply is awaited
                    connection.send((work, jobs[running[connection]]))
            yield from finished  # only now, so that no worker waits while the caller stores these
            finished = []
            ready = wait(list(running)) if running else []
            for connection in [c for c in running if c in ready]:
                number = running.pop(connection)
                try:
                    result, error = connection.recv()
                except (EOFError, OSError):
                    self._end(connection)
                    if number in retried:
                        finished.append((jobs[number], None))
                    else:
                        retried.add(number)
                        waiting.append(number)
                    if waiting:
                        idle += self._add_worker()
                    continue
                if error:
                    raise error
                idle.append(connection)
                finished.append((jobs[number], result))

    def close(self) -> None:
        """Workers write nothing, so they are ended at once."""
        for connection in list(self._processes):
            self._end(connection)

    def _add_worker(self) -> list[Connection]:
        """Its connection, or none where the system allows no more and others can do the work."""
        try:
            return [self._spawn()]
        except OSError as error:
            if self._processes:
                return []
            raise HipposegError(
                f"No worker could start: {error.strerror}. Free some memory, or raise the limit on"
                " processes or open files (ulimit -u, ulimit -n). Then repeat the command."
            ) from error

    def _spawn(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=[theirs], daemon=True)
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # its own start would let Ctrl-C through again
        with _STARTING, _ctrl_c_held_back(), _main_hidden(), threads.limited(self._threads_each):
            process.start()
            self._processes[ours] = process
        theirs.close()
        return ours

    def _end(self, connection: Connection) -> None:
        if process := self._processes.pop(connection):
            process.kill()
            process.join()
        connection.close()


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A process that starts meanwhile inherits this, so it cannot be caught half started."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A process that starts meanwhile does not import the caller's script, and so run it again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _serve_as_many(parents: Sequence[Connection], connections: Sequence[Connection]) -> None:
    """Load what a cohort's scans need once, then become a worker for each of `connections`."""
    for connection in parents:
        connection.close()
    threads.limit(1)  # a library's threads would not survive the fork
    _preload()
    from hipposeg.pipeline.registration import prepare_template

    prepare_template()
    for module in ("hipposeg.cohort.segmenting", "hipposeg.report.picture"):
        importlib.import_module(module)
    own = connections[0]
    with suppress(OSError):  # at a limit on processes; the parent replaces those that are missing
        for connection in connections[1:]:
            if not os.fork():
                own = connection
                break
    for connection in {*connections} - {own}:
        connection.close()
    with suppress(EOFError, ConnectionError):  # it was not needed after all
        threads.limit(own.recv())
        _serve(own, is_loaded=True)


def _preload() -> None:
    gc.disable()  # imports make many lasting objects, which are not worth sweeping
    threads.reuse_freed_memory()
    import_nibabel_alone()
    importlib.import_module(PRELOADED)


def _serve(connection: Connection, is_loaded: bool = False) -> None:
    """A worker's life. It leaves Ctrl-C to the parent, and ends when that does, even by kill -9."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    with suppress(RuntimeError):  # at a limit on processes; it then ends after its job
        threading.Thread(target=watch, daemon=True).start()
    if not is_loaded:
        _preload()
    gc.freeze()
    gc.enable()
    with suppress(EOFError, ConnectionError):
        while True:
            work, job = connection.recv()
            try:
                reply: tuple[Any, Exception | None] = work(job), None
            except Exception as error:
                reply = None, error
            connection.send(reply)


class Cluster:
    """The Dask cluster at `address`. Its scheduler gives a lost worker's jobs to the others."""

    is_local = False

    def __init__(self, address: str) -> None:
        self._address = address
        self._client: Any = None

    def start(self, jobs: int) -> None:
        if self._client or not jobs:
            return
        try:
            from distributed import Client
        except ImportError as error:
            raise HipposegError(
                "--scheduler needs Dask. Install hipposeg's [cluster] extra."
            ) from error
        try:
            self._client = Client(self._address, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise HipposegError(
                f"No Dask scheduler answers at {self._address}. Start one, or correct the address."
            ) from error

    def count(self) -> int:
        self.start(1)
        return sum(self._client.nthreads().values()) or 1  # workers may yet be on their way

    def share_out(self, work: Callable[[J], R], jobs: Sequence[J]) -> Iterator[tuple[J, R | None]]:
        if not jobs:
            return
        self.start(len(jobs))
        from distributed import KilledWorker, as_completed

        pending = dict(zip(self._client.map(work, jobs, pure=False), jobs, strict=True))
        for future in as_completed(pending):
            try:
                result = future.result()
            except KilledWorker:
                result = None
            except (CancelledError, OSError) as error:
                raise HipposegError(
                    f"The Dask scheduler at {self._address} was lost. Repeat the command to resume."
                ) from error
            yield pending.pop(future), result
            future.release()

    def close(self) -> None:
        if self._client:
            self._client.close()
