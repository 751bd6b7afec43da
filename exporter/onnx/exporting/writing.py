"""A graph of values as ONNX's messages, and those as a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from exporter.onnx.exporting.graph import Graph, Node, Value
from exporter.onnx.type_inference import type_proto
from exporter.onnx.types import Names, code_of
from netdef import wire
from netdef.errors import LimitError
from netdef.files import write_files
from netdef.init_net import PROTOBUF_LIMIT
from netdef.tensors import Tensor

_STAYS_INSIDE = 1024  # bytes; shape inference needs small constants inside the model file
_ALIGNMENT = 65536  # lets a runtime map external tensors into memory, on any system


@dataclass
class Document:
    """An ONNX model whose initialisers are still arrays, to avoid a second copy in the message."""

    outline: onnx.ModelProto
    initialisers: dict[str, Tensor]

    def to_proto(self) -> onnx.ModelProto:
        if not self._fits():
            raise LimitError("an ONNX message holds 2 GB at most: export this model to a file")
        return onnx.ModelProto.FromString(b"".join(self._chunks(None)))

    def save(self, path: Path) -> None:
        """Write the model. Past 2 GB, the weights go in `<path>.data` beside it."""
        if self._fits():
            write_files({path: self._chunks(None)})
        else:
            data = _DataFile(path.name + ".data")
            write_files({path: self._chunks(data), path.with_name(data.name): data.chunks})

    def _fits(self) -> bool:
        weights = sum(a.nbytes + len(name) + 64 for name, a in self.initialisers.items())
        return self.outline.ByteSize() + weights < PROTOBUF_LIMIT

    def _chunks(self, data: "_DataFile | None") -> list[wire.Chunk]:
        graph: list[wire.Chunk] = [self.outline.graph.SerializeToString()]
        for name, array in self.initialisers.items():
            tensor = _tensor_chunks(name, array, data)
            graph += wire.sized_field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, *tensor)
        header = onnx.ModelProto()
        header.CopyFrom(self.outline)
        header.ClearField("graph")
        return [
            header.SerializeToString(),
            *wire.sized_field(onnx.ModelProto.GRAPH_FIELD_NUMBER, *graph),
        ]


class _DataFile:
    def __init__(self, name: str) -> None:
        self.name, self.size = name, 0
        self.chunks: list[wire.Chunk] = []

    def add(self, tensor: onnx.TensorProto, raw: memoryview) -> None:
        gap = -self.size % _ALIGNMENT if len(raw) >= 16 * _ALIGNMENT else -self.size % 64
        place = {"location": self.name, "offset": self.size + gap, "length": len(raw)}
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.chunks += [bytes(gap), raw]
        self.size += gap + len(raw)


def _tensor_chunks(name: str, array: Tensor, data: _DataFile | None) -> list[wire.Chunk]:
    if array.nbytes <= _STAYS_INSIDE or array.dtype == object:
        return [numpy_helper.from_array(array, name).SerializeToString()]
    tensor = onnx.TensorProto(name=name, data_type=code_of(array.dtype), dims=array.shape)
    raw = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data.cast("B")
    if data:
        data.add(tensor, raw)
        return [tensor.SerializeToString()]
    field = wire.sized_field(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, raw)
    return [tensor.SerializeToString(), *field]


class GraphWriter:
    """Gives each value a name of its own, and gathers the constants that are used."""

    def __init__(self) -> None:
        self.initialisers: dict[str, Tensor] = {}
        self._names = Names()

    def write(self, graph: Graph, name: str) -> onnx.GraphProto:
        """Write the graph. Its inputs and outputs are named first, so they keep their names."""
        inputs, outputs = (list(map(self._info, side)) for side in (graph.inputs, graph.outputs))
        nodes = [self._node(node) for node in graph.sources()]
        return helper.make_graph(nodes, name, inputs, outputs)

    def _node(self, node: Node) -> onnx.NodeProto:
        inputs = ["" if value is None else self._name(value) for value in node.inputs]
        outputs = [self._name(value) for value in node.outputs]
        attributes: dict[str, Any] = {
            key: self.write(value, key) if isinstance(value, Graph) else value
            for key, value in node.attributes.items()
        }
        return helper.make_node(node.kind, inputs, outputs, outputs[0], **attributes)

    def _info(self, value: Value) -> onnx.ValueInfoProto:
        return helper.make_value_info(self._name(value), type_proto(value.dtype, value.shape))

    def _name(self, value: Value) -> str:
        name = self._names.of(value, value.source.kind if value.source else "constant")
        if value.array is not None:
            self.initialisers[name] = value.array
        return name
