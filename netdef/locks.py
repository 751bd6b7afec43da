"""File locks, so that processes and threads write a file one at a time."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # some network file systems
_PATIENCE_SECONDS = 5 if sys.platform == "win32" else 0
_PAUSE_SECONDS = 0.002


def locked(lock: Path, wait: bool = True) -> AbstractContextManager[None]:
    """Hold the lock file `lock`. Without `wait`, raise BlockingIOError if another has it.

    The system frees the lock of a process that dies, so a file that is left behind stops nobody.
    """
    return _held(lock, wait)


def patiently(action: Callable[[], Result]) -> Result:
    """Windows refuses to replace or remove a file that a reader has open, so there, try again."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(_PAUSE_SECONDS)
    return action()


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _held(lock: Path, wait: bool) -> Iterator[None]:
        with patiently(lambda: lock.open("ab")) as file:
            while not _try_to_lock(file.fileno()):
                if not wait:
                    raise BlockingIOError(errno.EAGAIN, "it is locked", str(lock))
                time.sleep(_PAUSE_SECONDS)
            try:
                yield
            finally:
                msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
                file.close()
                with suppress(OSError):  # whoever has it open will remove it
                    lock.unlink()

    def _try_to_lock(descriptor: int) -> bool:
        with suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
        return False

else:
    import fcntl

    @contextmanager
    def _held(lock: Path, wait: bool) -> Iterator[None]:
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        while True:
            with open(os.open(lock, flags, 0o666), "rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError as error:
                    if error.errno not in _NO_LOCKS_HERE:
                        raise
                # The previous holder may have deleted the file that we locked. If so, try again.
                if _is_at(lock, file.fileno()):
                    try:
                        yield
                    finally:
                        lock.unlink(missing_ok=True)
                    return

    def _is_at(path: Path, descriptor: int) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(descriptor), path.stat())
        return False
