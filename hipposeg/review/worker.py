"""Read scans for the review page in a second process.

It imports NumPy while the first reads the cohort's records, and a slow scan delays no decision.
"""

import gzip
import threading
from pathlib import Path
from typing import Any

from hipposeg.cohort.workers import Processes
from hipposeg.core.errors import HipposegError
from hipposeg.store.entries import Entry

Packed = tuple[dict[str, Any], bytes]  # a block's layout, and its bytes under gzip


class BlockWorker:
    """Starts its process at once. Any thread may ask it for a block."""

    def __init__(self) -> None:
        self._process, self._turn = Processes(most=1, cores=1), threading.Lock()
        self._process.start(1)

    def read(self, output: Path, entry: Entry, part: str) -> Packed:
        """As `read_block`."""
        with self._turn:
            ((_, packed),) = self._process.share_out(_pack, [(output, entry, part)])
        if packed is None:
            raise HipposegError(
                "stopped its reader, perhaps for lack of memory.", entry.source.path
            )
        return packed

    def close(self) -> None:
        with self._turn:
            self._process.close()


def _pack(job: tuple[Path, Entry, str]) -> Packed:
    from hipposeg.review.reading import read_block

    block, layout = read_block(*job)
    return layout, gzip.compress(block.to_bytes(), 1)  # for the sake of tunnels
