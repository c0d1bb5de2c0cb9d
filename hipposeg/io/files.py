"""Writing files so that nothing is lost: whole or not at all, and never over an input."""

import errno
import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from hipposeg.core.errors import HipposegError

UNFINISHED = ".hipposeg-*.part"
NO_SYSTEM_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}
LEASE_SECONDS = 20.0


def write_atomic(path: Path, content: bytes | str | Iterable[str]) -> None:
    """Replace `path` in one step, making its folder if need be."""
    draft = path.parent / UNFINISHED.replace("*", secrets.token_hex(8))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            for part in [content] if isinstance(content, bytes | str) else content:
                file.write(part.encode(errors="replace") if isinstance(part, str) else part)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise HipposegError(
            f"cannot be written ({error.strerror}). Free some space or choose another place.", path
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_json(path: Path, content: object) -> None:
    write_atomic(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """One of our own JSON files, whose `format_version` must be `version` or older."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        newer = content["format_version"] > version
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise HipposegError("is damaged or not ours. Choose another folder.", path) from error
    if newer:
        raise HipposegError("comes from a newer hipposeg. Upgrade to open it.", path)
    return content


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse outputs that are folders, that repeat, or that are inputs under any name."""

    def identity(path: Path) -> object:
        try:
            found = path.stat()
        except OSError:  # absent, out of reach, or a link that leads nowhere
            return os.path.realpath(path)
        return found.st_dev, found.st_ino

    taken = {identity(path): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        if path.is_dir():
            raise HipposegError("is a folder. Give a file name for this output.", path)
        if role := taken.get(identity(path)):
            raise HipposegError(f"is also {role}. Choose another name for this output.", path)
        taken[identity(path)] = "another output"


@contextmanager
def exclusive(lock_file: Path, wait: bool = False) -> Iterator[None]:
    """Keep other processes out, and free the lock if its holder dies.

    Many cluster file systems have no locks. There, a marker file that its holder keeps renewing
    stands in, and another process takes it over once it has lain still for LEASE_SECONDS.
    """
    from filelock import FileLock, SoftFileLease, Timeout  # slow to import; one scan needs no lock

    held: AbstractContextManager[object]
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock_file, fallback_to_soft=False).acquire(timeout=-1 if wait else 0)
        except OSError as error:
            if error.errno not in NO_SYSTEM_LOCKS:
                raise
            lease = SoftFileLease(f"{lock_file}.lease", lease_duration=LEASE_SECONDS)
            held = lease.acquire(timeout=-1 if wait else 1.25 * LEASE_SECONDS)
    except Timeout as error:
        raise HipposegError(
            "another hipposeg is writing here. Wait for it or choose another folder.",
            lock_file.parent,
        ) from error
    except OSError as error:
        raise HipposegError(
            f"cannot be written ({error.strerror}). Free some space or choose another place.",
            lock_file.parent,
        ) from error
    with held:
        yield


def absolute(path: Path) -> Path:
    """The absolute path without `..`. Links are not followed, so they keep their names."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def digest(paths: Iterable[Path]) -> str:
    """A short SHA-256 of the files' contents."""
    total = hashlib.sha256()
    for path in paths:
        one = hashlib.sha256()  # `hashlib.file_digest` is slower on thousands of small masks
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(1 << 16):
                one.update(chunk)
        total.update(one.digest())
    return total.hexdigest()[:16]


def digest_of(content: bytes) -> str:
    """The `digest` that one file with this content would have."""
    return hashlib.sha256(hashlib.sha256(content).digest()).hexdigest()[:16]
