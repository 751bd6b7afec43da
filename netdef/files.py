"""Reading files without copying them, and writing them so that a failure loses nothing."""

import mmap
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from netdef.errors import FormatError
from netdef.wire import Chunk

PathLike: TypeAlias = str | os.PathLike[str]

HEAD_SIZE = 4096
WORTH_MAPPING = 1 << 20  # bytes; a copy of less costs nothing, and outlives changes to the file


def head_of(path: Path) -> bytes:
    """Enough of a file to tell what kind it is."""
    with path.open("rb") as file:
        return file.read(HEAD_SIZE)


def mapped(path: Path) -> memoryview:
    """A file's bytes, which the system reads only when they are used."""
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
    """Write several files. Every one is complete before any takes its place."""
    with ExitStack() as drafts:
        for path, chunks in contents.items():
            with _synced(drafts.enter_context(drafting(path))) as file:
                file.writelines(chunks)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A name to write under. That file is renamed to `path` if the block ends without an error."""
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device is written to, never replaced
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)) and error.errno:
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        if path.is_file():
            os.fsync(file.fileno())
