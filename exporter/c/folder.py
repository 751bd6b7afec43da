"""Writing an export into a folder that may hold an earlier one, or files of the user's."""

import json
from pathlib import Path
from typing import TypeAlias

from netdef.errors import InputError, listing
from netdef.files import inside, write_files
from netdef.wire import Chunk

Contents: TypeAlias = dict[str, list[Chunk]]

MANIFEST = "model.json"


def write_folder(folder: Path, contents: Contents) -> None:
    """Replaces or removes only what an earlier export wrote, once every new file is complete."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and C is written as a folder")
    earlier = _files_of_earlier_export(folder)
    if foreign := [name for name in contents if name not in earlier and (folder / name).exists()]:
        raise InputError(
            f"{folder} has {listing(foreign)}, which netbrew did not write and would replace; "
            "choose another folder"
        )
    stale = [inside(folder, name) for name in earlier.difference(contents)]
    write_files({folder / name: chunks for name, chunks in contents.items()})
    for path in stale:
        path.unlink(missing_ok=True)


def _files_of_earlier_export(folder: Path) -> set[str]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return {MANIFEST, *map(str, manifest["files"])} if manifest["netbrew_c"] else set()
    except (FileNotFoundError, KeyError, TypeError, ValueError):
        return set()
