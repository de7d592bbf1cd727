"""The folder of compiled bridges. Code is loaded from it, so nothing of anyone else's is used."""

from __future__ import annotations

import contextlib
import fcntl
import grp
import hashlib
import os
import pwd
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .._core import Error, cache_folder

_DIGEST_BYTES = hashlib.sha256().digest_size


class Cache:
    """A private folder, held open: renaming a folder above it cannot put another in its place."""

    def __init__(self) -> None:
        refusals = []
        for folder, is_chosen in _candidates():
            try:
                self._descriptor = _open_private(folder, is_chosen)
            except OSError as error:
                refusals.append(f"{folder}: {error.strerror}")
                continue
            self.path = folder.absolute()
            return
        raise Error(
            f"there is no private folder for it ({'; '.join(refusals)}); "
            "name one in STEPSCOPE_CACHE"
        )

    def close(self) -> None:
        os.close(self._descriptor)

    def pinned(self, name: str) -> Path:
        """A path to a file in this very folder, until ``close``."""
        return Path(f"/proc/self/fd/{self._descriptor}", name)

    def holds(self, name: str) -> bool:
        """Whether the library is there and whole. Loading one that is cut short raises SIGBUS."""
        try:
            with open(self._open(name, os.O_RDONLY), "rb") as file:
                stored = file.read()
        except FileNotFoundError:
            return False
        return stored == _sealed(stored[:-_DIGEST_BYTES])

    def store(self, name: str, library: bytes) -> None:
        descriptor, partial = tempfile.mkstemp(dir=self.pinned(""), prefix="building-")
        try:
            with open(descriptor, "wb") as file:
                file.write(_sealed(library))
                os.fchmod(descriptor, 0o644)
            os.replace(partial, self.pinned(name))
        finally:
            Path(partial).unlink(missing_ok=True)

    @contextlib.contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """The lock dies with its holder, and the next process takes over."""
        descriptor = self._open(f"{name}.lock", os.O_RDWR | os.O_CREAT)
        try:
            with contextlib.suppress(OSError):  # Without locks, each compiles its own.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            # A child that was forked meanwhile shares the lock, so closing would not be enough.
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def _open(self, name: str, flags: int) -> int:
        with contextlib.suppress(FileNotFoundError):
            status = self.pinned(name).lstat()
            flaw = _flaw(status) if stat.S_ISREG(status.st_mode) else "it is no plain file"
            if flaw:
                raise Error(f"{self.path / name} is not used, since {flaw}; delete it")
        try:
            return os.open(self.pinned(name), flags | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path / name)) from None


def _sealed(library: bytes) -> bytes:
    """The loader ignores what follows a library."""
    return library + hashlib.sha256(library).digest()


def _candidates() -> Iterator[tuple[Path, bool]]:
    is_chosen = bool(os.environ.get("STEPSCOPE_CACHE"))
    if folder := cache_folder():
        yield folder, is_chosen
    if is_chosen:
        return
    yield Path(tempfile.gettempdir(), f"stepscope-cache-{os.geteuid()}"), False


def _open_private(folder: Path, is_chosen: bool) -> int:
    """A chosen folder may be read-only, as one that root has filled for all users of an image."""
    folder.mkdir(mode=0o755 if is_chosen else 0o700, parents=True, exist_ok=True)
    entry = folder.lstat()
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    flaw = _flaw(entry) or _flaw(os.fstat(descriptor))
    if not stat.S_ISLNK(entry.st_mode) and not os.path.samestat(entry, os.fstat(descriptor)):
        flaw = "it was replaced while it was being opened"
    if not flaw and not is_chosen and not os.access(folder, os.W_OK):
        flaw = "it is read-only"
    if flaw:
        os.close(descriptor)
        raise PermissionError(0, flaw)
    return descriptor


def _flaw(status: os.stat_result) -> str | None:
    """Why someone else could have put code there."""
    if status.st_uid not in {os.geteuid(), 0}:
        return f"it belongs to user {status.st_uid}"
    by_group = status.st_mode & stat.S_IWGRP and not _is_own_group(status.st_gid)
    if not stat.S_ISLNK(status.st_mode) and (by_group or status.st_mode & stat.S_IWOTH):
        return "others may write to it"
    return None


def _is_own_group(number: int) -> bool:
    """Where each user has a group of the same name, the usual umask lets that group write."""
    try:
        user, group = pwd.getpwuid(os.geteuid()).pw_name, grp.getgrgid(number)
    except KeyError:
        return False
    return {group.gr_name, *group.gr_mem} == {user}
