"""ONNX's TypeProto, and ONNX's own type and shape inference for a node's outputs."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np

from exporter.onnx.library import native, proto
from exporter.onnx.types import Dims, Typed, code_of
from netdef.tensors import Tensor

_SHAPE_SIZED = 64  # elements; a constant this small may determine a result's shape
_ERRORS = native.checker.ValidationError, native.shape_inference.InferenceError


def type_proto(dtype: np.dtype[Any], shape: Dims | None) -> proto.TypeProto:
    kind = proto.TypeProto()
    kind.tensor_type.elem_type = code_of(dtype)
    if shape is not None:
        kind.tensor_type.shape.SetInParent()
    for size in shape or ():
        if isinstance(size, str):
            kind.tensor_type.shape.dim.add(dim_param=size)
        else:
            kind.tensor_type.shape.dim.add(dim_value=size)
    return kind


def dims_of(kind: proto.TypeProto) -> Dims | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.tensor_type.shape.dim
    )


@cache
def schema_for(kind: str, opset: int, domain: str = "") -> Any:
    """The operator's ONNX schema, or None if that opset has no such operator."""
    has_schema = native.defs.has_schema(kind, opset, domain)
    return native.defs.get_schema(kind, opset, domain) if has_schema else None


@contextmanager
def by_onnx_rules() -> Iterator[None]:
    """Turns ONNX's complaints about a node into ValueErrors."""
    try:
        yield
    except _ERRORS as error:
        raise ValueError(re.sub(r"\[\w+Error\] ", "", str(error))) from None


def infer_types(
    node: proto.NodeProto, opset: int, inputs: Mapping[str, Typed]
) -> dict[str, proto.TypeProto]:
    """The types of a node's outputs, by ONNX's own rules. Raises if the node breaks them."""
    settings = {
        name: _tensor_proto(value.array).SerializeToString()
        for name, value in inputs.items()
        if value.array is not None
        and value.array.size <= _SHAPE_SIZED
        and (node.op_type, value.dtype.name) != ("Pad", "int32")  # ONNX misreads int32 axes
    }
    types = {name: _written_type(value.dtype, value.shape) for name, value in inputs.items()}
    # Older releases of onnx have no rules for GreaterOrEqual and LessOrEqual.
    schema = schema_for(node.op_type.removesuffix("OrEqual"), opset)
    with by_onnx_rules():
        # This is the call inside onnx.shape_inference.infer_node_outputs. A test compares the two.
        found = schema._infer_node_outputs(
            node.SerializeToString(), types, settings, {}, {"": opset}, proto.IR_VERSION
        )
    return {name: proto.TypeProto.FromString(kind) for name, kind in found.items()}


@lru_cache(maxsize=1024)
def _written_type(dtype: np.dtype[Any], shape: Dims | None) -> bytes:
    return type_proto(dtype, shape).SerializeToString()


def _tensor_proto(array: Tensor) -> proto.TensorProto:
    tensor = proto.TensorProto(dims=array.shape, data_type=code_of(array.dtype))
    if array.dtype != object:  # no rule reads strings
        tensor.raw_data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return tensor
