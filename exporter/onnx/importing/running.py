"""Running an ONNX model, even one whose translation depends on its inputs' shapes or values."""

from collections.abc import Mapping

import onnx

from exporter.onnx.importing.graph import NeedsValues
from exporter.onnx.importing.translate import ImportedGraph, for_any_sizes
from exporter.onnx.importing.writing import write_nets
from exporter.onnx.types import Dims
from exporter.onnx.values import sources_of
from netdef.errors import InputError, listing
from netdef.model import Model
from netdef.tensors import Shape, Tensor, as_tensor
from predictor.predictor import Predictor


class Runner:
    """Translates a model once if it can, and otherwise for each call's shapes and settings.

    A setting is an input that Caffe2 takes only as an argument, such as the axes of a reduction.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        translation = ImportedGraph(model)
        self._dtypes = {name: value.dtype for name, value in translation.inputs.items()}
        self.inputs = list(translation.inputs)
        self.declared = {name: value.shape for name, value in translation.inputs.items()}
        self._relies_on_sizes, self._may_loosen = False, True
        self.outputs = [info.name for info in model.graph.output]
        self._settings: set[str] = set()
        self._key: object = None
        self._is_general = not (translation.refusals.errors and translation.refusals.want_shapes())
        self.model: Model | None = None
        """The latest translation."""
        if self._is_general:
            self._adopt(translation)

    def loosen(self) -> None:
        """Change to a translation that takes inputs of any size, if there is one."""
        if self._is_general and self._relies_on_sizes and self._may_loosen:
            self._may_loosen = False
            self._adopt(for_any_sizes(ImportedGraph(self._model)))

    def feeds(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Translate again if these inputs need it, and return the feeds for that translation."""
        if missing := [name for name in self.inputs if name not in inputs]:
            raise InputError(f"the model's input {listing(missing)} is not given")
        arrays = {name: as_tensor(x) for name, x in inputs.items()}
        arrays.update({n: arrays[n].astype(t, copy=False) for n, t in self._dtypes.items()})
        if any(_differs(arrays[name].shape, dims) for name, dims in self.declared.items()):
            self.loosen()
            self._is_general &= not self._relies_on_sizes
        if not self._is_general and self._key != self._key_of(arrays):
            self._adopt(self._specialised(arrays))
            self._key = self._key_of(arrays)
        return {name: x for name, x in arrays.items() if name not in self._settings}

    def run(self, feeds: Mapping[str, Tensor]) -> list[Tensor]:
        results = dict(zip(dict.fromkeys(self.outputs), self._predictor.run(feeds), strict=True))
        return [results[name] for name in self.outputs]

    def _specialised(self, arrays: Mapping[str, Tensor]) -> ImportedGraph:
        shapes = {name: x.shape for name, x in arrays.items()}
        while True:
            fixed = {name: arrays[name].copy() for name in self._settings}
            translation = ImportedGraph(self._model, shapes=shapes, fixed=fixed)
            if not (wanted := _wanted_inputs(translation)):
                return translation
            self._settings |= wanted

    def _adopt(self, translation: ImportedGraph) -> None:
        self.model = Model(*write_nets(translation, "the ONNX model"))
        self._predictor = Predictor(self.model)
        self._relies_on_sizes = translation.relies_on_sizes()

    def _key_of(self, arrays: Mapping[str, Tensor]) -> object:
        return {n: (x.shape, n in self._settings and x.tobytes()) for n, x in arrays.items()}


def _differs(shape: Shape, declared: Dims | None) -> bool:
    """Whether a fixed size differs. A different rank is left for the translation to report."""
    if declared is None or len(shape) != len(declared):
        return False
    return any(isinstance(n, int) and n != m for m, n in zip(shape, declared, strict=True))


def _wanted_inputs(translation: ImportedGraph) -> set[str]:
    """The inputs that the translation needs as constants, directly or through other values."""
    wanted = [e.value for e in translation.refusals.errors if isinstance(e, NeedsValues)]
    sources = {*wanted, *(value for call in sources_of(wanted) for value in call.inputs)}
    return {name for name, value in translation.inputs.items() if value in sources}
