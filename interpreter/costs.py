"""How much arithmetic an operator does."""

import math
from collections.abc import Sequence

from interpreter.ops.reshaping import IDENTITIES
from netdef.proto import OperatorDef
from netdef.tensors import Blob, shape_of

_ONLY_MOVE = {
    *IDENTITIES,
    *("ChannelShuffle", "Concat", "DepthConcat", "Dropout", "ExpandDims", "Flatten"),
    *("FlattenToVec", "Gather", "NCHW2NHWC", "NHWC2NCHW", "PadImage", "Reshape"),
    *("ResizeNearest", "Shape", "Slice", "Split", "Squeeze", "Transpose"),
}


def flops(op: OperatorDef, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> int:
    """Two for each multiply-add of a product; for other arithmetic, one for each element."""
    kind, shapes = op.type.removeprefix("Int8"), [shape_of(blob) for blob in inputs]
    if kind in _ONLY_MOVE or not inputs or not outputs:
        return 0
    read, made = math.prod(shapes[0]), math.prod(shape_of(outputs[0]))
    if kind == "ConvTranspose":
        return 2 * read * math.prod(shapes[1][1:])
    if kind.startswith("Conv"):
        return 2 * made * math.prod(shapes[1][1:])
    if kind in ("FC", "FCTransposed", "MatMul"):
        return 2 * read * shape_of(outputs[0])[-1]
    if kind == "BatchMatMul":
        transposed = len(shapes[0]) > 1 and any(a.name == "trans_a" and a.i for a in op.arg)
        return 2 * made * shapes[0][-2 if transposed else -1]
    return max(read, made)
