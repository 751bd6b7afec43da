"""Reading batches of labelled pictures from a database."""

import warnings
from typing import Any, Literal, NamedTuple

import numpy as np

from interpreter.executor import Context
from interpreter.gradients import no_gradient, set_rule
from interpreter.images import decode_pixels
from interpreter.ops.storage import CreateDB, record_source
from interpreter.photos.augmenting import GREY_OF_BGR, Colouring, Cropping
from interpreter.registry import operator
from interpreter.schema import Ints
from netdef.errors import FormatError
from netdef.formats.blobs import from_tensor_proto
from netdef.limits import check_size
from netdef.proto import TensorProto
from netdef.proto.caffe2_pb2 import TensorProtos
from netdef.proto.legacy_pb2 import CaffeDatum
from netdef.tensors import Blob, Tensor

_SINGLE, _SPARSE, _DENSE, _WEIGHTED_SPARSE, _SINGLE_WEIGHTED, _EMBEDDING = range(6)


class _Example(NamedTuple):
    picture: Tensor | bytes
    rest: list[Tensor]
    """The label, any weights, the further outputs, and perhaps a box to crop to."""


@operator(effect="reads files")
def ImageInput(
    reader: Blob = None,
    *,
    batch_size: int,
    cropping: Cropping,
    colouring: Colouring,
    is_test: bool = False,
    color: bool = True,
    use_caffe_datum: bool = False,
    use_gpu_transform: bool = False,
    output_type: Any = b"float",
    label_type: Literal[0, 1, 2, 3, 4, 5] = 0,
    num_labels: int = 0,
    bounding_ymin: int = -1,
    bounding_xmin: int = -1,
    bounding_height: int = -1,
    bounding_width: int = -1,
    max_decode_error_ratio: float = 1.0,
    db: str = "",
    db_type: str = "leveldb",
    context: Context,
) -> list[Tensor]:
    """A batch of cropped BGR pictures, their labels, and any further tensors of their records.

    The pictures are NHWC, or with `use_gpu_transform` NCHW and of `output_type`.
    """
    if reader is None:
        reader = context.memory.get("reader") or CreateDB(db=db, db_type=db_type, context=context)
        context.memory["reader"] = reader
    check_size((batch_size, cropping.crop, cropping.crop, 3))
    first_extra = 2 if label_type in (_WEIGHTED_SPARSE, _SINGLE_WEIGHTED) else 1
    end = first_extra + context.outputs - 2
    usual_box = (bounding_ymin, bounding_xmin, bounding_height, bounding_width)
    rows, damaged, random = [], 0, context.random
    for key, value in record_source(reader, context.environment).take(batch_size):
        picture, rest = _from_datum(value) if use_caffe_datum else _from_protos(value)
        if len(rest) < end:
            raise ValueError(f"the record {key!r} has {len(rest) + 1} tensors, not {end + 1}")
        try:
            pixels = decode_pixels(picture)[..., ::-1] if isinstance(picture, bytes) else picture
        except FormatError as error:
            if (damaged := damaged + 1) > max_decode_error_ratio * batch_size:
                raise ValueError(f"the record {key!r}: {error}") from None
            warnings.warn(f"the record {key!r} is read as black: {error}", stacklevel=1)
            pixels = np.zeros((cropping.crop, cropping.crop, 3))
        box = tuple(rest[end].ravel()) if len(rest) == end + 1 else usual_box
        pixels = cropping(_within(_in_colour(pixels, color), box), random, is_test)
        pixels = colouring(pixels, random, is_test).astype(np.float32)
        extras = map(np.ravel, rest[first_extra:end])
        rows.append([pixels, _label(rest, label_type, num_labels), *extras])
    pictures, *others = map(np.stack, zip(*rows, strict=True))
    if use_gpu_transform:
        half = output_type in (b"float16", b"FLOAT16", TensorProto.FLOAT16)
        pictures = pictures.transpose(0, 3, 1, 2).astype("e" if half else "f", order="C")
    return [pictures, *others]


set_rule(no_gradient, ImageInput)


def _from_datum(value: bytes) -> _Example:
    datum = CaffeDatum.FromString(value)
    label = [np.array(datum.label, np.int32)]
    if datum.encoded:
        return _Example(datum.data, label)
    planes = np.frombuffer(datum.data, np.uint8).reshape(datum.channels, datum.height, datum.width)
    return _Example(planes.transpose(1, 2, 0), label)


def _from_protos(value: bytes) -> _Example:
    protos = TensorProtos.FromString(value).protos
    for proto in protos:
        if not proto.dims:  # writers usually omit the dims
            values = proto.string_data or proto.int32_data or proto.int64_data or proto.float_data
            proto.dims.append(len(values))
    picture, *rest = map(from_tensor_proto, protos)
    return _Example(picture.flat[0] if picture.dtype.hasobject else np.atleast_3d(picture), rest)


def _in_colour(pixels: Tensor, color: bool) -> Tensor:
    if pixels.shape[2] not in (1, 3):
        raise ValueError(f"a picture should have 1 or 3 channels, not {pixels.shape[2]}")
    if color:
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return pixels if pixels.shape[2] == 1 else np.rint(pixels @ GREY_OF_BGR[:, None])


def _within(pixels: Tensor, box: Ints) -> Tensor:
    """Crop to a box. As in Caffe2, a box that does not fit is ignored."""
    top, left, height, width = box
    fits = min(box) >= 0 and top + height <= pixels.shape[0] and left + width <= pixels.shape[1]
    return pixels[top : top + height, left : left + width] if fits else pixels


def _label(tensors: list[Tensor], kind: int, count: int) -> Tensor:
    if kind in (_SINGLE, _SINGLE_WEIGHTED):
        return tensors[0].reshape(())
    if kind in (_DENSE, _EMBEDDING):
        return tensors[0].reshape(count)
    values = tensors[1] if kind == _WEIGHTED_SPARSE else np.ones((), tensors[0].dtype)
    row = np.zeros(check_size([count]), values.dtype)
    row[tensors[0].astype(np.intp)] = values
    return row
