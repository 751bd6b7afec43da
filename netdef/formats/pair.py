"""The files that `Model.save` writes: two nets and, past protobuf's 2 GB, a file of weights."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from netdef import extras
from netdef.arguments import arguments_of, set_argument
from netdef.errors import FormatError, InputError, LimitError
from netdef.files import HEAD_SIZE, mapped, settled, write_files
from netdef.formats import foreign, safetensors
from netdef.formats.nets import NET_SUFFIXES
from netdef.init_net import PROTOBUF_LIMIT, InitNet
from netdef.proto import NetDef
from netdef.tensors import read_only
from netdef.wire import Chunk

INIT_FILE, PREDICT_FILE, WEIGHTS_FILE = "init_net.pb", "predict_net.pb", "weights.safetensors"
_FILE_SUFFIXES = (*NET_SUFFIXES, ".npz", ".safetensors", ".pkl", ".minidb", ".onnx", ".zip")
_APART = "weights_apart"


def write_pair(folder: Path, init: InitNet, predict_net: NetDef) -> None:
    """Save a model. The init net says if a weights file is used, so a stale one is never read."""
    if folder.is_file() or (folder.suffix.lower() in _FILE_SUFFIXES and not folder.exists()):
        raise InputError(f"{folder} names a file: give a folder for {INIT_FILE} and {PREDICT_FILE}")
    init = init.copy()
    if not init.outline.op:  # an empty file would be taken for a failed download
        init.outline.name = init.outline.name or "init"
    apart: dict[Path, Iterable[Chunk]] = {}
    if init.size_bound() > PROTOBUF_LIMIT:
        tensors = {name: init.tensors.pop(at) for name, at in _last_fills(init, True).items()}
        extras.set_extra(init.outline, _APART, True)
        apart[folder / WEIGHTS_FILE] = safetensors.chunks(tensors)
        if init.size_bound() > PROTOBUF_LIMIT:
            raise LimitError("the init net's operators alone are past the 2 GB that it can hold")
    predict = [predict_net.SerializeToString()]
    write_files({folder / INIT_FILE: init.chunks(), folder / PREDICT_FILE: predict, **apart})


def saved_pair(path: Path) -> tuple[Path, Path] | None:
    """The two nets that `write_pair` makes, if `path` is one of them or their folder."""
    folder = path.parent if path.name in (INIT_FILE, PREDICT_FILE) else path
    pair = folder / INIT_FILE, folder / PREDICT_FILE
    return pair if all(settled(net).is_file() or net.is_file() for net in pair) else None


def rejoin(init: InitNet, weights: BinaryIO | None) -> None:
    """If the net's weights were saved apart from it, map them back into it from that file."""
    if not extras.get_extra(init.outline, _APART):
        return
    if weights is None:
        raise FormatError(
            f"{init.origin} keeps its weights in {WEIGHTS_FILE}: load the folder that holds both"
        )
    path = str(Path(init.origin).with_name(WEIGHTS_FILE))
    foreign.check_download(weights.read(HEAD_SIZE), path)
    tensors = safetensors.parse(mapped(weights), path)
    for name, position in _last_fills(init, False).items():
        arguments = arguments_of(init.outline.op[position])
        if list(arguments) == ["shape"]:
            if name not in tensors or list(tensors[name].shape) != list(arguments["shape"]):
                raise FormatError(
                    f"{path} belongs to another model: it lacks the {name!r} "
                    f"of shape {list(map(int, arguments['shape']))} that {init.origin} names"
                )
            init.tensors[position] = read_only(tensors[name])
    set_argument(init.outline, extras.PREFIX + _APART, None)


def _last_fills(init: InitNet, with_tensor: bool) -> dict[str, int]:
    """The position of each blob's last GivenTensorFill, among those with or without an array."""
    return {
        op.output[0]: position
        for position, op in enumerate(init.outline.op)
        if op.type == "GivenTensorFill" and op.output and (position in init.tensors) == with_tensor
    }
