"""The files that `Model.save` writes: two nets and, past protobuf's 2 GB, a file of weights."""

from collections.abc import Iterable
from pathlib import Path

from netdef import extras
from netdef.arguments import arguments_of, set_argument
from netdef.errors import FormatError, InputError, LimitError
from netdef.files import write_files
from netdef.formats import safetensors
from netdef.formats.nets import TEXT_SUFFIXES
from netdef.formats.weights import read_container
from netdef.init_net import PROTOBUF_LIMIT, InitNet
from netdef.proto import NetDef
from netdef.tensors import read_only
from netdef.wire import Chunk

INIT_FILE, PREDICT_FILE, WEIGHTS_FILE = "init_net.pb", "predict_net.pb", "weights.safetensors"
_FILE_SUFFIXES = (".pb", *TEXT_SUFFIXES, ".npz", ".safetensors", ".pkl", ".minidb", ".onnx", ".zip")
_APART = "weights_apart"


def write_pair(folder: Path, init: InitNet, predict_net: NetDef) -> None:
    """The init net is always written, and says where the weights are, so none can be stale."""
    if folder.is_file() or (folder.suffix.lower() in _FILE_SUFFIXES and not folder.exists()):
        raise InputError(f"{folder} names a file: give a folder for {INIT_FILE} and {PREDICT_FILE}")
    init = init.copy()
    if not init.outline.op:  # an empty file would be taken for a failed download
        init.outline.name = init.outline.name or "init"
    files: dict[Path, Iterable[Chunk]] = {}
    if init.size_bound() > PROTOBUF_LIMIT:
        tensors = {name: init.tensors.pop(at) for name, at in _last_fills(init, True).items()}
        extras.set_extra(init.outline, _APART, True)
        files[folder / WEIGHTS_FILE] = safetensors.chunks(tensors)
        if init.size_bound() > PROTOBUF_LIMIT:
            raise LimitError("the init net's operators alone are past the 2 GB that it can hold")
    files[folder / INIT_FILE] = init.chunks()
    files[folder / PREDICT_FILE] = [predict_net.SerializeToString()]
    write_files(files)


def rejoin(init: InitNet, folder: Path | None) -> None:
    """If the net's weights were saved apart from it, map them back into it."""
    if not extras.get_extra(init.outline, _APART):
        return
    if folder is None or not (folder / WEIGHTS_FILE).exists():
        raise FormatError(
            f"{init.origin} keeps its weights in {WEIGHTS_FILE}: load the folder that holds both"
        )
    tensors = read_container(folder / WEIGHTS_FILE)
    for name, position in _last_fills(init, False).items():
        arguments = arguments_of(init.outline.op[position])
        if list(arguments) == ["shape"]:
            if name not in tensors or list(tensors[name].shape) != list(arguments["shape"]):
                raise FormatError(
                    f"{folder / WEIGHTS_FILE} belongs to another model: it lacks the {name!r} "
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
