"""The first and the last operator of the mobile style-transfer nets."""

import numpy as np

from netdef.dataflow import STYLIZER_NOISE
from netdef.tensors import Tensor
from predictor.graph import kinds
from predictor.graph.emitter import Emitter, constant
from predictor.graph.ir import FLOAT32, UINT8, Value
from predictor.graph.kinds import Binary, Bounds
from predictor.graph.layout import TO_NCHW, TO_NHWC
from predictor.graph.sharing import shared
from predictor.graph.translations.table import Result, translates


@translates("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", types=(UINT8,))
def _preprocess(e: Emitter, pixels: Value, mean: Tensor) -> Result:
    noise, shape = e.constants[STYLIZER_NOISE], (*pixels.shape[:3], 3)
    has_noise = isinstance(noise, np.ndarray) and noise.size
    if not has_noise or {noise.dtype, mean.dtype} != {FLOAT32}:
        return None
    colours = e.cast(e.node(kinds.Slice((0, 0, 0, 0)), pixels, shape=shape), FLOAT32)
    centred = e.node(Binary("sub"), colours, e.aligned(constant(mean), (3,)), shape=shape)
    cycled = constant(shared(np.resize, noise, (1, *shape[1:])))
    return e.transposed(e.node(Binary("add"), centred, cycled, shape=shape), TO_NCHW)


@translates("BRGNCHWCToPackedInt8BGRAStylizerDeprocess")
def _deprocess(e: Emitter, planes: Value, mean: Tensor) -> Result:
    image = e.transposed(planes, TO_NHWC)
    add = Binary("add", Bounds(0.0, 255.0))
    colours = e.node(add, image, e.aligned(constant(mean), (3,)), shape=image.shape)
    opaque = constant(shared(np.full, (*image.shape[:3], 1), 255, UINT8))
    return e.node(kinds.Concat(3), e.cast(colours, UINT8), opaque)
