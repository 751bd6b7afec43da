"""Moving the arithmetic of preprocessing into a net, so that any runtime can feed it pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from netdef import extras
from netdef.arguments import make_operator
from netdef.dataflow import all_operators
from netdef.errors import InputError
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import OperatorDef, TensorProto


@dataclass(frozen=True)
class PixelArithmetic:
    """Optionally reverse the channels, compute `pixel * scale + shift`, then set the layout."""

    reverse_channels: bool = False
    scale: tuple[float, ...] = (1.0,)
    shift: tuple[float, ...] = (0.0,)
    channels_first: bool = False

    def then(self, scale: ArrayLike, shift: ArrayLike) -> "PixelArithmetic":
        """This, followed by another scale and shift."""
        return replace(
            self,
            scale=tuple(np.multiply(self.scale, scale).tolist()),
            shift=tuple(np.add(np.multiply(self.shift, scale), shift).tolist()),
        )

    def with_channels_reversed(self) -> "PixelArithmetic":
        """This, followed by a reversal of the channels."""
        return PixelArithmetic(
            not self.reverse_channels, self.scale[::-1], self.shift[::-1], self.channels_first
        )


def bake(model: Model, image: str, arithmetic: PixelArithmetic) -> None:
    """Make the model compute its input `image` from a new one: uint8 [N, height, width, C]."""
    net = model.predict_net
    pixels = _unused_name(model, "pixels")
    constants = {f"{pixels}/scale": arithmetic.scale, f"{pixels}/shift": arithmetic.shift}
    _replace_shape_and_type(model, image, pixels, arithmetic.channels_first)

    for position, op in enumerate(_operators(pixels, image, arithmetic)):
        net.op.insert(position, op)
    if net.external_input:
        others = [name for name in net.external_input if name != image]
        net.external_input[:] = [pixels, *others, *constants]
        _replace_placeholder(model.init, image, pixels)
    for name, values in constants.items():
        shape = (-1, 1, 1) if arithmetic.channels_first else (-1,)
        model.init.add(name, np.array(values, np.float32).reshape(shape))


def _operators(pixels: str, image: str, arithmetic: PixelArithmetic) -> Iterator[OperatorDef]:
    values, scaled = f"{pixels}/float", f"{pixels}/scaled"
    yield make_operator("Cast", [pixels], [values], to=TensorProto.FLOAT)
    if arithmetic.reverse_channels:
        channels = [f"{pixels}/{colour}" for colour in ("red", "green", "blue")]
        yield make_operator("Split", [values], channels, axis=3, split=[1, 1, 1])
        values = f"{pixels}/bgr"
        yield make_operator("Concat", channels[::-1], [values, f"{pixels}/sizes"], axis=3)
    if arithmetic.channels_first:
        yield make_operator("NHWC2NCHW", [values], [values := f"{pixels}/planes"])
    yield make_operator("Mul", [values, f"{pixels}/scale"], [scaled])
    yield make_operator("Add", [scaled, f"{pixels}/shift"], [image])


def _replace_placeholder(init: InitNet, image: str, pixels: str) -> None:
    """Replace the image's placeholder: Caffe2 feeds only the blobs that the init net fills."""
    ops = init.outline.op
    placeholder = make_operator("ConstantFill", [], [pixels], shape=[1])
    for position, op in enumerate(ops):
        if list(op.output) == [image]:
            op.CopyFrom(placeholder)
            init.tensors.pop(position, None)
            return
    ops.append(placeholder)


def _replace_shape_and_type(model: Model, image: str, pixels: str, channels_first: bool) -> None:
    net = model.predict_net
    shapes, dtypes = extras.input_shapes(net), extras.input_dtypes(net)
    if shape := shapes.pop(image, None):
        if len(shape) != 4:
            raise InputError(f"the input {image!r} has the shape {list(shape)}, not an image's")
        shapes[pixels] = (shape[0], *shape[2:], shape[1]) if channels_first else shape
        extras.set_input_shapes(net, shapes)
    dtypes.pop(image, None)
    extras.set_input_dtypes(net, dtypes | {pixels: "uint8"})


def _unused_name(model: Model, name: str) -> str:
    """A name that no blob starts with."""
    ops = [*all_operators(model.predict_net), *model.init.outline.op]
    taken = {blob.split("/")[0] for op in ops for blob in (*op.input, *op.output)}
    while name in taken:
        name += "_"
    return name
