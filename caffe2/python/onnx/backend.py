"""ONNX's back-end interface: an ONNX model, run as a Caffe2 net."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from caffe2.python.onnx.workspace import Workspace
from exporter.for_caffe2 import net_for_caffe2
from exporter.onnx.importing.archive import read_archive
from exporter.onnx.importing.reading import read_tensor
from exporter.onnx.importing.running import Runner
from exporter.onnx.importing.single import model_of_node
from exporter.onnx.importing.translate import ImportedGraph, for_any_sizes
from exporter.onnx.importing.writing import write_nets
from interpreter.weights import weights_of
from netdef import extras
from netdef.errors import InputError, OperatorError, listing
from netdef.model import Model
from netdef.proto import NetDef
from netdef.tensors import Tensor, as_tensor


class Caffe2Rep(BackendRep):
    """A prepared model. It runs on the fastest back end, unless `workspace` has been accessed."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._runner, self._initialisers = Runner(model), model.graph.initializer
        self._results = namedtupledict("Outputs", self._runner.outputs)
        self._latest: dict[str, Tensor] = {}
        self._workspace: Workspace | None = None
        self._in_workspace: Model | None = None
        self._for_caffe2: dict[Model, NetDef] = {}
        self.uninitialized = self._runner.inputs

    @property
    def init_net(self) -> NetDef:
        return self._translated().init_net

    @property
    def predict_net(self) -> NetDef:
        """The net in Caffe2's own operators. Once accessed, it is what the workspace runs."""
        model = self._translated()
        if model not in self._for_caffe2:
            self._for_caffe2 = {model: net_for_caffe2(model)}
        return self._for_caffe2[model]

    @property
    def workspace(self) -> Workspace:
        """The weights, and the latest run's blobs. Before the first run, the inputs are ones."""
        model = self._translated()
        self._workspace = self._workspace or Workspace()
        if self._in_workspace is not model:
            self._in_workspace = model
            blobs, net = self._workspace.current(), model.predict_net
            blobs.update(weights := weights_of(model))
            unused = (each for each in self._initialisers if each.name not in weights)
            blobs.update({each.name: read_tensor(each, None) for each in unused})
            for name, dtype in extras.input_dtypes(net).items():
                declared = self._runner.declared[name] or ()
                blobs[name] = np.ones([n if isinstance(n, int) else 1 for n in declared], dtype)
            if self._latest:
                self._run_in_workspace()
        return self._workspace

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Take one array, a list or a dict. The results can be indexed by position or by name."""
        self._latest = self._runner.feeds(_by_name(inputs, self.uninitialized))
        if self._workspace is None:
            return self._results(*self._runner.run(self._latest))
        self._run_in_workspace()
        return self._results(*self._workspace.FetchBlobs(self._runner.outputs))

    def _run_in_workspace(self) -> None:
        self.workspace.current().update(self._latest)
        model = self._translated()
        self.workspace.RunNetOnce(self._for_caffe2.get(model, model.predict_net))

    def _translated(self) -> Model:
        self._runner.loosen()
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
    def prepare_zip_archive(cls, file: Any, device: str = "CPU", **options: Any) -> Caffe2Rep:
        return cls.prepare(read_archive(file), device, **options)

    @classmethod
    def run_node(  # type: ignore[override]  # Caffe2 has the last two the other way round
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        opset_version: int | None = None,
        outputs_info: object = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        arrays = _by_name(inputs, [name for name in node.input if name])
        return cls.prepare(model_of_node(node, arrays, opset_version)).run(arrays)

    @classmethod
    def onnx_graph_to_caffe2_net(
        cls, model: onnx.ModelProto, device: str = "CPU", opset_version: int | None = None
    ) -> tuple[NetDef, NetDef]:
        """The init net and the predict net. The opset is the one that the model states."""
        translated = Model(*write_nets(for_any_sizes(ImportedGraph(model)), "the ONNX model"))
        return translated.init_net, net_for_caffe2(translated)


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(arrays) != len(names):
            raise InputError(
                f"the model takes {listing(names)}, but was given {len(arrays)} inputs"
            )
        inputs = dict(zip(names, arrays, strict=True))
    return {name: as_tensor(x) for name, x in inputs.items()}


is_compatible = Caffe2Backend.is_compatible
prepare = Caffe2Backend.prepare
prepare_zip_archive = Caffe2Backend.prepare_zip_archive
run_model = Caffe2Backend.run_model
run_node = Caffe2Backend.run_node
supports_device = Caffe2Backend.supports_device
