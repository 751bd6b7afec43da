"""Layers with a weight and a bias: convolutions and fully connected ones."""

from collections.abc import Callable, Sequence
from typing import Any

from netbrew.builder.initializers import Fill
from netbrew.builder.layers.common import XAVIER, ZEROS, Output, add, constant, layer, parameter
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.parameters import ParameterTags
from netbrew.builder.references import BlobName, listed
from netbrew.builder.scopes import require


@layer
def fc(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output | None,
    dim_in: int,
    dim_out: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A fully connected layer."""
    shapes = [dim_out, dim_in], [dim_out]
    return _weighted(model, "FC", blob_in, blob_out, shapes, weight_init, bias_init, **kwargs)


@layer
def conv(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A convolution over images. `kernel` is one size, or a height and a width."""
    sizes = listed(kernel)
    require(len(sizes) in (1, 2), f"a kernel has one size or two, not {kernel}; see conv_nd")
    shapes = _filter_shape(dim_out, dim_in, (sizes * 2)[:2], kwargs), [dim_out]
    kwargs |= _kernel_arguments(sizes)
    return _weighted(model, "Conv", blob_in, blob_out, shapes, weight_init, bias_init, **kwargs)


@layer
def group_conv(model: ModelHelper, *args: Any, **kwargs: Any) -> Any:
    """`conv`, under the name that scripts use when they give a `group`."""
    return conv(model, *args, **kwargs)


@layer
def conv_nd(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A convolution over as many axes as `kernel` has sizes."""
    kwargs["kernels"] = listed(kernel)
    shapes = _filter_shape(dim_out, dim_in, listed(kernel), kwargs), [dim_out]
    return _weighted(model, "Conv", blob_in, blob_out, shapes, weight_init, bias_init, **kwargs)


@layer
def conv_transpose(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output | None,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A transposed convolution, which enlarges an image by its stride."""
    sizes = listed(kernel)
    shapes = _filter_shape(dim_in, dim_out, (sizes * 2)[:2], kwargs), [dim_out]
    kwargs |= _kernel_arguments(sizes)
    return _weighted(
        model, "ConvTranspose", blob_in, blob_out, shapes, weight_init, bias_init, **kwargs
    )


@layer
def elementwise_linear(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output | None,
    dim: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    """A scale and a shift for each of `dim` features."""
    fills = weight_init or constant(1.0), bias_init or constant(0.0)
    shapes = [dim], [dim]
    return _weighted(model, "ElementwiseLinear", blob_in, blob_out, shapes, *fills, **kwargs)


def _weighted(
    model: ModelHelper,
    kind: str,
    blob_in: BlobName,
    blob_out: Output | None,
    shapes: tuple[list[int], list[int]],
    weight_init: Fill | None,
    bias_init: Fill | None,
    *,
    WeightInitializer: Any = None,
    BiasInitializer: Any = None,
    transform_inputs: Callable[..., None] | None = None,
    freeze_bias: bool = False,
    **kwargs: Any,
) -> Any:
    """Make `name_w` and, without `no_bias`, `name_b`, and add the operator that uses them."""
    name = blob_out or model.net.NextName()
    if kwargs.get("group") == 1:
        del kwargs["group"]
    weight = shapes[0], ParameterTags.WEIGHT, weight_init or XAVIER, WeightInitializer
    bias_tags = [ParameterTags.BIAS, *[ParameterTags.COMPUTED_PARAM] * freeze_bias]
    bias = shapes[1], bias_tags, bias_init or ZEROS, BiasInitializer
    inputs = [blob_in, parameter(model, name + "_w", *weight)]
    if not kwargs.pop("no_bias", False):
        inputs.append(parameter(model, name + "_b", *bias))
    if transform_inputs:
        transform_inputs(model, name, inputs)
    return add(model, kind, inputs, name, **kwargs)


def _filter_shape(count: int, channels: int, sizes: list[int], kwargs: dict[str, Any]) -> list[int]:
    group = kwargs.get("group", 1)
    require(channels % group == 0, f"{channels} channels do not divide into {group} groups")
    depth = channels // group
    return [count, *sizes, depth] if kwargs.get("order") == "NHWC" else [count, depth, *sizes]


def _kernel_arguments(sizes: list[int]) -> dict[str, int]:
    return {"kernel": sizes[0]} if len(sizes) == 1 else {"kernel_h": sizes[0], "kernel_w": sizes[1]}
