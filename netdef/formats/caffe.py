"""Recognising the files of Caffe, the predecessor of Caffe2. `exporter/caffe/` reads them."""

import json
import re
from pathlib import Path

from netdef.formats.nets import NET_SUFFIXES, TEXT_SUFFIXES, resembles_net

_LAYER = re.compile(r"\blayers?\s*:?\s*[{<]")
_LONGEST_PREFACE = 1 << 16  # bytes, of licence and comments before the first layer


def is_caffemodel(path: Path) -> bool:
    """Judged by name. A second suffix is allowed: .h5 for HDF5 snapshots, .bin for downloads."""
    return bool(re.search(r"\.caffemodel(\.h5|\.bin)?$", path.name.lower()))


def is_prototxt(path: Path) -> bool:
    """Judged by content, since Caffe2's nets use .prototxt too and browsers add .txt to it."""
    if path.suffix.lower() not in (*TEXT_SUFFIXES, ".txt", ".pt", ".proto") or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_LONGEST_PREFACE)
    text = head.decode(json.detect_encoding(head), "replace")
    return bool(_LAYER.search(text)) and not resembles_net(path)


def is_caffe_file(path: Path) -> bool:
    return is_caffemodel(path) or is_prototxt(path)


def is_caffe(path: Path) -> bool:
    """Whether it is a file of Caffe's, or a folder of those with no model of Caffe2's."""
    if not path.is_dir():
        return is_caffe_file(path)
    files = [file for file in path.iterdir() if not file.name.startswith(".")]
    nets = [file for file in files if file.suffix.lower() in NET_SUFFIXES]
    return not any(map(resembles_net, nets)) and any(map(is_caffe_file, files))
