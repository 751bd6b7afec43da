"""Finding a Caffe model's files, and loading them as an init net and a predict net."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from exporter.caffe.prototxt import read_prototxt, text_of
from exporter.caffe.translate import translate
from exporter.caffe.weights import read_caffemodel, trained_layers
from netdef.errors import FormatError, listing
from netdef.formats import file_names
from netdef.formats.caffe import is_caffemodel, is_prototxt
from netdef.formats.candidates import files_in
from netdef.formats.folders import describe_folder
from netdef.init_net import InitNet
from netdef.proto import NetDef


def read_caffe(*paths: Path, outputs: Sequence[str] = ()) -> tuple[InitNet, NetDef]:
    """A model from its folder, from either of its files, or from both in any order.

    Any tops that are named as `outputs` are blobs of the net, which may then end at them.
    """
    for path in paths:
        path.stat()  # raises if the path does not exist
    net, weights = _in_order(*paths) if len(paths) == 2 else _found(*paths)
    prototxt, caffemodel = read_prototxt(net), read_caffemodel(weights) if weights else None
    init, predict = translate(prototxt, caffemodel, outputs=outputs)
    init.origin = str(weights or f"{net.with_suffix('.caffemodel')} (not found)")
    return init, predict


def _in_order(one: Path, other: Path) -> tuple[Path, Path]:
    if all(map(is_caffemodel, (one, other))) or all(map(is_prototxt, (one, other))):
        raise FormatError(f"{one} and {other} should be a .prototxt and a .caffemodel")
    return (other, one) if is_caffemodel(one) or is_prototxt(other) else (one, other)


def _found(path: Path) -> tuple[Path, Path | None]:
    """The .prototxt and the .caffemodel. A net without weights is allowed, for inspection."""
    folder = path if path.is_dir() else path.parent
    files = [file for file in files_in(folder) if file.is_file()]
    weights = [path] if is_caffemodel(path) else list(filter(is_caffemodel, files))
    nets = [path] if is_prototxt(path) else list(filter(is_prototxt, files))
    # Fall back on the names, so that the parser reports what is wrong with the file.
    nets = nets or [file for file in files if ".prototxt" in file.name.lower()]
    if not nets:
        raise FormatError(f"there is no .prototxt with the net's layers: {describe_folder(folder)}")
    if len(nets) == 1 and weights:
        return nets[0], _best(".caffemodel", weights, lambda file: _match_score(nets[0], file))
    chosen = _best(".caffemodel", weights, lambda _: 0) if weights else None
    return _best(".prototxt", nets, lambda net: _match_score(net, chosen)), chosen


def _match_score(net: Path, weights: Path | None) -> tuple[int, ...]:
    """A sort key for how well two files match: by layer names first, and then by file names."""
    is_for_use = not re.search("train|solver", net.name.lower())
    deploys = "deploy" in net.name.lower()
    if weights is None:
        return is_for_use, deploys
    trained, named = trained_layers(weights), set(re.findall("""["'](.*?)["']""", text_of(net)))
    fits = 2 * len(trained & named) >= len(trained)
    alike, shared = file_names.are_alike(weights, net), file_names.shared_words(weights, net)
    return fits, is_for_use, alike, shared, deploys


def _best(kind: str, files: Sequence[Path], merit: Callable[[Path], Any]) -> Path:
    merits = list(map(merit, files)) if len(files) > 1 else [0]
    most = max(merits)
    best = [file for file, own in zip(files, merits, strict=True) if own == most]
    if len(best) > 1:
        raise FormatError(
            f"{best[0].parent} has several {kind} files, {listing(file.name for file in best)}: "
            "give the paths of both the .prototxt and the .caffemodel"
        )
    return best[0]
