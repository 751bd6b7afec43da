"""A net with each operator that Caffe2 cannot run replaced by its form."""

import json
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from exporter.for_caffe2 import TYPES
from exporter.onnx.forms.ops.shapes import sizes_checked
from exporter.onnx.forms.table import forms
from exporter.onnx.importing.graph import Value, constant, shaped
from exporter.onnx.importing.nets import NetWriter
from exporter.onnx.tables import FAILURES, Refusals, cached_signature, require
from exporter.onnx.types import Names, Unsupported
from exporter.onnx.values import sources_of
from interpreter.executor import Step
from interpreter.registry import NO_TYPE, traits_of
from netdef.dataflow import all_operators, free_blobs
from netdef.fills import fill_operators
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob


def lowered(
    net: NetDef, weights: Mapping[str, Blob], is_chosen: Callable[[OperatorDef], bool]
) -> tuple[NetDef, Refusals]:
    """The net with the chosen operators replaced, and those of them that have no form."""
    lowering, result = _Lowering(net, weights, is_chosen), NetDef()
    result.CopyFrom(net)
    ops = lowering.ops(net.op)
    fills = (fill for item in lowering.writer.weights.items() for fill in fill_operators(*item))
    del result.op[:]
    result.op.extend([*fills, *ops])
    return result, lowering.refusals


class _Lowering:
    def __init__(
        self, net: NetDef, weights: Mapping[str, Blob], is_chosen: Callable[[OperatorDef], bool]
    ) -> None:
        written = {name for op in all_operators(net) for name in op.output}
        read = (name for op in all_operators(net) for name in op.input)
        self.writer = NetWriter(Names([*weights, *written, *read, *net.external_input]))
        self.refusals, self._is_chosen = Refusals(), is_chosen
        self._weights = {name: blob for name, blob in weights.items() if name not in written}

    def ops(self, ops: Iterable[OperatorDef]) -> list[OperatorDef]:
        result = []
        for op in ops:
            try:
                result += self.ops(self._form(op)) if self._is_chosen(op) else [self._inside(op)]
            except FAILURES as error:
                self.refusals.add(op.type, next(iter(op.output), ""), error)
                result.append(op)
        return result

    def _inside(self, op: OperatorDef) -> OperatorDef:
        copy = OperatorDef()
        copy.CopyFrom(op)
        for old, new in zip(op.arg, copy.arg, strict=True):
            if old.HasField("n"):
                del new.n.op[:]
                new.n.op.extend(self.ops(old.n.op))
                if declared := set(old.n.external_input):  # if it declares any, it needs them all
                    new.n.external_input.extend(
                        n for n in free_blobs(new.n.op) if n not in declared
                    )
        return copy

    def _form(self, op: OperatorDef) -> Iterable[OperatorDef]:
        inputs = self._inputs(op)
        if op.type not in forms.entries:
            is_known = traits_of(op.type).caffe2_types != NO_TYPE and inputs
            given = f" for inputs such as this {inputs[0].dtype}" if is_known else ""
            raise Unsupported(f"Caffe2 has no equivalent{given}")
        form, arguments = forms.entries[op.type], Step(op).arguments
        named = cached_signature(form).parameters
        keywords = {name: arguments[name] for name in arguments if name in named}
        made = form(*inputs, **keywords)
        if any(x.is_measured and x.array is None for x in inputs):  # the form uses their sizes
            checked = (shaped(sizes_checked(x), x.shape) if x.is_measured else x for x in inputs)
            made = form(*checked, **keywords)
        results = [made] if isinstance(made, Value) else made
        require(len(results) >= len(op.output), f"its output number {len(results) + 1}")
        net = NetDef()
        for value, name in zip(inputs, op.input, strict=True):
            self.writer.names.give(value, name)
        self.writer.write(sources_of(results), net)
        for value, name in zip(results, op.output, strict=False):
            net.op.add(type="Alias", input=[self.writer.read(value)], output=[name])
        for name in op.input:
            if name in self._weights:
                self.writer.weights.pop(name, None)
        return net.op

    def _inputs(self, op: OperatorDef) -> list[Value]:
        """The operator's inputs as values. Any with no recorded type is assumed to be float32."""
        stated = next((json.loads(each.s) for each in op.arg if each.name == TYPES), None)
        inputs = []
        for name, (dtype, shape) in zip(
            op.input, stated or [("f", None)] * len(op.input), strict=True
        ):
            array = self._weights.get(name, self.writer.weights.get(name))
            if isinstance(array, np.ndarray):
                inputs.append(constant(array))
            else:
                inputs.append(Value(np.dtype(dtype), None if shape is None else tuple(shape)))
        return inputs
