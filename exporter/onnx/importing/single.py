"""One ONNX node as a model of its own."""

from collections.abc import Mapping
from contextlib import suppress

import onnx
from onnx import helper

from exporter.onnx.types import code_of
from netdef.tensors import Tensor

_CAFFE2_OPSET = 9


def model_of_node(
    node: onnx.NodeProto, arrays: Mapping[str, Tensor], opset: int | None
) -> onnx.ModelProto:
    """The opset defaults to Caffe2's, or to the first later one in which the node is valid."""
    described = helper.make_tensor_value_info
    inputs = [described(name, code_of(x.dtype), x.shape) for name, x in arrays.items()]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], node.op_type, inputs, outputs)
    version = helper.make_opsetid("", opset or _first_opset_with(node))
    return helper.make_model(graph, opset_imports=[version])


def _first_opset_with(node: onnx.NodeProto) -> int:
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    for opset in range(_CAFFE2_OPSET, onnx.defs.onnx_opset_version() + 1):
        context.opset_imports = {"": opset}
        with suppress(onnx.checker.ValidationError):
            onnx.checker.check_node(node, context)
            return opset
    return _CAFFE2_OPSET
