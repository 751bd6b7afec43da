"""A shrunk model's weights in their small forms, with the nodes that expand them.

Those are Cast and Mul, which a runtime folds once when it loads the file. ONNX Runtime would keep a
DequantizeLinear, run it on every call, and so lose its fused and packed convolutions.
"""

import onnx
from onnx import helper

from exporter.onnx.exporting.writing import Document
from exporter.shrinking.forms import LEAST_VALUES, Int8Weight, Precision, compacted
from netdef.tensors import Tensor


def with_small_weights(document: Document, precision: Precision) -> Document:
    nodes: list[onnx.NodeProto] = []
    initialisers: dict[str, Tensor] = {}
    for name, array in document.initialisers.items():
        form = compacted(array, precision) if array.size >= LEAST_VALUES else None
        stored, scales, steps = (f"{name}:{part}" for part in (precision, "scales", "steps"))
        if isinstance(form, Int8Weight):
            initialisers |= {stored: form.codes, scales: form.scales}
            nodes += [_as_float(stored, steps), helper.make_node("Mul", [steps, scales], [name])]
        elif form is not None:
            initialisers[stored] = form
            nodes.append(_as_float(stored, name))
        else:
            initialisers[name] = array
    for position, node in enumerate(nodes):
        document.outline.graph.node.insert(position, node)
    return Document(document.outline, initialisers)


def _as_float(source: str, result: str) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [result], to=onnx.TensorProto.FLOAT)
