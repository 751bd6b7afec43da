"""An ONNX graph as values of a Caffe2 net, one node at a time."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from exporter.onnx.importing.arrays import cast
from exporter.onnx.importing.graph import Value, constant, integers
from exporter.onnx.importing.inlining import DEFINED_BY_ONNX, chosen_branch, spelled_out
from exporter.onnx.importing.reading import attributes_of, caffe2_dtype, read_tensor
from exporter.onnx.importing.sizes import partly_known
from exporter.onnx.importing.table import apply, check_attributes, imports
from exporter.onnx.library import native, proto
from exporter.onnx.tables import FAILURES, Refusals, require
from exporter.onnx.types import Dims, Unsupported, dims_of, infer_types
from netdef.errors import FormatError
from netdef.tensors import Shape, Tensor

OLDEST_OPSET, NEWEST_OPSET = 7, 29
_STANDARD = ("", "ai.onnx")


class Translation:
    """`source` is the model's file. `shapes` settles inputs' sizes, and `fixed` their values.

    `weights` are the values that were read apart from the graph's initialisers.
    """

    def __init__(
        self,
        model: proto.ModelProto,
        source: Path | None = None,
        shapes: Mapping[str, Shape] | None = None,
        fixed: Mapping[str, Tensor] | None = None,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        if model.functions:
            from onnx.inliner import inline_local_functions

            model = inline_local_functions(model)
        self.model = model
        self._weights = weights or {}
        self.refusals = Refusals()
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self._source = source
        versions = (each.version for each in model.opset_import if each.domain in _STANDARD)
        self._opset = max(versions, default=0)
        graph = self.model.graph
        self._stored: dict[str, proto.TensorProto] = {}
        self._declared = {
            info.name: dims_of(info.type) for info in (*graph.value_info, *graph.output)
        }
        self._values: dict[str, Value] = {}
        self._lost: set[str] = set()  # what refused nodes would have written
        for name, array in (fixed or {}).items():
            self._keep(name, constant(array))
        constants = {*self._values, *(tensor.name for tensor in graph.initializer)}
        for info in graph.input:
            if info.name not in constants:
                self._add_input(info, (shapes or {}).get(info.name))
        self._add_graph(graph)
        for info in graph.output:
            self._add_output(info)

    def relies_on_sizes(self) -> bool:
        """Whether the operators are right only for inputs of the sizes that were declared."""
        return any(value.is_measured for value in self._values.values() if value.array is None)

    def _add_graph(self, graph: proto.GraphProto) -> None:
        self._stored.update((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            self._add_node(node)

    def _add_input(self, info: proto.ValueInfoProto, shape: Dims | None) -> None:
        try:
            require(info.type.HasField("tensor_type"), "an input that is not a tensor")
            dtype = caffe2_dtype(info.type.tensor_type.elem_type)
        except Unsupported as error:
            self._refuse("Input", [info.name], error)
        else:
            dims = dims_of(info.type) if shape is None else shape
            self.inputs[info.name] = Value(dtype, dims, name=info.name)
            self._keep(info.name, self.inputs[info.name])

    def _add_output(self, info: proto.ValueInfoProto) -> None:
        if info.name not in self._lost:
            value = self._value(info.name)
            is_half = info.type.tensor_type.elem_type == proto.TensorProto.FLOAT16
            self.outputs[info.name] = cast(value, np.float16) if is_half else value

    def _add_node(self, node: proto.NodeProto) -> None:
        kind = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
        try:
            if kind in imports.entries:
                check_attributes(imports.entries[kind], [each.name for each in node.attribute])
            elif kind not in ("If", *DEFINED_BY_ONNX):
                raise Unsupported("netbrew does not import this operator")
            require(_is_known(kind, self._opset), f"its form in opset {self._opset}")
            if self._lost.intersection(node.input):
                self._lost.update(filter(None, node.output))
                return
            inputs = [self._value(name) if name else None for name in node.input]
            if kind in imports.entries:
                self._translate(node, inputs)
            elif kind == "If":
                self._add_graph(chosen_branch(node, self._value(node.input[0])))
            else:
                self._add_graph(spelled_out(node, inputs, self._opset))
        except FAILURES as error:
            self._refuse(kind, list(node.output), error)

    def _translate(self, node: proto.NodeProto, inputs: list[Value | None]) -> None:
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = dict(attributes_of(node, self._source))
        types = infer_types(node, self._opset, {n: self._values[n] for n in node.input if n})
        code = types.get(node.output[0], proto.TypeProto()).tensor_type.elem_type
        results = apply(
            imports.entries[node.op_type],
            [value and _widened(value) for value in inputs],
            attributes,
            opset=self._opset,
            outputs=len(node.output),
            gives=caffe2_dtype(code) if code else None,
        )
        require(not any(node.output[len(results) :]), f"its output number {len(results) + 1}")
        for name, value in zip(node.output, results, strict=False):
            if name:
                value.was_half |= any(each.was_half for each in inputs if each)
                value = self._typed(name, value, types.get(name, proto.TypeProto()))
                if value.array is None and value.sizes is None:
                    value.sizes = partly_known(node.op_type, inputs, value)
                self._keep(name, _settled(value))

    def _typed(self, name: str, value: Value, inferred: proto.TypeProto) -> Value:
        """The value with the type that ONNX gives it, and all that is known of its shape."""
        code = inferred.tensor_type.elem_type
        if code and not (value.was_half and code == proto.TensorProto.FLOAT16):
            value = cast(value, caffe2_dtype(code))
        if value.array is None:
            value.shape = _merged(value.shape, dims_of(inferred))
            if value.shape is None and (declared := self._declared.get(name)) is not None:
                value.shape = (None,) * len(declared)  # declared sizes are often out of date
        return value

    def _value(self, name: str) -> Value:
        if name not in self._values:
            if name not in self._stored:
                raise FormatError(f"nothing in the ONNX graph gives the tensor {name!r} a value")
            lifted = self._weights.get(name)
            array = read_tensor(self._stored[name], self._source) if lifted is None else lifted
            self._keep(name, constant(array))
        return self._values[name]

    def _keep(self, name: str, value: Value) -> None:
        if value.dtype == np.float16:  # Caffe2 stores these, but does not compute with them
            value = cast(value, np.float32)
            value.was_half = True
        value.name = value.name or name
        self._values[name] = value

    def _refuse(self, kind: str, outputs: list[str], error: Exception) -> None:
        self.refusals.add(kind, outputs[0] if outputs else "", error)
        self._lost.update(filter(None, outputs))


def _is_known(kind: str, opset: int) -> bool:
    """Whether in this opset the operator has one of the forms that the translations are for."""
    nearest = min(max(opset, OLDEST_OPSET), NEWEST_OPSET)
    if opset > native.defs.schema_version_map()[""][1] or not native.defs.has_schema(kind, opset):
        return False
    ours, theirs = (native.defs.get_schema(kind, each) for each in (opset, nearest))
    return bool(ours.since_version == theirs.since_version)


def _widened(value: Value) -> Value:
    """Caffe2 computes with no integers that are narrower than int32."""
    return cast(value, np.int32) if value.dtype.kind in "iu" and value.dtype.itemsize < 4 else value


def _settled(value: Value) -> Value:
    """A constant in place of an empty tensor, or of sizes that all turn out to be fixed."""
    if value.is_fixed() and 0 in value.dims:
        return constant(np.zeros(value.fixed(), value.dtype))
    if value.sizes is not None and all(isinstance(size, int) for size in value.sizes.flat):
        return integers(value.sizes)
    return value


def _merged(ours: Dims | None, theirs: Dims | None) -> Dims | None:
    if ours is None or theirs is None or len(ours) != len(theirs):
        return theirs if ours is None else ours
    pairs = zip(ours, theirs, strict=True)
    return tuple(a if isinstance(a, int) or b is None else b for a, b in pairs)
