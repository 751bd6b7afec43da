"""Fetch models of Caffe2's zoo into the working folder, or install them as `models.NAME`.

python -m caffe2.python.models.download [--install] [--force] NAME_OR_FOLDER...
"""

import argparse
import sys
from pathlib import Path
from urllib.request import urlopen

from caffe2.python import models
from netdef.errors import InputError, NetbrewError
from netdef.files import write_files
from netdef.formats.nets import read_net

DOWNLOAD_BASE_URL = "https://s3.amazonaws.com/download.caffe2.ai/models/"
_FILES = ("init_net.pb", "predict_net.pb")
_TIMEOUT_SECONDS = 60


def getURLFromName(name: str, filename: str) -> str:
    return f"{DOWNLOAD_BASE_URL}{name}/{filename}"


def _read(url: str) -> bytes:
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            return bytes(response.read())
    except OSError as error:
        raise NetbrewError(f"{url} cannot be read: {error}") from None


def downloadFromURLToFile(url: str, filename: str, show_progress: bool = True) -> None:
    write_files({Path(filename): [_read(url)]})


def downloadModel(model: str, args: argparse.Namespace) -> None:
    """`model` is a name in the zoo, or a local folder to install."""
    source, home = Path(model).resolve(), Path(models.__path__[0])
    name, at_hand = source.name, args.install and (source / _FILES[0]).is_file()
    if not name.isidentifier() or name.startswith("_") or (home / f"{name}.py").exists():
        raise InputError(f"{name!r} cannot be the name of a model's module")
    folder = home / name if args.install else Path(name)
    if folder.exists() and not args.force:
        raise InputError(f"{folder} exists already; --force replaces its model")
    urls = [(source / file).as_uri() if at_hand else getURLFromName(name, file) for file in _FILES]
    contents = {folder / file: [_read(url)] for file, url in zip(_FILES, urls, strict=True)}
    for [data] in contents.values():
        read_net(data)  # so that an error page never replaces a model
    if args.install:
        contents[folder / "__init__.py"] = [
            Path(__file__).with_name("__sym_init__.py").read_bytes()
        ]
    folder.mkdir(exist_ok=True)
    write_files(contents)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="+", help="a name in the zoo, or a folder to install")
    parser.add_argument("-i", "--install", action="store_true", help="make it models.NAME")
    parser.add_argument("-f", "--force", action="store_true", help="replace what is there")
    args = parser.parse_args(argv)
    try:
        for model in args.model:
            downloadModel(model, args)
    except (NetbrewError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
