"""Layers: functions that add an operator to a model together with its parameters.

    brew.conv(model, "data", "conv1", dim_in=1, dim_out=20, kernel=5)

That makes `conv1_w` and `conv1_b`. Keywords that a layer does not name go to its operator.
"""

from netbrew.builder.layers.common import LayerFunction, arg_scope, layer
from netbrew.builder.layers.control import cond, loop
from netbrew.builder.layers.linear import (
    conv,
    conv_nd,
    conv_transpose,
    elementwise_linear,
    fc,
    group_conv,
)
from netbrew.builder.layers.normalization import (
    instance_norm,
    layer_norm,
    lrn,
    spatial_bn,
    spatial_gn,
)
from netbrew.builder.layers.simple import (
    accuracy,
    add_weight_decay,
    arg_min,
    average_pool,
    batch_mat_mul,
    concat,
    db_input,
    dropout,
    image_input,
    iter,
    mat_mul,
    max_pool,
    prelu,
    reduce_sum,
    relu,
    softmax,
    sub,
    sum,
    tanh,
    transpose,
)

__all__ = [
    "Register", "accuracy", "add_weight_decay", "arg_min", "arg_scope", "average_pool",
    "batch_mat_mul", "concat", "cond", "conv", "conv_nd", "conv_transpose", "db_input",
    "depth_concat", "dropout", "elementwise_linear", "fc", "group_conv", "has_helper",
    "image_input", "instance_norm", "iter", "layer_norm", "loop", "lrn", "mat_mul", "max_pool",
    "prelu", "reduce_sum", "relu", "softmax", "spatial_bn", "spatial_gn", "sub", "sum", "tanh",
    "transpose",
]  # fmt: skip

depth_concat = concat
_registered: dict[str, LayerFunction] = {}


def Register(helper: LayerFunction) -> None:
    """Offer a function of yours as `brew.its_name`, with defaults from `arg_scope`."""
    if has_helper(helper):
        raise AttributeError(f"brew has a layer named {helper.__name__!r} already")
    _registered[helper.__name__] = layer(helper)


def has_helper(helper_or_helper_name: LayerFunction | str) -> bool:
    name = getattr(helper_or_helper_name, "__name__", helper_or_helper_name)
    return name in __all__ or name in _registered


def __getattr__(name: str) -> LayerFunction:
    if name not in _registered:
        raise AttributeError(f"brew has no layer {name!r}")
    return _registered[name]
