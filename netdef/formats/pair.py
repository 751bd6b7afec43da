"""A folder with an init net and a predict net."""

from pathlib import Path

from netdef.errors import FormatError, listing
from netdef.files import write_files
from netdef.formats.nets import TEXT_SUFFIXES
from netdef.init_net import InitNet
from netdef.proto import NetDef


def find_pair(folder: Path) -> tuple[Path, Path]:
    """The paths of the init net and of the predict net."""
    files = {path.name.lower(): path for path in folder.iterdir()}

    def find(stem: str) -> Path:
        for suffix in (".pb", *TEXT_SUFFIXES):
            if stem + suffix in files:
                return files[stem + suffix]
        raise FormatError(f"{folder} has no {stem}.pb; it holds {listing(sorted(files))}")

    return find("init_net"), find("predict_net")


def write_pair(folder: Path, init: InitNet, predict_net: NetDef) -> None:
    write_files(
        {
            folder / "init_net.pb": init.chunks(),
            folder / "predict_net.pb": [predict_net.SerializeToString()],
        }
    )
