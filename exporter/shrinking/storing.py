"""An init net in which real Caffe2 expands int8 weights to the floats that the predict net uses."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from exporter.shrinking.forms import Int8Weight
from interpreter.executor import Step
from interpreter.weights import weights_of
from netdef import extras
from netdef.arguments import make_operator
from netdef.dataflow import free_blobs, operators_for, reads, writes
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef, TensorProto
from netdef.tensors import Blob, Int8Tensor, Tensor, array_of

# Every weight passes through these two blobs, so a workspace is left with no second copy of each.
_CODES, _SCALES = f"{extras.PREFIX}codes", f"{extras.PREFIX}scales"


def blobs_in_use(model: Model) -> dict[str, Blob]:
    """The blobs that the init net fills, except intermediates that the predict net never names."""
    net = model.predict_net
    named = {*free_blobs(net.op), *net.external_input, *net.external_output}
    steps = {name for op in model.init.outline.op for name in op.input} - named
    return {name: blob for name, blob in weights_of(model).items() if name not in steps}


def init_net_of(blobs: Mapping[str, Blob], original: InitNet) -> InitNet:
    """Fills `blobs`. Those that are not tensors, such as an index, are made as in `original`."""
    handles = [
        n for n, b in blobs.items() if not isinstance(b, np.ndarray | Int8Tensor | Int8Weight)
    ]
    init = InitNet(NetDef(name=original.outline.name or None, arg=original.outline.arg))
    if handles:
        init.outline.op.extend(operators_for(original.to_proto().op, handles))
    for name, blob in blobs.items():
        if isinstance(blob, Int8Weight):
            _add_int8(init, name, blob)
        elif _is_constant(blob):
            value = float(blob.flat[0])
            fill = make_operator("ConstantFill", [], [name], shape=blob.shape, value=value)
            init.outline.op.append(fill)
        elif name not in handles:
            init.add(name, blob)
    return init


def merged_statistics(net: NetDef, weights: Mapping[str, Blob]) -> dict[str, Tensor]:
    """Fold batch norms' statistics into scale and bias. The constants that remain take no space."""
    uses = Counter(name for op in net.op for name in (*reads(op), *writes(op)))
    uses.update(net.external_output)
    merged: dict[str, Tensor] = {}
    for op in net.op:
        names = op.input[1:] if op.type == "SpatialBN" else []
        if len(names) != 4 or any(uses[name] > 1 or name not in weights for name in names):
            continue
        scale, bias, mean, variance = (weights[name] for name in names)
        arguments = Step(op).arguments
        if arguments["is_test"] and scale.size > 1 and scale.dtype == np.float32:
            factor = scale / np.sqrt(variance.astype(np.float64) + arguments["epsilon"])
            vectors = factor, bias - mean * factor, 0, 1 - arguments["epsilon"]
            for name, values in zip(names, vectors, strict=True):
                merged[name] = np.full(scale.shape, values, np.float32)
    return merged


def size_of(blobs: Mapping[str, Blob]) -> int:
    """The bytes of the values that have to be stored."""
    stored = map(array_of, blobs.values())
    return sum(getattr(blob, "nbytes", 0) for blob in stored if not _is_constant(blob))


def _add_int8(init: InitNet, name: str, weight: Int8Weight) -> None:
    init.add(_CODES, weight.codes)
    init.add(_SCALES, weight.scales.ravel())
    cast = make_operator("Cast", [_CODES], [name], to=TensorProto.FLOAT)
    scale = make_operator("Mul", [name, _SCALES], [name], broadcast=1, axis=weight.axis)
    init.outline.op.extend([cast, scale])


def _is_constant(blob: Blob) -> bool:
    is_floats = isinstance(blob, np.ndarray) and blob.dtype == np.float32
    return bool(is_floats and blob.size and blob.ndim and blob.min() == blob.max())
