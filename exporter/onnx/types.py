"""What is known of a tensor before it is computed, and how ONNX writes that down."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netdef.tensors import Tensor

Dim: TypeAlias = int | str | None
"""A size, the name of a size that varies, or nothing at all."""
Dims: TypeAlias = tuple[Dim, ...]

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

    def type_proto(self) -> onnx.TypeProto:
        return helper.make_tensor_type_proto(code_of(self.dtype), self.shape)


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
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def dtype_of(code: int) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(code)


def dims_of(kind: onnx.TypeProto) -> Dims | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.tensor_type.shape.dim
    )


def infer_types(
    node: onnx.NodeProto, opset: int, inputs: Mapping[str, Typed]
) -> dict[str, onnx.TypeProto]:
    """The types of a node's outputs, by ONNX's own rules. Raises if the node breaks them."""
    settings = {
        name: numpy_helper.from_array(value.array)
        for name, value in inputs.items()
        if value.array is not None and value.array.size <= _SHAPE_SIZED
    }
    types = {name: value.type_proto() for name, value in inputs.items()}
    # Older releases of onnx have no rules for GreaterOrEqual and LessOrEqual.
    schema = onnx.defs.get_schema(node.op_type.removesuffix("OrEqual"), opset)
    imports = [helper.make_opsetid("", opset)]
    return onnx.shape_inference.infer_node_outputs(schema, node, types, settings, None, imports)
