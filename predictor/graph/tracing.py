"""From a net's steps, and the shapes of its inputs, to a graph."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from interpreter.executor import Step
from interpreter.shapes import infer_step, is_phantom, phantom
from netdef.errors import NetbrewError
from netdef.tensors import Blob, Int8Tensor, describe
from predictor.graph.constants import Task
from predictor.graph.emitter import Emitter
from predictor.graph.ir import FLOAT32, Graph, Node, Quantisation, Value, array_of
from predictor.graph.kinds import Reference
from predictor.graph.translations import translation_of


class NotStatic(NetbrewError):
    """The net cannot be one graph of numbers whose shapes are known in advance."""


def trace(tasks: Iterable[Task], inputs: Mapping[str, Blob], outputs: Iterable[str]) -> Graph:
    """`inputs` are phantoms. Raises the operator's own error where one would refuse them."""
    values = {name: value_of(blob, name) for name, blob in inputs.items()}
    graph = Graph(list(values.values()), [], [])
    for step, constants, variables in tasks:
        values.update((name, value_of(blob, name)) for name, blob in constants.items())
        if missing := [name for name in variables if name in step.inputs and name not in values]:
            raise NotStatic(f"{step}: there is no blob {missing[0]!r}")
        results = _trace_step(step, [values[name] for name in step.inputs], graph.nodes)
        values.update(zip(step.outputs, results, strict=True))
    graph.outputs = [values[name] for name in outputs]
    return graph


def value_of(blob: Blob, name: str) -> Value:
    """A phantom as a variable, and any other tensor as a constant."""
    array = array_of(blob)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
        raise NotStatic(f"the blob {name!r} is not a tensor of numbers, but {describe(blob)}")
    value = Value(array.shape, array.dtype, None if is_phantom(array) else array, name=name)
    if isinstance(blob, Int8Tensor):
        value.quantisation = Quantisation(blob.scale, blob.zero_point)
    return value


def _trace_step(step: Step, inputs: list[Value], nodes: list[Node]) -> list[Value]:
    blobs = infer_step(step, [_stand_in(value) for value in inputs])
    if blobs is None:
        raise NotStatic(f"{step}: the shapes of its outputs depend on the data")
    outputs = list(map(value_of, blobs, step.outputs))
    variables = [Value(v.shape, v.dtype, None, v.quantisation, v.name) for v in outputs]
    # Outputs that a translation leaves out come from this node, which is otherwise dead code.
    nodes.append(Node(Reference(step), inputs, variables, [step]))
    results = [v if v.constant is not None else w for v, w in zip(outputs, variables, strict=True)]
    translated = _translate(step, inputs, outputs, nodes)
    return translated + results[len(translated) :]


def _translate(
    step: Step, inputs: list[Value], outputs: list[Value], nodes: list[Node]
) -> list[Value]:
    translation = translation_of(step)
    if not translation or outputs[0].constant is not None:
        return []
    data = inputs[: translation.data]
    settings = [value.constant for value in inputs[len(data) :]]
    if not _are_plain(data, outputs) or any(s is None or not s.size for s in settings):
        return []
    emitter = Emitter(step, [value.shape for value in outputs])
    result = translation.function(emitter, *data, *settings)
    nodes.extend(emitter.nodes)
    return [result] if isinstance(result, Value) else result or []


def _are_plain(data: Sequence[Value], outputs: Sequence[Value]) -> bool:
    """Whether the kernels take such values: float32, not empty, and not only scalars."""
    typed = all(value.dtype == FLOAT32 and not value.quantisation for value in data)
    return typed and all(v.size for v in data) and all(v.size and v.shape for v in outputs)


def _stand_in(value: Value) -> Blob:
    known = value.constant
    return value.as_blob(phantom(value.shape, value.dtype) if known is None else known)
