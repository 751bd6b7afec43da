"""Layers that are little more than one operator."""

from functools import partial
from typing import Any

from netbrew.builder.initializers import Fill
from netbrew.builder.layers.common import LayerFunction, Output, add, constant, layer, parameter
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName, BlobReference, Blobs, listed
from netbrew.builder.scopes import current_prefix, require
from netdef.proto import DeviceOption, TensorProto
from netdef.proto.caffe2_pb2 import PROTO_CPU


def _plain(name: str, kind: str) -> LayerFunction:
    def apply(model: ModelHelper, blob_in: Blobs, blob_out: Blobs | None = None, **kw: Any) -> Any:
        return add(model, kind, blob_in, blob_out, **kw)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"The operator {kind}."
    return layer(apply)


accuracy = _plain("accuracy", "Accuracy")
arg_min = _plain("arg_min", "ArgMin")
average_pool = _plain("average_pool", "AveragePool")
batch_mat_mul = _plain("batch_mat_mul", "BatchMatMul")
mat_mul = _plain("mat_mul", "MatMul")
max_pool = _plain("max_pool", "MaxPool")
reduce_sum = _plain("reduce_sum", "ReduceSum")
relu = _plain("relu", "Relu")
softmax = _plain("softmax", "Softmax")
sub = _plain("sub", "Sub")
sum = _plain("sum", "Sum")
tanh = _plain("tanh", "Tanh")
transpose = _plain("transpose", "Transpose")


@layer
def prelu(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output,
    num_channels: int = 1,
    slope_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A ReLU whose slope below zero is learned."""
    slope = parameter(
        model, blob_out + "_slope", [num_channels], None, slope_init or constant(0.25)
    )
    return add(model, "PRelu", [blob_in, slope], blob_out, **kwargs)


@layer
def dropout(model: ModelHelper, blob_in: BlobName, blob_out: Output, **kwargs: Any) -> Any:
    """Zero a fraction `ratio` of the values, unless `is_test`."""
    require("is_test" in kwargs, "dropout needs is_test=True or is_test=False")
    return add(model, "Dropout", blob_in, [blob_out, "_" + blob_out + "_mask"], **kwargs)


@layer
def concat(model: ModelHelper, blobs_in: Blobs, blob_out: Output, **kwargs: Any) -> Any:
    """Join blobs along `axis`, by default that of the channels."""
    if kwargs.get("axis") is not None:
        kwargs.pop("order", None)
    return add(model, "Concat", blobs_in, [blob_out, "_" + blob_out + "_concat_dims"], **kwargs)


@layer
def iter(model: ModelHelper, blob_out: BlobName, **kwargs: Any) -> Any:
    """A counter of the net's runs."""
    on_cpu = DeviceOption(device_type=PROTO_CPU)
    counter = model.param_init_net.ConstantFill(
        [], blob_out, shape=[1], value=0, dtype=TensorProto.INT64, device_option=on_cpu
    )
    return add(model, "Iter", counter, counter, **kwargs)


@layer
def db_input(model: ModelHelper, blobs_out: Blobs, batch_size: int, db: str, db_type: str) -> Any:
    """Read the next batch from a database of TensorProtos at each run."""
    return model.TensorProtosDBInput([], blobs_out, batch_size, db, db_type)


@layer
def image_input(
    model: ModelHelper,
    blob_in: Blobs,
    blob_out: Blobs,
    order: str = "NCHW",
    use_gpu_transform: bool = False,
    *,
    is_test: bool,
    **kwargs: Any,
) -> Any:
    """Read the next batch of pictures and labels from a database's reader at each run."""
    read = partial(model.net.ImageInput, blob_in, is_test=is_test, **kwargs)
    if order != "NCHW":
        return read(blob_out)
    if use_gpu_transform:
        return read(blob_out, use_gpu_transform=1)
    pictures, *others = listed(blob_out)
    channels_last, *others = read([pictures + "_nhwc", *others])
    return model.net.NHWC2NCHW(channels_last, pictures), *others


@layer
def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Add `weight_decay` times each weight to its gradient: in a name scope, only that scope's."""
    if weight_decay <= 0:
        return
    decay = model.param_init_net.ConstantFill([], "wd", shape=[1], value=float(weight_decay))
    one = model.param_init_net.ConstantFill([], "ONE", shape=[1], value=1.0)
    scope = current_prefix()
    weights = [w for w in model.weights if not scope or BlobReference(w).GetNameScope() == scope]
    for weight, gradient in model.get_param_to_grad(weights).items():
        model.net.WeightedSum([gradient, one, weight, decay], gradient)
