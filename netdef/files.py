"""Reading files without copying them, and writing them so that a failure loses nothing."""

import mmap
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from netdef.errors import FormatError
from netdef.wire import Chunk

PathLike: TypeAlias = str | os.PathLike[str]

_DRAFT = ".part"
HEAD_SIZE = 4096
WORTH_MAPPING = 1 << 20  # bytes; a copy of less costs nothing, and outlives changes to the file


def head_of(path: Path) -> bytes:
    """Enough of a file to tell what kind it is."""
    with settled(path).open("rb") as file:
        return file.read(HEAD_SIZE)


def mapped(path: Path) -> memoryview:
    """A file's bytes, which the system reads only when they are used."""
    path = settled(path)
    if path.stat().st_size < WORTH_MAPPING:
        return memoryview(path.read_bytes())
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def inside(folder: Path, name: PathLike) -> Path:
    """Where `name` leads from `folder`, through any links. It must not lead out."""
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise FormatError(f"{os.fspath(name)!r} is outside the model's folder, {folder}")
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends without an error."""
    with drafting(Path(path)) as draft, _synced(draft) as file:
        yield file


def write_files(contents: Mapping[Path, Iterable[Chunk]]) -> None:
    """Write several files. Every one is complete before any takes its place.

    No system renames two files at once, so until all are renamed a mark lies beside them.
    """
    token = os.urandom(4).hex()
    drafts = {path: _draft_of(path, token) for path in contents}
    pending = [path for path in contents if drafts[path] != path]
    marks = {path.with_name(f".{token}.ready") for path in pending if len(pending) > 1}
    with ExitStack() as on_failure:
        for path, chunks in contents.items():
            on_failure.callback(_discard, drafts[path], path)
            with _blaming(path), _synced(_prepared(drafts[path], path)) as file:
                file.writelines(chunks)
        for mark in marks:
            mark.touch()
        if marks:
            on_failure.pop_all()
        for path in pending:
            with _blaming(path):
                _promote(drafts[path], path)
    for mark in marks:
        mark.unlink()


def settled(path: Path) -> Path:
    """The file to read for `path`: its draft, if `write_files` was stopped between two renames."""
    drafts = (_draft_of(path, mark.stem[1:]) for mark in path.parent.glob(".????????.ready"))
    return next(filter(Path.exists, drafts), path)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A name to write under. That file is renamed to `path` if the block ends without an error."""
    draft = _draft_of(path, os.urandom(4).hex())
    try:
        with _blaming(path):
            yield _prepared(draft, path)
            _promote(draft, path)
    finally:
        _discard(draft, path)


def _draft_of(path: Path, token: str) -> Path:
    if path.exists() and not path.is_file():
        return path  # a pipe or a device is written to, never replaced
    target = path.resolve()
    return target.with_name(f".{target.name[:50]}.{token}{_DRAFT}")


def _prepared(draft: Path, path: Path) -> Path:
    draft.parent.mkdir(parents=True, exist_ok=True)
    _promote(settled(path), path)  # or what an earlier save left would hide this one
    return draft


def _promote(draft: Path, path: Path) -> None:
    if draft != path:
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path.resolve())


def _discard(draft: Path, path: Path) -> None:
    if draft != path and draft.exists():
        draft.unlink()


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Errors name the file that the user asked for, and not its draft."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).endswith(_DRAFT)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        if path.is_file():
            os.fsync(file.fileno())
