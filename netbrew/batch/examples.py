"""The input and the class in a TFRecord's features."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from interpreter.images import is_image_file
from netbrew.batch.truth import Tag
from netbrew.data.records import Feature
from netdef.errors import FormatError, listing
from netdef.tensors import Tensor

_INPUTS = ("image", "image/encoded", "image_raw", "encoded")
_IMAGENET_LABEL = "image/class/label"  # some of TensorFlow's scripts count it from 0, some from 1
_LABELS = ("label", _IMAGENET_LABEL)
_CLASS_NAMES = ("image/class/synset", "image/class/text")
_JPEG_OR_PNG = re.compile(rb"\xff\xd8\xff[\xdb\xe0-\xef]|\x89PNG")


@dataclass
class Features:
    """Which features of a TFRecord to read. By default, those with the usual names."""

    input: str | None = None
    label: str | None = None


def input_of(features: Mapping[str, Feature], wanted: Features) -> bytes | Tensor:
    others = [name for name in features if name != _label_name(features, wanted)]
    usual = others if len(others) == 1 else [name for name in _INPUTS if name in features]
    name = wanted.input or next(iter(usual), None)
    if name is None or name not in features or not len(features[name]):
        raise FormatError(f"its features are {listing(features)}; name the input with --feature")
    values = features[name]
    return _as_image_file(values[0], name, features) if isinstance(values, list) else values


def tag_of(features: Mapping[str, Feature], wanted: Features) -> Tag:
    name = _label_name(features, wanted)
    number = _integer(features.get(name or ""))
    described_by = [name, *_CLASS_NAMES] if name in (None, _IMAGENET_LABEL) else [name]
    texts = (features.get(each or "") for each in described_by)
    names = tuple(
        t[0].decode(errors="replace") for t in texts if isinstance(t, list) and len(t) == 1
    )
    if name is not None and number is None and not names:
        raise FormatError(f"its feature {name!r} is not one integer or name; see --label-feature")
    return Tag(number, tuple(filter(None, names)), name == _IMAGENET_LABEL)


def _label_name(features: Mapping[str, Feature], wanted: Features) -> str | None:
    return wanted.label or next((name for name in _LABELS if name in features), None)


def _integer(feature: Feature | None) -> int | None:
    if isinstance(feature, np.ndarray) and feature.dtype == np.int64 and feature.size == 1:
        return int(feature[0])
    return None


def _as_image_file(data: bytes, name: str, features: Mapping[str, Feature]) -> bytes:
    """The bytes as an image file. Raw pixels, which `image_raw` may hold, get a PGM/PPM header."""

    def size(*keys: str) -> int:
        found = (_integer(features.get(prefix + key)) for key in keys for prefix in ("", "image/"))
        return max(next(filter(None, found), 0), 0)

    height, width = size("height", "rows"), size("width", "cols")
    depth = size("depth", "channels") or len(data) // (height * width or 1)
    if "encoded" in name or _JPEG_OR_PNG.match(data):
        return data
    if len(data) == height * width * depth and depth in (1, 3, 4):
        pixels = np.frombuffer(data, np.uint8).reshape(-1, depth)[:, :3]
        return b"P%d %d %d 255\n" % (5 if depth == 1 else 6, width, height) + pixels.tobytes()
    if name.endswith("raw") and not is_image_file(data):
        given = f"{height} x {width} x {depth}" if height and width else "not given"
        raise FormatError(
            f"its feature {name!r} has {len(data):,} bytes: it is no image file, and for raw "
            f"pixels of one byte its height, width and depth are {given}"
        )
    return data
