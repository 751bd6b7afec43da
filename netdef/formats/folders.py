"""Finding a model's files by the names that people give them."""

import re
from collections.abc import Iterable
from pathlib import Path

from netdef.dataflow import free_blobs
from netdef.errors import FormatError, listing
from netdef.files import PathLike
from netdef.formats.databases import db_type_of, read_records
from netdef.formats.metanet import Keys
from netdef.formats.nets import TEXT_SUFFIXES, read_net
from netdef.formats.weights import is_container, read_container, stored_names

_NET_SUFFIXES = (".pb", *TEXT_SUFFIXES)
_INIT_STEM = re.compile(r"(?<![a-z])init(?!i)|init(net)?$|exec_net|^(weights|params)$")
_USUAL_NETS = ("predict_net", "model", "net")
_USUAL_INIT_NETS = ("init_net", "exec_net")
_USUAL_CONTAINERS = ("weights", "model_final", "model")


def find_files(path: Path) -> tuple[Path | None, Path]:
    """The weights and the predict net, given a model's folder or any one of its files.

    A database that holds a whole model is both. A net that is alone has no weights.
    """
    path.stat()  # a mistyped path is reported as that
    if holds_model(path):
        return path, path
    if path.is_dir() and not db_type_of(path):
        return _in_folder(path)
    files = _files_in(path.parent)
    if not (is_container(path) or _is_init_net(path)):
        return _weights_of(path, files), path
    nets = _predict_nets(files)
    partners = [net for net in nets if _stem(path) in (_stem(net), *_init_stems(net))]
    if net := _choose("predict nets", partners, *_by_stems(nets, _USUAL_NETS), nets):
        return path, net
    if is_container(path):
        read_container(path)  # if it is damaged, that is the thing to say
    raise FormatError(f"{path} holds only weights, and there is no predict net beside it")


def onnx_in(source: PathLike) -> Path | None:
    """The ONNX file that `source` is, or that is in this folder with no model of Caffe2's."""
    path = Path(source)
    if not path.is_dir():
        return path if is_onnx(path) else None
    files = _files_in(path)
    found = list(filter(is_onnx, files))
    if not found or any(_is_net(file) or holds_model(file) for file in files):
        return None
    return _choose("ONNX files", found)


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def holds_model(path: Path) -> bool:
    db_type = db_type_of(path)
    if db_type is None:
        return False
    # It is saved first, and it sorts before any name.
    key, _ = next(read_records(path, db_type), (b"", b""))
    return key == Keys.META_NET_DEF.encode()


def describe_folder(folder: Path) -> str:
    return f"{folder} holds {listing(path.name for path in _files_in(folder))}"


def _in_folder(folder: Path) -> tuple[Path | None, Path]:
    files = _files_in(folder)
    nets = _predict_nets(files)
    if net := _choose("predict nets", *_by_stems(nets, _USUAL_NETS), nets):
        return _weights_of(net, files), net
    if database := _choose("models", filter(holds_model, files)):
        return database, database
    raise FormatError(f"there is no predict net, such as predict_net.pb: {describe_folder(folder)}")


def _weights_of(net: Path, files: list[Path]) -> Path | None:
    """The init net that is named after `net` comes first, so a saved model is never shadowed."""
    init_nets = list(filter(_is_init_net, files))
    if init_net := _choose("init nets", *_by_stems(init_nets, _init_stems(net))):
        return init_net
    containers = list(filter(is_container, files))
    return _choose(
        "files of weights",
        *_by_stems(containers, [_stem(net)]),
        *_by_stems(init_nets, _USUAL_INIT_NETS),
        *_by_stems(containers, _USUAL_CONTAINERS),
        (path for path in containers if not _is_sample(path, net)),
        init_nets,  # last, since Detectron's param_init_net makes random weights
    )


def _is_sample(path: Path, net: Path) -> bool:
    """Inputs and outputs, too, are kept as .npz beside a model."""
    if path.suffix.lower() != ".npz":
        return False
    outline = read_net(net).outline
    held = stored_names(read_container(path), outline)
    return set(held) <= set(free_blobs(outline.op)[:1])


def _choose(what: str, *tiers: Iterable[Path]) -> Path | None:
    """The file in the first tier that has any. A binary net is preferred to its text form."""
    for tier in tiers:
        paths = sorted(tier, key=lambda path: (path.suffix.lower() != ".pb", path.name.swapcase()))
        if len({_stem(p) if _is_net(p) else p.name for p in paths}) > 1:
            raise FormatError(
                f"{paths[0].parent} has several {what}, {listing(path.name for path in paths)}: "
                "give the path of the one that you mean"
            )
        if paths:
            return paths[0]
    return None


def _init_stems(net: Path) -> list[str]:
    stem = _stem(net)
    renamed = [re.sub("predict|pred|deploy", word, stem) for word in ("init", "exec")]
    return [*renamed, f"{stem}_init", f"{stem}.init", f"{stem}_init_net", f"init_{stem}"]


def _by_stems(paths: list[Path], stems: Iterable[str]) -> list[list[Path]]:
    return [[path for path in paths if _stem(path) == stem] for stem in stems]


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _predict_nets(files: list[Path]) -> list[Path]:
    nets = [path for path in files if _is_net(path) and not _is_init_net(path)]
    return [net for net in nets if "predict" in _stem(net)] or nets


def _is_net(path: Path) -> bool:
    return path.suffix.lower() in _NET_SUFFIXES and not path.is_dir()


def _is_init_net(path: Path) -> bool:
    return _is_net(path) and bool(_INIT_STEM.search(_stem(path))) and "predict" not in _stem(path)


def _stem(path: Path) -> str:
    return path.stem.lower()
