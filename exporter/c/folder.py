"""Writing an export into a folder that may hold an earlier one, or files of the user's."""

import json
from pathlib import Path
from typing import TypeAlias

from netdef.errors import InputError, listing
from netdef.files import inside, settled, write_files
from netdef.wire import Chunk

Contents: TypeAlias = dict[str, list[Chunk]]

MANIFEST = "model.json"


def write_folder(folder: Path, contents: Contents) -> None:
    """Replaces or removes only what an earlier export wrote, once every new file is complete."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and C is written as a folder")
    present = [name for name in contents if (folder / name).exists()]
    earlier = _files_in(settled(folder / MANIFEST)) | _files_in(folder / MANIFEST)
    if foreign := [name for name in present if name not in earlier]:
        raise InputError(
            f"{folder} has {listing(foreign)}, which netbrew did not write and would replace; "
            "choose another folder"
        )
    stale = [inside(folder, name) for name in earlier.difference(contents)]
    # The manifest goes first, so that it lists every file written even if we are killed.
    write_files({folder / name: contents[name] for name in (MANIFEST, *contents)}, stale)


def _files_in(manifest: Path) -> set[str]:
    try:
        listed = json.loads(manifest.read_bytes())
        return {MANIFEST, *map(str, listed["files"])} if listed["netbrew_c"] else set()
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return set()
