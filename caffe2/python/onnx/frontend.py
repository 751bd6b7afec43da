"""A Caffe2 net as an ONNX model."""

from collections.abc import Mapping, Sequence

import onnx
from onnx import numpy_helper

from exporter.onnx.exporting.model import convert
from exporter.onnx.types import dtype_of
from interpreter.weights import weights_of
from netdef.dataflow import free_blobs
from netdef.model import Model
from netdef.proto import NetDef
from predictor.signature import signature_of


def caffe2_net_to_onnx_model(
    predict_net: NetDef,
    init_net: NetDef | None = None,
    value_info: Mapping[str, tuple[int, Sequence[int]]] | None = None,
) -> onnx.ModelProto:
    """`value_info` gives inputs an ONNX element type and a shape. The batch stays dynamic."""
    model = Model(NetDef() if init_net is None else init_net, predict_net)
    net = model.predict_net
    # `value_info` may describe weights and outputs too, so keep only the inputs. If the init net
    # fills every blob, any that the net reads may be an input.
    inputs = signature_of(model).inputs or free_blobs(net.op)
    described = {str(name): info for name, info in (value_info or {}).items()}
    described = {name: described[name] for name in inputs if name in described}
    shapes = {name: shape for name, (_, shape) in described.items()}
    dtypes = {name: dtype_of(code).name for name, (code, _) in described.items()}
    return convert(model, shapes, dtypes).to_proto()


def caffe2_net_to_onnx_graph(
    predict_net: NetDef,
    init_net: NetDef | None = None,
    value_info: Mapping[str, tuple[int, Sequence[int]]] | None = None,
) -> onnx.GraphProto:
    return caffe2_net_to_onnx_model(predict_net, init_net, value_info).graph


def caffe2_init_net_to_initializer(init_net: NetDef) -> list[onnx.TensorProto]:
    weights = weights_of(Model(init_net, NetDef()))
    return [numpy_helper.from_array(x, name) for name, x in weights.items()]


class Caffe2Frontend:
    caffe2_init_net_to_initializer = staticmethod(caffe2_init_net_to_initializer)
    caffe2_net_to_onnx_graph = staticmethod(caffe2_net_to_onnx_graph)
    caffe2_net_to_onnx_model = staticmethod(caffe2_net_to_onnx_model)
