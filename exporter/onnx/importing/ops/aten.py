"""PyTorch's own operators, which its exporter writes as `ATen` nodes where ONNX had none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import (
    alike,
    cast,
    concat,
    expand,
    reshape,
    shape_of,
    transpose,
    unsqueeze,
    where,
)
from exporter.onnx.importing.graph import Value, integers, shaped
from exporter.onnx.importing.ops.gathering import GatherND, ScatterND, Unique
from exporter.onnx.importing.ops.normalization import GroupNormalization, LayerNormalization
from exporter.onnx.importing.table import apply, imports, unchecked
from exporter.onnx.tables import require


def _cumsum(x: Value, *, dim: int) -> Value:
    x = x if x.dtype.kind == "f" else cast(x, np.int64)
    return shaped(imports.entries["CumSum"](x, integers(dim)), x.shape)


def _transpose(x: Value, *, dim0: int, dim1: int) -> Value:
    axes = list(range(x.rank))
    axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return shaped(transpose(x, *axes), tuple(x.dims[axis] for axis in axes))


def _layer_norm(
    x: Value, scale: Value, bias: Value, *, normalized_shape: Sequence[int], eps: float
) -> Value:
    y, *_ = LayerNormalization(x, scale, bias, axis=-len(normalized_shape), epsilon=eps)
    return shaped(y, x.shape)


def _group_norm(x: Value, scale: Value, bias: Value, *, num_groups: int, eps: float) -> Value:
    return GroupNormalization(x, scale, bias, num_groups=num_groups, epsilon=eps, opset=21)


def _unique(
    x: Value, *, sorted: int = 1, return_inverse: int = 0, return_counts: int = 0
) -> list[Value]:
    values, _, inverse, counts = (shaped(each, (None,)) for each in Unique(x))
    return [values, reshape(inverse, shape_of(x)), counts]


def _places(indices: Sequence[Value]) -> Value:
    """Stack the index tensors of the leading axes into rows of coordinates."""
    require(all(each.dtype.kind == "i" for each in indices), "a mask among several indices")
    axes = alike(*(cast(each, np.int64) for each in indices))
    return concat([unsqueeze(each, axes[0].rank) for each in axes], axes[0].rank)


def _index(x: Value, *indices: Value) -> Value:
    places = _places(indices)
    return shaped(GatherND(x, places), (*[None] * (places.rank - 1), *x.dims[len(indices) :]))


def _index_put(x: Value, *others: Value) -> Value:
    *indices, values, accumulate = others
    values, adds = cast(values, x.dtype), accumulate.item()
    if len(indices) == 1 and indices[0].dtype.kind in "bu" and not values.rank:
        mask = unsqueeze(cast(indices[0], np.bool_), *range(indices[0].rank, x.rank))
        return shaped(where(mask, x + values if adds else values, x), x.shape)
    updates = expand(values, shape_of(_index(x, *indices)))
    return ScatterND(x, _places(indices), updates, reduction="add" if adds else "none")


_OPERATORS: dict[str, Any] = {
    "_unique": _unique,
    "_unique2": _unique,
    "cumsum": _cumsum,
    "group_norm": _group_norm,
    "index": _index,
    "index_put": _index_put,
    "layer_norm": _layer_norm,
    "transpose": _transpose,
    "type_as": lambda x, like: cast(x, like.dtype),
}
_HINTS = ("overload_name", "cudnn_enable", "cudnn_enabled")


@imports.named("ATen", "org.pytorch.aten.ATen")
@unchecked
def ATen(*inputs: Value, operator: str, **attributes: Any) -> list[Value]:
    require(operator in _OPERATORS, f"PyTorch's operator {operator!r}")
    given = {name: value for name, value in attributes.items() if name not in _HINTS}
    return apply(_OPERATORS[operator], inputs, given)
