"""ONNX's back-end interface: an ONNX model, run as a Caffe2 net."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from exporter.onnx.importing.running import Runner
from exporter.onnx.importing.translate import Translation
from exporter.onnx.importing.writing import write_nets
from exporter.onnx.types import code_of
from netdef.errors import InputError, OperatorError
from netdef.model import Model
from netdef.proto import NetDef
from netdef.tensors import as_tensor


class Caffe2Rep(BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._runner = Runner(model)
        self._results = namedtupledict("Outputs", self._runner.outputs)
        self.uninitialized = self._runner.inputs

    @property
    def init_net(self) -> NetDef:
        return self._translated().init_net

    @property
    def predict_net(self) -> NetDef:
        return self._translated().predict_net

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Take one array, a list or a dict. The results can be indexed by position or by name."""
        return self._results(*self._runner.run(_by_name(inputs, self.uninitialized)))

    def _translated(self) -> Model:
        if self._runner.model is None:
            raise OperatorError("this model's nets depend on its inputs, so run it first")
        return self._runner.model


class Caffe2Backend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Caffe2Rep:
        """Whatever the device, the model runs on the CPU."""
        return Caffe2Rep(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        opset_version: int = 9,
        **options: Any,
    ) -> tuple[Any, ...]:
        arrays = _by_name(inputs, [name for name in node.input if name])
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(n, code_of(x.dtype), x.shape)
                for n, x in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset_version)])
        return cls.prepare(model).run(arrays)

    @classmethod
    def onnx_graph_to_caffe2_net(
        cls, model: onnx.ModelProto, device: str = "CPU", opset_version: int | None = None
    ) -> tuple[NetDef, NetDef]:
        """The init net and the predict net. The opset is the one that the model states."""
        init, predict_net = write_nets(Translation(model), "the ONNX model")
        return init.to_proto(), predict_net


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(arrays) != len(names):
            raise InputError(f"the model takes {len(names)} inputs, but was given {len(arrays)}")
        inputs = dict(zip(names, arrays, strict=True))
    return {name: as_tensor(x) for name, x in inputs.items()}


is_compatible = Caffe2Backend.is_compatible
prepare = Caffe2Backend.prepare
run_model = Caffe2Backend.run_model
run_node = Caffe2Backend.run_node
supports_device = Caffe2Backend.supports_device
