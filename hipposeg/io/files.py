"""Writing files so that nothing is lost: whole or not at all, and never over an input."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from hipposeg.core.errors import DamagedError, HipposegError

UNFINISHED = ".hipposeg-*.part"
LEASE_SECONDS = 20.0
Migrations = Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]]  # from a version to the next


def write_atomic(path: Path, content: bytes | str, like: Path | None = None) -> None:
    """Replace `path` in one step, making its folder if need be.

    It gets the permissions of the file that it is `like`. Files that users see go through
    `store.owned`.
    """
    draft = path.parent / UNFINISHED.replace("*", secrets.token_hex(8))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            if like:
                with suppress(OSError):
                    shutil.copymode(like, draft)
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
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


def json_text(content: object) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def write_json(path: Path, content: object) -> None:
    write_atomic(path, json_text(content))


def read_json(
    path: Path, version: int, migrations: Migrations | None = None, kind: str | None = None
) -> dict[str, Any]:
    """The one loader of hipposeg's own JSON files. It refuses those of a later `version`.

    An earlier one goes through each of the `migrations` from its own version on. Where a `kind` is
    given, the file's `format` must be that. Raises `DamagedError` for any other file.
    """
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        if kind and content["format"] != kind:
            raise KeyError(kind)
        check_version(content["format_version"], version, path)
        for stored in sorted(migrations or {}):
            if migrations and stored >= content["format_version"]:
                content = migrations[stored](content) | {"format_version": stored + 1}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedError("is damaged or not ours. Choose another folder.", path) from error
    return content


def check_version(stored: int, version: int, path: Path) -> None:
    if stored > version:
        raise HipposegError("comes from a newer hipposeg. Upgrade to open it.", path)


def check_distinct(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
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
        except Timeout:
            raise
        except OSError:  # file systems say "no locks" with many different error numbers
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
