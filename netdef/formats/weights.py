"""Weights that are kept by name, in a container of arrays, and not as an init net."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from netdef.dataflow import free_blobs
from netdef.errors import FormatError, InputError
from netdef.files import head_of
from netdef.formats import foreign, lmdb, pickles, safetensors
from netdef.formats.checkpoints import read_checkpoint
from netdef.formats.databases import db_type_of
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.tensors import Blob


def _read_npz(path: Path) -> Mapping[str, Blob]:
    from netdef.formats import npz  # zipfile is slow to import

    return npz.read(path)


_READERS: dict[str, Callable[[Path], Mapping[str, Blob]]] = {
    ".safetensors": safetensors.read,
    ".npz": _read_npz,
    ".pkl": pickles.read,
    ".pickle": pickles.read,
    ".minidb": lambda path: read_checkpoint(path, "minidb"),
}
# Detectron saves a weight without its GPU's scope, and without the mark of a head that shares it.
_SCOPE = re.compile(r"^(gpu_\d+/)?(_\[\w+\]_)?")
_LEFT_BY_TRAINING = re.compile(r"(_momentum|_grad|_moment|(^|[/_])(lr|iter\w*|mutex|ONE|wd\w*))$")


def is_container(path: Path) -> bool:
    return path.suffix.lower() in _READERS or db_type_of(path) is not None


def read_container(path: Path) -> Mapping[str, Blob]:
    """Every blob in it."""
    foreign.check_download(head_of(lmdb.data_file(path)), str(path))
    if db_type := db_type_of(path):
        return read_checkpoint(path, db_type)
    return _READERS[path.suffix.lower()](path)


def stored_names(blobs: Mapping[str, Blob], net: NetDef) -> dict[str, str]:
    """For each blob that `net` needs and `blobs` has, its name there."""
    unscoped = {_SCOPE.sub("", name): name for name in sorted(blobs, reverse=True)}
    needed = dict.fromkeys([*net.external_input, *free_blobs(net.op)])
    found = {n: n if n in blobs else unscoped.get(_SCOPE.sub("", n)) for n in needed}
    return {name: stored for name, stored in found.items() if stored is not None}


def weights_for(net: NetDef, path: Path) -> tuple[InitNet, list[str]]:
    """An init net for `net` from the container, and the names of the weights that it leaves."""
    blobs = read_container(path)
    if not blobs:
        raise FormatError(f"{path} holds no arrays")
    names = stored_names(blobs, net)
    try:
        init = InitNet.from_blobs({name: blobs[stored] for name, stored in names.items()})
    except InputError as error:
        raise FormatError(f"{path}: {error}") from None
    init.origin, used = str(path), set(names.values())
    unused = [
        name
        for name, blob in blobs.items()
        if name not in used and hasattr(blob, "shape") and not _LEFT_BY_TRAINING.search(name)
    ]
    return init, unused
