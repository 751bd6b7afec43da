"""A whole ONNX model as values of a Caffe2 net: its inputs, its nodes and its outputs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from exporter.onnx.importing.arrays import cast
from exporter.onnx.importing.graph import Value, constant
from exporter.onnx.importing.nodes import Nodes
from exporter.onnx.importing.pruning import expose
from exporter.onnx.importing.reading import caffe2_dtype, read_model
from exporter.onnx.importing.scopes import Lost, Scope, opsets_of
from exporter.onnx.library import proto
from exporter.onnx.type_inference import dims_of
from exporter.onnx.types import Dims, Unsupported
from netdef.tensors import Tensor

_DEFAULTS_SINCE = 4  # before this IR version, every initialiser had to be listed as an input


class ImportedGraph:
    """`source` is the model's file. `shapes` overrides inputs' sizes, and `fixed` their values.

    `weights` are the initialisers' values that were parsed separately from the graph.
    """

    def __init__(
        self,
        model: proto.ModelProto,
        source: Path | None = None,
        shapes: Mapping[str, Dims | None] | None = None,
        fixed: Mapping[str, Tensor] | None = None,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.model, self._shapes, self._fixed = model, shapes or {}, fixed or {}
        # An initialiser that is also an input is a default, which the caller may replace. If the
        # translation needs its values, retry with the integer ones as constants, and then with all.
        for may_be_given in (lambda w: True, lambda w: w.dtype.kind == "f", lambda w: False):
            self._translate(Nodes(model, source, weights or {}), may_be_given)
            if not (self._has_defaults and self.refusals.errors and self.refusals.want_shapes()):
                break

    def relies_on_sizes(self) -> bool:
        """Whether the operators are right only for inputs of the sizes that were declared."""
        return any(value.is_measured for value in self._nodes.values if not value.is_weight)

    def _translate(self, nodes: Nodes, may_be_given: Callable[[Tensor], bool]) -> None:
        graph, self._nodes, self.refusals = self.model.graph, nodes, nodes.refusals
        self.inputs: dict[str, Value] = {}
        self.outputs: dict[str, Value] = {}
        self.scope = scope = Scope(opsets_of(self.model.opset_import))
        self._has_defaults = False
        scope.declare(graph)
        for info in graph.input:
            try:
                if info.name in self._fixed:
                    nodes.keep(info.name, constant(self._fixed[info.name]), scope)
                elif info.name not in scope.stored:
                    self._add_input(info)
                elif self.model.ir_version >= _DEFAULTS_SINCE:
                    self._add_default(info, may_be_given)
            except Unsupported as error:
                self.refusals.add("Input", info.name, error)
                scope.lost.add(info.name)
        nodes.add(graph.node, scope)
        for info in graph.output:
            try:
                with suppress(Lost):
                    self._add_output(info)
            except Unsupported as error:
                self.refusals.add("Output", info.name, error)

    def _add_input(self, info: proto.ValueInfoProto) -> None:
        if not info.type.HasField("tensor_type"):
            raise Unsupported("a model's inputs have to be tensors")
        dtype = caffe2_dtype(info.type.tensor_type.elem_type)
        dims = self._shapes.get(info.name, _own_dims(info))
        if dims is None:
            self.scope.declared.pop(info.name, None)
        self.inputs[info.name] = Value(dtype, dims, name=info.name)
        self._nodes.keep(info.name, self.inputs[info.name], self.scope)

    def _add_default(
        self, info: proto.ValueInfoProto, may_be_given: Callable[[Tensor], bool]
    ) -> None:
        array = self._nodes.stored(info.name, self.scope)
        if may_be_given(array):
            dims = _own_dims(info)
            value = Value(
                array.dtype, array.shape if dims is None else dims, name=info.name, default=array
            )
            self._has_defaults = True
        else:
            value = constant(array, name=f"{info.name}_fixed")
        self._nodes.keep(info.name, value, self.scope)

    def _add_output(self, info: proto.ValueInfoProto) -> None:
        value = self._nodes.output(info.name, self.scope)
        is_half = info.type.tensor_type.elem_type == proto.TensorProto.FLOAT16
        self.outputs[info.name] = cast(value, np.float16) if is_half else value


def translate_file(path: Path, outputs: Sequence[str] = ()) -> ImportedGraph:
    model, weights = read_model(path)
    if outputs:
        expose(model, outputs)
    return ImportedGraph(model, path.absolute(), weights=weights)


def for_any_sizes(declared: ImportedGraph) -> ImportedGraph:
    """The same model for inputs of any sizes, and of any rank if they are only reshaped.

    Caffe2 ignored declared sizes, so its users ran any batch on a model traced with one item.
    """
    if not declared.relies_on_sizes():
        return declared
    reads = {(name, node.op_type) for node in declared.model.graph.node for name in node.input}
    reshaped = {name for name, _ in reads} - {name for name, kind in reads if kind != "Reshape"}
    shapes = {
        name: None if name in reshaped else tuple(f"{name}:{axis}" for axis in range(value.rank))
        for name, value in declared.inputs.items()
        if value.shape is not None
    }
    loose = ImportedGraph(declared.model, shapes=shapes)
    return declared if loose.refusals.errors else loose


def _own_dims(info: proto.ValueInfoProto) -> Dims | None:
    """An input's dims, with a unique name for each open size: exporters reuse names such as "?"."""
    dims = dims_of(info.type)
    return dims and tuple(
        n if isinstance(n, int) else f"{info.name}:{i}" for i, n in enumerate(dims)
    )
