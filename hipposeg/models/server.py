"""Let many worker processes share one model, so that a cohort opens one CUDA context in all.

The parent process runs the model. Workers send it their crops over a private local socket.
"""

import queue
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection, Listener

from hipposeg.core.errors import DeviceError
from hipposeg.core.faults import unforeseen
from hipposeg.core.geometry import Array
from hipposeg.models.model import CropOutput, Model
from hipposeg.models.weights import Description

MAX_REQUESTS_IN_BATCH = 16
Request = tuple[Connection, list[Array]]


@dataclass(frozen=True)
class RemoteModel:
    """A `Model` that can be pickled and sent to a worker on the same machine."""

    description: Description
    address: str
    key: bytes

    def run(self, crops: list[Array]) -> list[CropOutput]:
        """See `Model.run`. Raises `DeviceError` if the model fails in the parent."""
        with Client(self.address, authkey=self.key) as connection:
            connection.send(crops)
            reply: list[CropOutput] | str = connection.recv()
        if isinstance(reply, str):
            raise DeviceError(reply)
        return reply


@contextmanager
def serve(model: Model) -> Iterator[RemoteModel]:
    """Run `model` for other processes. Crops that wait together go through it as one batch."""
    key, stopping = secrets.token_bytes(32), threading.Event()
    waiting: queue.SimpleQueue[Request | None] = queue.SimpleQueue()

    def receive(listener: Listener) -> None:
        while not stopping.is_set():
            with suppress(OSError, EOFError):  # a worker may die at any moment
                connection = listener.accept()
                waiting.put((connection, connection.recv()))
        waiting.put(None)

    def compute() -> None:
        while True:
            batch = [waiting.get()]
            while not waiting.empty() and len(batch) < MAX_REQUESTS_IN_BATCH:
                batch.append(waiting.get())
            if requests := [request for request in batch if request]:
                _reply(model, requests)
            if len(requests) < len(batch):
                return

    with Listener(backlog=128, authkey=key) as listener:
        threading.Thread(target=receive, args=[listener], daemon=True).start()
        computing = threading.Thread(target=compute, daemon=True)
        computing.start()
        try:
            yield RemoteModel(model.description, str(listener.address), key)
        finally:
            stopping.set()
            Client(listener.address).close()  # ends the wait in `accept`
            computing.join()


def _reply(model: Model, requests: list[Request]) -> None:
    replies: list[list[CropOutput] | str]
    try:
        outputs = iter(model.run([crop for _, crops in requests for crop in crops]))
        replies = [[next(outputs) for _ in crops] for _, crops in requests]
    except DeviceError as error:
        replies = [str(error)] * len(requests)
    except Exception as error:  # every worker needs a reply, or it would wait for ever
        replies = [f"The GPU failed {unforeseen(error)}. Use --device cpu."] * len(requests)
    for (connection, _), reply in zip(requests, replies, strict=True):
        with suppress(OSError), connection:
            connection.send(reply)
