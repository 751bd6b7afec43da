"""From a net's steps, and the shapes of its inputs, to a graph."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from interpreter.shapes import infer_step, is_phantom, phantom
from netdef.errors import NetbrewError
from netdef.tensors import Blob, Int8Tensor, array_of, describe
from predictor.graph.constants import Task
from predictor.graph.emitter import Emitter
from predictor.graph.ir import Graph, Node, Quantisation, Value
from predictor.graph.kinds import Reference
from predictor.graph.translations import translation_of


class NotStatic(NetbrewError):
    """The net cannot be one graph of numbers whose shapes are known in advance."""


def trace(tasks: Iterable[Task], inputs: Mapping[str, Blob], outputs: Iterable[str]) -> Graph:
    """`inputs` are phantoms. Raises the operator's own error where one would refuse them."""
    values = {name: value_of(blob, name) for name, blob in inputs.items()}
    graph = Graph(list(values.values()), [], [])
    for task in tasks:
        step = task.step
        values.update((name, value_of(blob, name)) for name, blob in task.constants.items())
        if missing := [name for name in step.inputs if name not in values]:
            raise NotStatic(f"{step}: there is no blob {missing[0]!r}")
        results = _trace_step(task, [values[name] for name in step.inputs], graph.nodes)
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


def _trace_step(task: Task, inputs: list[Value], nodes: list[Node]) -> list[Value]:
    step = task.step
    blobs = infer_step(step, [_stand_in(value) for value in inputs])
    if blobs is None:
        raise NotStatic(f"{step}: the shapes of its outputs depend on the data")
    outputs = list(map(value_of, blobs, step.outputs))
    emitter = Emitter(step, outputs, task.constants)
    translated = [] if task.has_hidden_inputs else _translate(emitter, inputs)
    nodes += emitter.nodes
    if len(translated) >= len(outputs):
        return translated[: len(outputs)]
    if len({*task.constants, *task.variables}) > len({*step.inputs}):
        raise NotStatic(f"{step}: it reads blobs that it does not name")

    # The rest come from the operator itself, which is dead code if nothing reads them.
    variables = [replace(value, constant=None) for value in outputs]
    nodes.append(Node(Reference(step), inputs, variables, [step]))
    results = [v if v.constant is not None else w for v, w in zip(outputs, variables, strict=True)]
    return translated + results[len(translated) :]


def _translate(emitter: Emitter, inputs: list[Value]) -> list[Value]:
    translation, outputs = translation_of(emitter.step), emitter.outputs
    if not translation or outputs[0].constant is not None:
        return []
    data = inputs[: translation.data]
    settings = [value.constant for value in inputs[len(data) :]]
    suits_kernels = (
        all(value.dtype in translation.types for value in data)
        and all(value.size and not value.quantisation for value in inputs)
        and all(value.size and value.shape for value in outputs)
    )
    if not suits_kernels or any(setting is None for setting in settings):
        return []
    with emitter.step.blamed():
        result = translation.function(emitter, *data, *settings)
    return [result] if isinstance(result, Value) else result or []


def _stand_in(value: Value) -> Blob:
    known = value.constant
    return value.as_blob(phantom(value.shape, value.dtype) if known is None else known)
