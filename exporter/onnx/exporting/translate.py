"""A net as values of an ONNX graph, one operator at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from exporter.onnx.exporting.graph import Quantised, Value, constant
from exporter.onnx.exporting.table import Blobs, Context, apply, translation_for
from exporter.onnx.tables import FAILURES, Refusals
from exporter.onnx.types import Unsupported
from exporter.onnx.values import folded
from interpreter.executor import Step
from interpreter.registry import operators
from netdef.dataflow import written_blobs
from netdef.errors import OperatorError
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Int8Tensor, describe


class NetTranslator:
    def __init__(self) -> None:
        self.refusals = Refusals()

    def add(self, ops: Iterable[OperatorDef], blobs: Blobs) -> None:
        """Translate operators as the executor would run them: by rebinding names in `blobs`."""
        for op in ops:
            try:
                self._add(op, blobs)
            except FAILURES as error:
                written = list(op.output) or sorted(written_blobs([op]))
                inputs = [blobs.get(name) for name in op.input]
                follows = any(getattr(value, "shape", ()) is None for value in inputs)
                if not (self.refusals.errors and follows) or type(error) is Unsupported:
                    self.refusals.add(op.type, written[0] if written else "", error)
                # Carry on with stand-ins, to find what else cannot be translated.
                blobs.update((name, Value(np.dtype(np.float32))) for name in written)

    def _add(self, op: OperatorDef, blobs: Blobs) -> None:
        if op.type not in operators():
            raise Unsupported("netbrew has no such operator")
        try:
            step = Step(op)
        except OperatorError as error:  # the refusal will name the operator
            raise Unsupported(error.__cause__) from None
        inputs = [read(blobs, name) for name in op.input]
        arrays = [_as_blob(value) for value in inputs]
        results: Sequence[Value | Quantised | str]
        # DequantizeLinear is not folded, so that weights stay small.
        stays = step.operator.effect or op.type == "DequantizeLinear"
        if not stays and all(array is not None for array in arrays):
            results = list(map(as_constant, folded(step, arrays)))
        elif translation_for(op.type):
            results = apply(Context(step, blobs, self._add_net), inputs)
        else:
            raise Unsupported("it has no translation to ONNX")
        missing = f"ONNX has nothing like this output of {op.type}"
        for name, result in zip(op.output, [*results, *[missing] * len(op.output)], strict=False):
            blobs[name] = named(result, name)

    def _add_net(self, net: NetDef, blobs: Blobs) -> None:
        self.add(net.op, blobs)


def read(blobs: Blobs, name: str) -> Value | Quantised:
    value = blobs.get(name, "nothing writes it")
    if not isinstance(value, Value | Quantised):
        raise Unsupported(f"the blob {name!r} is needed, but {value}")
    return value


def as_constant(blob: Blob) -> Value | Quantised | str:
    if isinstance(blob, Int8Tensor):
        return Quantised(constant(blob.data), blob.scale, blob.zero_point)
    return constant(blob) if isinstance(blob, np.ndarray) else f"it is {describe(blob)}"


def named(result: Any, name: str) -> Any:
    """Give a value the name of the first blob that holds it."""
    value = result.data if isinstance(result, Quantised) else result
    if isinstance(value, Value) and not value.name:
        value.name = name
    return result


def _as_blob(value: Value | Quantised) -> Blob:
    """The interpreter's blob for a constant value, or None if it is not constant."""
    if isinstance(value, Value):
        return value.array
    array = value.data.array
    return None if array is None else Int8Tensor(array, value.scale, value.zero_point)
