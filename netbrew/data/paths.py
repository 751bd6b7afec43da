"""The files that a folder or a pattern stands for."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from interpreter.images import IMAGE_SUFFIXES
from netdef.errors import InputError
from netdef.files import PathLike


def class_folders(root: Path) -> list[str]:
    """The names of the folders in `root`, sorted."""
    return sorted(path.name for path in root.iterdir() if path.is_dir() and not _stray(path.name))


def image_files(folder: Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> Iterator[str]:
    """The images in `folder`, sorted, and then those in the folders below it."""
    endings = tuple(suffix.lower() for suffix in suffixes)
    for parent, names in _walk(folder):
        for name in sorted(names):
            if name.lower().endswith(endings) and not _stray(name):
                yield os.path.join(parent, name)


def matching_paths(pattern: PathLike) -> list[Path]:
    """What a path or a glob pattern names, sorted. `**` stands for folders at any depth."""
    if matches := sorted(set(_expanded(Path(), Path(pattern).parts))):
        return matches
    raise InputError(f"{os.fspath(pattern)}: no such file")


def fixed_part(pattern: Path) -> Path:
    """The deepest existing folder that contains everything that the pattern matches."""
    return next(folder for folder in pattern.parents if folder.is_dir())


def _expanded(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Expand a pattern. `glob` would follow link cycles, and treat `photos [2020]` as a pattern."""
    if not parts:
        yield folder
        return
    part, *rest = parts
    if os.path.lexists(folder / part):
        yield from _expanded(folder / part, rest)
    elif folder.is_dir() and part.startswith("**"):
        below = rest if part == "**" else [f"*{part.lstrip('*')}", *rest]
        for parent, _ in _walk(folder):
            yield from _expanded(Path(parent), below or ["*"])
    elif folder.is_dir() and re.search(r"[*?[]", part):
        for name in os.listdir(folder):
            if fnmatch(name, part) and (part.startswith(".") or not _stray(name)):
                yield from _expanded(folder / name, rest)


def _walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder from here down, with its files' names. Links are followed, except in cycles."""
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if not _stray(name) and os.path.realpath(Path(parent, name)) not in visited
        )
        yield parent, names


def _raise(error: OSError) -> None:
    raise error


def _stray(name: str) -> bool:
    """Whether an operating system or a tool left this behind, like macOS's `._cat.jpg`."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
