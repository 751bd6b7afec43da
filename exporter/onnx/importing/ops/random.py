"""Random numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import cast, concat, size, unsqueeze
from exporter.onnx.importing.graph import Value, call, integers, shaped, unary
from exporter.onnx.importing.table import imports


def _draw(kind: str, seed: float | None, *like: Value, **arguments: Any) -> Value:
    """Draw float32 values, which are cast afterwards to the type that ONNX infers."""
    y = call(kind, *like, gives=np.float32, **arguments)
    if y.source and seed is not None:
        y.source.op.device_option.random_seed = int(np.float32(seed).view(np.uint32))
    return y


@imports.named("RandomNormal", "RandomNormalLike")
def RandomNormal(
    *like: Value,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    shape: Sequence[int] | None = None,
) -> Value:
    return _draw("GaussianFill", seed, *like, mean=mean, std=abs(scale), shape=shape)


@imports.named("RandomUniform", "RandomUniformLike")
def RandomUniform(
    *like: Value,
    dtype: int = 1,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    shape: Sequence[int] | None = None,
) -> Value:
    return _draw("UniformFill", seed, *like, min=min(low, high), max=max(low, high), shape=shape)


@imports
def Bernoulli(chances: Value, *, dtype: int = 1, seed: float | None = None) -> Value:
    draws = shaped(_draw("UniformFill", seed, chances), chances.shape)
    return draws < cast(chances, np.float32)


@imports
def Multinomial(
    logits: Value, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Value:
    """The Gumbel-max trick: the argmax of the logits plus Gumbel noise is a sample."""
    shape = concat([size(logits, 0), integers([sample_size]), size(logits, 1)], 0)
    draws = _draw("UniformFill", seed, shape, input_as_shape=1)
    noise = unary("Log", unary("Negative", unary("Log", draws)))
    scores = unsqueeze(cast(logits, np.float32), 1) - noise
    return shaped(
        call("ArgMax", scores, gives=np.int64, axis=2, keepdims=0), (logits.dims[0], sample_size)
    )
