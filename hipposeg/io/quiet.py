"""Silence the image libraries for the length of a call, and leave their settings as they were.

nibabel remarks on each header that it repairs, and pydicom's warnings quote patient fields.
"""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

LOGGERS = ("nibabel.global", "pydicom")
WARNERS = r"nibabel|pydicom|hipposeg\.io"  # a warning may be put down to its caller

_lock = threading.Lock()
_undo = ExitStack()
_callers = 0


def _drop(_: logging.LogRecord) -> bool:
    return False


@contextmanager
def quiet() -> Iterator[None]:
    """Threads may overlap: the first to enter sets the filters, the last to leave removes them."""
    global _callers
    with _lock:
        if not _callers:
            _undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=WARNERS)
            for logger in map(logging.getLogger, LOGGERS):
                logger.addFilter(_drop)
                _undo.callback(logger.removeFilter, _drop)
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _undo.close()
