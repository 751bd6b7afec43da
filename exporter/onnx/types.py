"""What is known of a tensor before it is computed, and how ONNX writes that down."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from exporter.onnx.library import native, proto
from netdef.tensors import Tensor

Dim: TypeAlias = int | str | None
"""A size, the name of a size that varies, or nothing at all."""
Dims: TypeAlias = tuple[Dim, ...]

_DTYPES: dict[int, np.dtype[Any]] = {
    proto.TensorProto.DataType.Value(name.upper()): np.dtype(dtype)
    for name, dtype in {
        "float": "float32",
        "double": "float64",
        "float16": "float16",
        "bool": "bool",
        "string": "object",
        **{f"{u}int{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
    }.items()
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_SHAPE_SIZED = 64  # elements; a constant this small may say what shape a result has


class Unsupported(Exception):
    """An operator, as it is set up here, has no counterpart on the other side."""


class NeedsShape(Unsupported):
    """The translation depends on a rank or a size that is not known."""


@dataclass(eq=False)
class Typed:
    dtype: np.dtype[Any]
    shape: Dims | None = None
    array: Tensor | None = None
    """The values, if it is a constant."""
    name: str = ""

    @property
    def dims(self) -> Dims:
        if self.shape is None:
            raise NeedsShape("the number of its input's axes is not known")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    def size(self, axis: int) -> int | None:
        """The size of an axis, if that is fixed."""
        size = None if self.shape is None else self.shape[axis]
        return size if isinstance(size, int) else None

    def fixed(self, axes: slice = slice(None)) -> tuple[int, ...]:
        """The sizes of some axes, for a translation that cannot do without them."""
        sizes = tuple(size for size in self.dims[axes] if isinstance(size, int))
        if len(sizes) < len(self.dims[axes]):
            raise NeedsShape("the size of its input is not known")
        return sizes

    def is_fixed(self, axes: slice = slice(None)) -> bool:
        return self.shape is not None and all(isinstance(size, int) for size in self.shape[axes])

    def type_proto(self) -> proto.TypeProto:
        kind = proto.TypeProto()
        kind.tensor_type.elem_type = code_of(self.dtype)
        if self.shape is not None:
            kind.tensor_type.shape.SetInParent()
        for size in self.shape or ():
            if isinstance(size, str):
                kind.tensor_type.shape.dim.add(dim_param=size)
            else:
                kind.tensor_type.shape.dim.add(dim_value=size)
        return kind


class Names:
    """A name for each value that no other has. The first to ask for a name gets it as it is."""

    def __init__(self) -> None:
        self._given: dict[Typed, str] = {}
        self._taken: set[str] = set()
        self._clashes: Counter[str] = Counter()

    def of(self, value: Typed, default: str) -> str:
        if value not in self._given:
            name = stem = value.name or default
            while name in self._taken:
                self._clashes[stem] += 1
                name = f"{stem}_{self._clashes[stem]}"
            self._taken.add(name)
            self._given[value] = name
        return self._given[value]


def code_of(dtype: Any) -> int:
    """ONNX's code for a numpy type."""
    return _CODES[np.dtype(dtype)]


def dtype_of(code: int) -> np.dtype[Any]:
    return _DTYPES[code]


def dims_of(kind: proto.TypeProto) -> Dims | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.tensor_type.shape.dim
    )


def infer_types(
    node: proto.NodeProto, opset: int, inputs: Mapping[str, Typed]
) -> dict[str, proto.TypeProto]:
    """The types of a node's outputs, by ONNX's own rules. Raises if the node breaks them."""
    settings = {
        name: _tensor_proto(value.array).SerializeToString()
        for name, value in inputs.items()
        if value.array is not None and value.array.size <= _SHAPE_SIZED
    }
    types = {name: value.type_proto().SerializeToString() for name, value in inputs.items()}
    # Older releases of onnx have no rules for GreaterOrEqual and LessOrEqual.
    schema = native.defs.get_schema(node.op_type.removesuffix("OrEqual"), opset)
    # This is the call inside onnx.shape_inference.infer_node_outputs, to which a test holds it.
    found = schema._infer_node_outputs(
        node.SerializeToString(), types, settings, {}, {"": opset}, proto.IR_VERSION
    )
    return {name: proto.TypeProto.FromString(kind) for name, kind in found.items()}


def _tensor_proto(array: Tensor) -> proto.TensorProto:
    tensor = proto.TensorProto(dims=array.shape, data_type=code_of(array.dtype))
    if array.dtype != object:  # no rule reads strings
        tensor.raw_data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return tensor
