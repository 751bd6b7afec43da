"""Layers that normalise, and then scale and shift."""

from collections.abc import Sequence
from typing import Any

from netbrew.builder.layers.common import Output, add, constant, layer, parameter
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.parameters import ParameterTags
from netbrew.builder.references import BlobName, BlobReference, listed


@layer
def spatial_bn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Any = None,
    BiasInitializer: Any = None,
    RunningMeanInitializer: Any = None,
    RunningVarianceInitializer: Any = None,
    **kwargs: Any,
) -> Any:
    """Batch normalisation. Unless `is_test`, each run updates the running statistics."""
    name, computed = blob_out or model.net.NextName(), ParameterTags.COMPUTED_PARAM
    affine = _affine(model, name, dim_in, init_scale, init_bias, ScaleInitializer, BiasInitializer)
    running = [
        parameter(model, name + "_rm", [dim_in], computed, constant(0.0), RunningMeanInitializer),
        parameter(
            model, name + "_riv", [dim_in], computed, constant(1.0), RunningVarianceInitializer
        ),
    ]
    is_test = bool(kwargs.pop("is_test", False))
    outputs = [name] if is_test else [name, *running, name + "_sm", name + "_siv"]
    return add(model, "SpatialBN", [blob_in, *affine, *running], outputs, is_test=is_test, **kwargs)


@layer
def spatial_gn(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: Any = None,
    BiasInitializer: Any = None,
    **kwargs: Any,
) -> Any:
    """Group normalisation, over `group` sets of channels."""
    name = blob_out or model.net.NextName()
    affine = _affine(model, name, dim_in, init_scale, init_bias, ScaleInitializer, BiasInitializer)
    outputs = [name, name + "_mean", name + "_std"]
    return add(model, "GroupNorm", [blob_in, *affine], outputs, **kwargs)


@layer
def instance_norm(
    model: ModelHelper, blob_in: BlobName, blob_out: Output | None, dim_in: int, **kwargs: Any
) -> Any:
    """Normalise each channel of each image by itself."""
    name = blob_out or model.net.NextName()
    outputs = [name] if kwargs.get("is_test") else [name, name + "_sm", name + "_siv"]
    return add(model, "InstanceNorm", [blob_in, *_affine(model, name, dim_in)], outputs, **kwargs)


@layer
def layer_norm(
    model: ModelHelper,
    blob_in: BlobName,
    blob_out: Output,
    dim_in: int | Sequence[int],
    axis: int = 1,
    epsilon: float = 1e-4,
    initial_scale: float = 1.0,
    initial_bias: float = 0.0,
) -> Any:
    """Normalise over the axes from `axis` on. Returns the output, the means and the deviations."""
    shape = listed(dim_in)
    scale = parameter(
        model, blob_out + "_scale", shape, ParameterTags.WEIGHT, constant(initial_scale)
    )
    bias = parameter(model, blob_out + "_bias", shape, ParameterTags.BIAS, constant(initial_bias))
    outputs = [blob_out, blob_out + "_mean", blob_out + "_std"]
    return model.net.LayerNorm(
        [blob_in, scale, bias], outputs, axis=axis, epsilon=epsilon, elementwise_affine=True
    )


@layer
def lrn(model: ModelHelper, blob_in: BlobName, blob_out: Output, **kwargs: Any) -> Any:
    """Local response normalisation."""
    return add(model, "LRN", blob_in, [blob_out, "_" + blob_out + "_scale"], **kwargs)


def _affine(
    model: ModelHelper,
    name: Output,
    channels: int,
    scale: float = 1.0,
    bias: float = 0.0,
    scale_initializer: Any = None,
    bias_initializer: Any = None,
) -> list[BlobReference]:
    shape, tags = [channels], ParameterTags
    return [
        parameter(
            model, name + "_s", shape, tags.WEIGHT, constant(float(scale)), scale_initializer
        ),
        parameter(model, name + "_b", shape, tags.BIAS, constant(float(bias)), bias_initializer),
    ]
