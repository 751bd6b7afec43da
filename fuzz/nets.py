"""Small nets with a few things changed at random, on the optimising back ends.

The bytes choose a net, and then edits to it. Each back end must give the reference's answer or a
NetbrewError. A change to a net's own bytes would seldom get past protobuf, and never to a kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from interpreter.weights import weights_of
from netdef.arguments import argument_value, set_argument
from netdef.errors import NetbrewError
from netdef.limits import limits
from netdef.model import Model
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Int8Tensor, Tensor, array_of, describe
from predictor.predictor import Predictor
from tests.support.nets import OPTIMISED, model_of, normal, op
from tests.support.random_nets import RandomNet

Item = TypeVar("Item")

_NETS = 32
_MOST_EDITS = 4
_TENSOR_BYTES = 1 << 20
_NUMBERS = (0, 1, 2, 3, 4, 5, 7, 16, 33, -1, -2, -9, 1000, 2**31 - 1, 2**31, 2**32 + 1, 2**62)
_ARGUMENTS = (
    *("kernel", "stride", "pad", "dilation", "adj", "group", "axis", "axis_w", "legacy_pad"),
    *("size", "broadcast", "global_pooling", "add_axis", "trans_a", "trans_b", "Y_zero_point"),
)
_TYPES = (
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "FC", "FCTransposed", "BatchMatMul"),
    *("Add", "Sum", "PRelu", "Softmax", "InstanceNorm", "LRN", "PadImage", "Concat", "Gather"),
    *("Flatten", "NCHW2NHWC", "ChannelShuffle", "Int8Conv", "Int8ConvTranspose", "Int8FC"),
)


@dataclass
class Case:
    net: NetDef
    blobs: dict[str, Blob]
    """The weights, and the input, x."""


def check_edited_net(data: bytes) -> None:
    original = _original(data[0] % _NETS if data else 0)
    case = Case(NetDef.FromString(original.net.SerializeToString()), dict(original.blobs))
    for edit, *choices in zip(*[iter(data[1 : 1 + 4 * _MOST_EDITS])] * 4, strict=False):
        _pick(_EDITS, edit)(case, _pick(case.net.op, choices[0]), *choices[1:])
    usual, limits.tensor_bytes = limits.tensor_bytes, _TENSOR_BYTES
    try:
        _compare(case)
    finally:
        limits.tensor_bytes = usual


def unedited_nets() -> list[bytes]:
    harmless = bytes([_EDITS.index(_add_argument), 0, _ARGUMENTS.index("trans_a"), 0])
    return [bytes([index]) + harmless * _MOST_EDITS for index in range(_NETS)]


def _compare(case: Case) -> None:
    feeds = {"x": case.blobs.pop("x")}
    for each in case.net.op:
        each.device_option.random_seed = 0  # an edit may put Dropout in training mode
    model = model_of(case.net.op, case.blobs, case.net.external_output, ["x"])
    expected = _answers(model, "reference", feeds)
    for backend in OPTIMISED:
        # They skip operators whose results nothing reads, so may answer where the reference fails.
        for got, wanted in zip(_answers(model, backend, feeds), expected, strict=False):
            assert describe(got) == describe(wanted), f"{backend}: {case.net}"
            if wanted.size and np.isfinite(wanted).all():
                largest = np.abs(wanted, dtype=float).max(initial=1)
                np.testing.assert_allclose(got, wanted, 0, largest / 50, err_msg=str(case.net))


def _answers(model: Model, backend: str, feeds: dict[str, Blob]) -> list[Tensor]:
    try:
        return list(map(array_of, Predictor(model, backend=backend, threads=2).run(feeds)))
    except NetbrewError:
        return []


def _pick(options: Sequence[Item], choice: int) -> Item:
    return options[choice % len(options)]


def _add_argument(case: Case, target: OperatorDef, name: int, number: int) -> None:
    set_argument(target, _pick(_ARGUMENTS, name) + "s", None)
    set_argument(target, _pick(_ARGUMENTS, name), _pick(_NUMBERS, number))


def _change_argument(case: Case, target: OperatorDef, which: int, number: int) -> None:
    if not target.arg:
        return
    argument = _pick(target.arg, which)
    value = argument_value(argument)
    if isinstance(value, np.ndarray) and value.size:
        value[which // len(target.arg) % value.size] = _pick(_NUMBERS, number)
    elif argument.name == "order":
        value = _pick(["NCHW", "NHWC"], number)
    else:
        value = _pick(_NUMBERS, number)
    set_argument(target, argument.name, value)


def _change_type(case: Case, target: OperatorDef, kind: int, inputs: int) -> None:
    target.type = _pick(_TYPES, kind)
    del target.input[1 + inputs % 4 :]


def _rewire(case: Case, target: OperatorDef, which: int, source: int) -> None:
    names = [name for each in case.net.op for name in each.input]
    target.input[which % len(target.input)] = _pick(names, source)


def _resize(case: Case, target: OperatorDef, which: int, size: int) -> None:
    """One axis of a weight or of the input, or with a size of 9 the number of axes."""
    name = _pick([name for name in target.input if name in case.blobs] or ["x"], which)
    blob = case.blobs[name]
    shape = list(array_of(blob).shape or [1])
    axis = which // 4 % len(shape)
    shape[axis : axis + 1] = [] if size % 10 == 9 else [_NUMBERS[size % 10]]
    array = np.resize(array_of(blob), shape)
    quantised = isinstance(blob, Int8Tensor)
    case.blobs[name] = Int8Tensor(array, blob.scale, blob.zero_point) if quantised else array


_EDITS = (_add_argument, _change_argument, _change_argument, _change_type, _rewire, _resize)


@cache
def _original(index: int) -> Case:
    if index % 8 < 2:
        return (_quantised, _recommender)[index % 8]()
    drawn = RandomNet(index)
    return Case(drawn.model.predict_net, {**weights_of(drawn.model), "x": drawn.x})


def _quantised() -> Case:
    def levels(*shape: int) -> Int8Tensor:
        return Int8Tensor((128 + 30 * normal(*shape)).astype(np.uint8), 0.02, 128)

    grid = {"Y_scale": 0.1, "Y_zero_point": 120, "order": "NHWC"}
    ops = [
        op("Int8Conv", "x w b", "conv", kernel=3, pad=1, **grid),
        op("Int8ConvRelu", "conv each b", "depthwise", kernel=3, pad=1, group=4, **grid),
        op("Int8Sum", "conv depthwise", "sum", **grid),
        op("Int8ConvTranspose", "sum w b", "up", kernel=3, stride=2, **grid),
        op("Int8FC", "sum dense b", "y", **grid),
    ]
    blobs = {"x": levels(1, 5, 5, 4), "w": levels(4, 3, 3, 4), "each": levels(4, 3, 3, 1)}
    blobs |= {"dense": levels(4, 100), "b": Int8Tensor(np.int32([5, -9, 0, 70]), 0.0004, 0)}
    return Case(NetDef(op=ops, external_output=["up", "y"]), blobs)


def _recommender() -> Case:
    ops = [
        op("SparseLengthsSum", "table x lengths", "bags"),
        op("Concat", "bags bags", "both sizes", axis=1, add_axis=1),
        op("BatchMatMul", "both both", "dots", trans_b=1),
        op("InstanceNorm", "dots scale scale", "dots"),
        op("Flatten", "dots", "dots", axis=1),
        op("BatchGather", "dots lengths", "y"),
    ]
    blobs = {"x": np.int64([4, 0, 2, 1]), "lengths": np.int32([1, 0, 3])}
    blobs |= {"table": normal(5, 9), "scale": normal(2)}
    return Case(NetDef(op=ops, external_output=["bags", "y"]), blobs)
