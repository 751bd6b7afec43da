"""Reading files without copying them, and writing them so that a failure loses nothing.

A file is written as a hidden draft, and then renamed. No system renames two files at once, so a
save of several first creates a marker file: from then on, readers use the drafts in place of the
files.
"""

import glob
import io
import mmap
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeAlias, TypeVar

from netdef.errors import FormatError
from netdef.locks import locked, patiently
from netdef.wire import Chunk

PathLike: TypeAlias = str | os.PathLike[str]
Result = TypeVar("Result")

_DRAFT, _MARK, _LOCK = ".part", ".ready", ".lock"
_ANY_TOKEN = "????????"
_LONGEST_NAME = 50  # characters, of up to four bytes each; a name holds 255 bytes
HEAD_SIZE = 4096
WORTH_MAPPING = 1 << 20  # bytes; smaller files are copied, which is cheap and safe from edits


def head_of(path: Path) -> bytes:
    """Enough of a file to tell what kind it is."""
    with path.open("rb") as file:
        return file.read(HEAD_SIZE)


def mapped(file: BinaryIO) -> memoryview:
    """A file's bytes: memory-mapped if it is large, and read otherwise.

    On Windows it is always read, since a mapped file cannot be replaced there.
    """
    if file.seek(0, io.SEEK_END) < WORTH_MAPPING or sys.platform == "win32":
        file.seek(0)
        return memoryview(file.read())
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def inside(folder: Path, name: PathLike) -> Path:
    """Resolve `name` relative to `folder`, following links. Refuse a path outside the folder."""
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise FormatError(f"{os.fspath(name)!r} is outside the model's folder, {folder}")
    return path


def settled(path: Path) -> Path:
    """The file to read for `path`: its draft, if a save has marked that and not yet renamed it."""
    drafts = (_draft_of(path, token) for token in _marked_in(path.parent))
    return next(filter(Path.exists, drafts), path)


@contextmanager
def snapshot(paths: Collection[Path]) -> Iterator[dict[Path, BinaryIO]]:
    """Open a consistent set of the files, leaving out any that cannot be opened.

    A save never changes a file that is open, so readers need no lock and never wait.
    """
    while True:
        with _opened(paths) as files:
            if _are_current(paths, files):
                yield files
                return


def read_unreplaced(path: Path, read: Callable[[], Result]) -> Result:
    """Call `read`, and retry until no save has replaced `path` during the call."""
    while True:
        with _opened([path]) as files:
            try:
                result = read()
            except Exception:
                if _are_current([path], files):
                    raise
            else:
                if _are_current([path], files):
                    return result


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an error."""
    with drafting([Path(path)]) as [draft], _synced(draft) as file:
        yield file


def write_files(contents: Mapping[Path, Iterable[Chunk]], stale: Sequence[Path] = ()) -> None:
    """Write several files atomically, and remove those in `stale`."""
    with drafting(list(contents), stale) as drafts:
        for draft, (path, chunks) in zip(drafts, contents.items(), strict=True):
            with blaming(path), _synced(draft) as file:
                file.writelines(chunks)


@contextmanager
def drafting(paths: Sequence[Path], stale: Sequence[Path] = ()) -> Iterator[list[Path]]:
    """Yield a draft path for each path. If the block succeeds, the drafts are renamed into place.

    Saves whose first path is the same wait for each other.
    """
    token = os.urandom(4).hex()
    drafts = {path: _draft_of(path, token) for path in paths if not _is_special(path)}
    marks = dict.fromkeys(path.with_name(f".{token}{_MARK}") for path in drafts if len(drafts) > 1)
    with blaming(paths[0]), ExitStack() as turn, ExitStack() as on_failure:
        for draft in drafts.values():
            draft.parent.mkdir(parents=True, exist_ok=True)
        if paths[0] in drafts:
            turn.enter_context(locked(hidden_beside(paths[0], _LOCK)))
        _recover([*drafts, *stale])
        for path in (*drafts.values(), *marks):
            on_failure.callback(path.unlink, missing_ok=True)
        yield [drafts.get(path, path) for path in paths]
        for mark in marks:
            mark.touch()
        if marks:
            on_failure.pop_all()
        for path in stale:
            patiently(partial(path.unlink, missing_ok=True))
        for path, draft in drafts.items():
            _promote(draft, path)
        for mark in marks:
            mark.unlink(missing_ok=True)


def hidden_beside(path: Path, suffix: str) -> Path:
    """The path of a hidden companion file, such as a draft or lock, beside the resolved `path`."""
    target = path.resolve()
    name = target.name
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}{zlib.crc32(os.fsencode(name)):08x}"
    return target.with_name(f".{name}{suffix}")


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Make OS errors, such as a full disk, name `path` instead of its draft or lock."""
    try:
        yield
    except OSError as error:
        is_ours = error.filename is None or str(error.filename).endswith((_DRAFT, _MARK, _LOCK))
        if error.errno and is_ours:
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def _opened(paths: Iterable[Path]) -> Iterator[dict[Path, BinaryIO]]:
    with ExitStack() as stack:
        files: dict[Path, BinaryIO] = {}
        for path in paths:
            for place in filter(Path.is_file, (settled(path), path)):  # a save may be renaming it
                with suppress(OSError):
                    files[path] = stack.enter_context(place.open("rb"))
                    break
        yield files


def _are_current(paths: Iterable[Path], files: Mapping[Path, BinaryIO]) -> bool:
    with _opened(paths) as now:
        return now.keys() == files.keys() and all(
            os.path.sameopenfile(file.fileno(), now[path].fileno()) for path, file in files.items()
        )


def _is_special(path: Path) -> bool:
    """Whether it is a pipe or a device, which is written directly and never replaced."""
    return path.exists() and not path.is_file()


def _draft_of(path: Path, token: str) -> Path:
    return hidden_beside(path, f".{token}{_DRAFT}")


def _marked_in(folder: Path) -> list[str]:
    return [mark.stem[1:] for mark in folder.glob(f".{_ANY_TOKEN}{_MARK}")]


def _recover(paths: Sequence[Path]) -> None:
    """Finish a save that was killed after it wrote its marker, and delete other stale drafts."""
    for path in paths:
        if (draft := settled(path)) != path:
            _promote(draft, path)
        stem = hidden_beside(path, "")
        for draft in stem.parent.glob(f"{glob.escape(stem.name)}.{_ANY_TOKEN}{_DRAFT}"):
            draft.unlink(missing_ok=True)
    for folder in {path.parent for path in paths}:
        for token in _marked_in(folder):
            if not any(folder.glob(f".*.{token}{_DRAFT}")):
                (folder / f".{token}{_MARK}").unlink(missing_ok=True)


def _promote(draft: Path, path: Path) -> None:
    if path.exists():
        shutil.copymode(path, draft)
    patiently(partial(draft.replace, path.resolve()))


class _Writer(io.BufferedWriter):
    """Hides its descriptor: numpy and Pillow would write to it directly, and lose the errno."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb", buffering=0) as raw, _Writer(raw) as file:
        yield file
        file.flush()
        if path.is_file():
            os.fsync(raw.fileno())
