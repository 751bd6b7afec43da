"""The layers of the original Caffe that have no Caffe2 operator."""

import numpy as np

from interpreter.ops.caffe import grid_window
from interpreter.ops.detection.ssd import Priors
from interpreter.symbolic.sizes import fixed
from netdef.tensors import read_only
from predictor.frontend.ops.layers import check_window
from predictor.frontend.translation import Emitter, NoKernel, Result, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, Value, constant


@translates("PriorBox")
def _prior_box(e: Emitter, features: Value, image: Value) -> Result:
    """The sum of a table for the rows and one for the columns. Fixed sizes make it a constant."""
    priors: Priors = e["priors"]
    tables = []
    for axis, count in enumerate(features.shape[2:]):
        size = e.sizes((priors.image_size or image.shape[2:])[axis], dtype=np.int32)
        size = e.cast(size, FLOAT32)
        places = e.binary("add", e.cast(e.arange(count), FLOAT32), priors.offset)
        if priors.steps:
            centres = e.binary("mul", places, priors.steps[axis])
        else:
            centres = e.binary(
                "mul", places, e.binary("div", size, e.cast(e.sizes(count), FLOAT32))
            )
        own = np.resize(np.array([axis, 1 - axis], np.float32), priors.corners.size)
        edges = e.binary("add", e.reshaped(centres, (count, 1)), _row(priors.corners))
        tables.append(e.binary("mul", edges, e.binary("div", _row(own), size)))
    rows, columns = tables
    boxes = e.binary("add", e.reshaped(rows, (rows.shape[0], 1, rows.shape[1])), columns)
    boxes = e.unary("clamp", boxes, 0.0, 1.0) if priors.clip else boxes
    variances = e.expanded(_row(np.resize(priors.variances, priors.corners.size)), boxes.shape)
    return e.concat([e.reshaped(half, (1, 1, half.size)) for half in (boxes, variances)], 1)


def _row(values: np.ndarray) -> Value:
    return constant(read_only(values.astype(np.float32).ravel()))


@translates("GridPool")
def _grid_pool(e: Emitter, x: Value) -> Result:
    image = tuple(map(fixed, x.shape[2:]))
    try:
        geometry = grid_window(image, e["bins"]).on(image)
    except ValueError as error:
        raise NoKernel(str(error)) from None
    check_window(geometry)
    return e.on_channels_last(kinds.Pool(e["mode"], geometry, e["mode"] == "mean"), x)
