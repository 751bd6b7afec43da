"""Weights that are kept by name, in a container of arrays, and not as an init net."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from netdef.dataflow import free_blobs
from netdef.errors import FormatError, InputError, NetbrewError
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
# Detectron saves a weight's name without its GPU scope and without a shared head's prefix.
_SCOPE = re.compile(r"^(gpu_\d+/)?(_\[\w+\]_)?")
_LEFT_BY_TRAINING = re.compile(r"(_momentum|_grad|_moment|(^|[/_])(lr|iter\w*|mutex|ONE|wd\w*))$")


def is_container(path: Path) -> bool:
    return path.suffix.lower() in _READERS or db_type_of(path) is not None


def read_container(path: Path) -> Mapping[str, Blob]:
    """Its blobs, each decoded when it is asked for."""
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


def weights_for(net: NetDef, blobs: Mapping[str, Blob], origin: str) -> tuple[InitNet, list[str]]:
    """An init net for `net` from a container, and the names of the weights left unused."""
    names, read = stored_names(blobs, net), {*free_blobs(net.op), *net.external_output}
    init = InitNet(origin=origin)
    for name, stored in names.items():
        add_stored(init, name, blobs, stored, name in read)
    used = set(names.values())
    unused = [name for name in blobs if name not in used and not _LEFT_BY_TRAINING.search(name)]
    if not (net.external_input or net.external_output):  # then they imply a truncated net
        unused = [name for name in unused if _may_be_weight(blobs, name)]
    return init, unused


def add_stored(
    init: InitNet, name: str, blobs: Mapping[str, Blob], stored: str, is_read: bool
) -> None:
    """Add a stored blob to `init`. A failure is ignored if no operator reads the blob."""
    try:
        init.add(name, blobs[stored])
    except NetbrewError as error:
        if is_read and isinstance(error, InputError):
            raise FormatError(f"{init.origin}: {error}") from None
        if is_read:
            raise


def _may_be_weight(blobs: Mapping[str, Blob], name: str) -> bool:
    with suppress(NetbrewError):
        blob = blobs[name]
        return isinstance(blob, np.ndarray) and blob.dtype.kind == "f" and blob.ndim > 0
    return False
