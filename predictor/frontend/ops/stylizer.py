"""The first and the last operator of the mobile style-transfer nets."""

import math

from interpreter.symbolic.sizes import ceil_div, fixed
from netdef.dataflow import STYLIZER_NOISE
from predictor.frontend.translation import Emitter, NoKernel, Result, need, translates
from predictor.ir.graph import FLOAT32, UINT8, Value


@translates("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", types=(UINT8,))
def _preprocess(e: Emitter, pixels: Value, mean: Value) -> Result:
    if not (noise := e.blob(STYLIZER_NOISE)):
        raise NoKernel("it draws its noise at random")
    need(fixed(noise.size) and noise.dtype == mean.dtype == FLOAT32, "its noise is unusual")
    colours = e.cast(e.sliced(pixels, 3, 0, 3), FLOAT32)
    count = math.prod(colours.shape[1:])
    cycles = e.expanded(e.flat(noise), (ceil_div(count, fixed(noise.size)), noise.size))
    cycled = e.reshaped(e.sliced(e.flat(cycles), 0, 0, count), colours.shape[1:])
    image = e.binary("add", e.binary("sub", colours, e.flat(mean)), cycled)
    return e.transposed(image, (0, 3, 1, 2))


@translates("BRGNCHWCToPackedInt8BGRAStylizerDeprocess")
def _deprocess(e: Emitter, planes: Value, mean: Value) -> Result:
    image = e.binary("add", e.transposed(planes, (0, 2, 3, 1)), e.flat(mean))
    colours = e.cast(e.unary("clamp", image, 0.0, 255.0), UINT8)
    return e.concat([colours, e.expanded(e.number(255, UINT8), (*image.shape[:3], 1))], 3)
