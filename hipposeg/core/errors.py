"""The errors that the library raises on purpose."""

from os import PathLike


class HipposegError(Exception):
    """Something the user can put right. The message is one line: the file, the cause, the fix."""

    def __init__(self, cause: str, path: str | PathLike[str] | None = None) -> None:
        self.cause = " ".join(cause.split())
        self.path = path
        super().__init__(self.cause if path is None else f"{path}: {self.cause}")


class DeviceError(HipposegError):
    """The GPU is full or has failed. That is no fault of the scan at hand, so a cohort stops."""


class DamagedError(HipposegError):
    """A file that should be in one of hipposeg's own formats is not."""
