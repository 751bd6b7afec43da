"""A model's inputs, outputs, layers and costs, found without running it."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from interpreter.costs import flops
from interpreter.executor import Step, unknown_operators
from interpreter.registry import operators
from interpreter.shapes import infer_step, phantom
from interpreter.weights import weights_of
from netdef import extras
from netdef.arguments import arguments_of
from netdef.dataflow import reads, sub_nets, writes
from netdef.errors import InputError, OperatorError, listing
from netdef.model import Model
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Shape, array_of, shape_of
from predictor.input_diagnosis import example_shape, explain
from predictor.signature import Signature

_TRIAL_COUNTS = 3, 7


@dataclass(frozen=True)
class Port:
    """A blob, with its shape and type if they are known."""

    name: str
    shape: tuple[int | None, ...] | None = None
    """A size is None if it depends on how many boxes a detector finds."""
    dtype: str | None = None

    @staticmethod
    def of(name: str, blob: Blob) -> "Port":
        array = array_of(blob)
        if not isinstance(array, np.ndarray):
            return Port(name)
        return Port(name, array.shape, "string" if array.dtype == object else array.dtype.name)

    def agreed(self, other: "Port") -> "Port":
        """Merge two inferences of one blob, keeping only the sizes on which they agree."""
        if self.shape is None or other.shape is None or len(self.shape) != len(other.shape):
            return Port(self.name)
        sizes = (a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        return Port(self.name, tuple(sizes), self.dtype)

    def __str__(self) -> str:
        if self.shape is None:
            return "?"
        return f"{self.dtype}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"


@dataclass(frozen=True)
class LayerSummary:
    type: str
    inputs: list[str]
    outputs: list[Port]
    parameters: int
    """A weight that several layers share is counted in the first of them."""
    flops: int | None


@dataclass(frozen=True)
class Inspection:
    name: str
    inputs: list[Port]
    outputs: list[Port]
    weights: list[Port]
    layers: list[LayerSummary]
    parameters: int
    flops: int
    """The total over the layers whose shapes are known."""
    unsupported: list[str]
    missing_weights: list[str]


def inspect_model(model: Model, shapes: Mapping[str, Shape]) -> Inspection:
    """Inputs that are not in `shapes` get the shape stored with the model, or one that fits it."""
    net, unfilled = model.predict_net, unknown_operators(model.init.outline)
    signature = Signature(net, {} if unfilled else weights_of(model))
    given = input_phantoms(signature, shapes)
    try:
        accounts = _shapes_and_costs(signature, given)
    except OperatorError:  # the guessed shapes may conflict, so retry without them
        stored = signature.stored_shapes
        given = {name: blob for name, blob in given.items() if name in shapes or name in stored}
        try:
            accounts = _shapes_and_costs(signature, given)
        except OperatorError as error:
            raise explain(signature, given, error) from None

    weights = {
        name: blob
        for name, blob in signature.weights.items()
        if name not in given and not name.startswith(extras.PREFIX)  # an init net's temporaries
    }
    ports = {name: Port.of(name, blob) for name, blob in (weights | given).items()}
    layers, uncounted = [], dict(weights)
    for op, first, second in zip(net.op, accounts[0], accounts[-1], strict=True):
        own = [uncounted.pop(name) for name in reads(op) if name in uncounted]
        layers.append(
            LayerSummary(
                type=op.type,
                inputs=list(op.input),
                outputs=list(map(Port.agreed, first.outputs, second.outputs)),
                parameters=sum(math.prod(shape_of(weight)) for weight in own),
                flops=first.flops if first.flops == second.flops else None,
            )
        )
        ports.update((port.name, port) for port in layers[-1].outputs)
    missing = model.missing_weights()
    return Inspection(
        name=net.name,
        inputs=[Port.of(n, given.get(n)) for n in signature.inputs if n not in missing],
        outputs=[ports.get(name, Port(name)) for name in signature.outputs],
        weights=[*(Port.of(*item) for item in weights.items()), *map(Port, missing)],
        layers=layers,
        parameters=sum(layer.parameters for layer in layers),
        flops=sum(layer.flops or 0 for layer in layers),
        unsupported=sorted({*unfilled, *unknown_operators(net)}),
        missing_weights=missing,
    )


def inspect_onnx(path: Path) -> Inspection:
    """The file's own nodes, for one that cannot be imported."""
    from exporter.onnx.importing.outline import outline_of
    from exporter.onnx.importing.translate import translate_file

    found = outline_of(translate_file(path))
    inputs, outputs, weights = ([Port(*x) for x in side] for side in found[1:4])
    layers = [
        LayerSummary(n.kind, n.inputs, [Port(*y) for y in n.outputs], n.parameters, None)
        for n in found.nodes
    ]
    parameters = sum(layer.parameters for layer in layers)
    return Inspection(
        found.name, inputs, outputs, weights, layers, parameters, 0, found.refused, []
    )


class _Result(NamedTuple):
    outputs: list[Port]
    flops: int | None


def _shapes_and_costs(signature: Signature, given: Mapping[str, Blob]) -> list[list[_Result]]:
    """Each operator's shapes and FLOPs. A detector gets two passes, to find which sizes vary."""
    ops, blobs = signature.net.op, {**signature.weights, **given}
    if any(_found_shapes(op, blobs, 1) for op in ops):
        with suppress(OperatorError):
            return [list(_results(ops, blobs, boxes)) for boxes in _TRIAL_COUNTS]
    return [list(_results(ops, blobs, None))]


def _results(
    ops: Iterable[OperatorDef], given: MutableMapping[str, Blob], boxes: int | None
) -> Iterator[_Result]:
    """Infer each operator's outputs, assuming that a detector finds `boxes` boxes."""
    blobs = ChainMap({}, given)
    for position, op in enumerate(ops):
        inputs, outputs, cost = [blobs.get(name) for name in op.input], None, None
        if op.type in operators() and all(blob is not None for blob in inputs):
            outputs = infer_step(step := Step(op, position), inputs)
            cost = None if outputs is None else flops(step, inputs, outputs)
        if outputs is None and boxes:
            outputs = list(map(phantom, _found_shapes(op, blobs, boxes)))
        names = [*op.output, *(name for name in writes(op) if name not in op.output)]
        results = list(zip_longest(names, (outputs or [])[: len(op.output)]))
        ports = [Port.of(*result) for result in results]
        if op.type == "If":
            ports = _after_either_branch(op, names, blobs, boxes)
        blobs.update(results)
        yield _Result(ports, cost)


def _after_either_branch(
    op: OperatorDef, names: list[str], blobs: MutableMapping[str, Blob], boxes: int | None
) -> list[Port]:
    endings = []
    for branch in [*sub_nets(op), NetDef(), NetDef()][:2]:  # a missing branch does nothing
        ports = {name: Port.of(name, blobs.get(name)) for name in names}
        try:
            for result in _results(branch.op, blobs, boxes):
                ports.update((port.name, port) for port in result.outputs)
        except OperatorError:  # perhaps these shapes never take this branch
            return list(map(Port, names))
        endings.append([ports[name] for name in names])
    return list(map(Port.agreed, *endings))


def _found_shapes(op: OperatorDef, blobs: Mapping[str, Blob], boxes: int) -> list[Shape]:
    """For a detection operator, the shapes of its outputs that have one row per box."""
    if op.type.startswith("GenerateProposals") and op.input:
        rotated = getattr(blobs.get(op.input[-1]), "shape", ())[1:] == (5,)
        return [(boxes, 5 + rotated), (boxes,)]
    if op.type == "BoxWithNMSLimit":
        return [(boxes,), (boxes, 4 + bool(arguments_of(op).get("rotated"))), (boxes,)]
    if op.type == "DetectionOutput":
        return [(1, 1, boxes, 7)]
    return [(boxes, 5)] if op.type == "CollectRpnProposals" else []


def input_phantoms(signature: Signature, shapes: Mapping[str, Shape]) -> dict[str, Blob]:
    """A phantom (shape and type, no data) for each input whose shape is given or can be guessed."""
    if unknown := [name for name in shapes if name not in signature.feedable]:
        raise InputError(
            f"the model has no input {listing(unknown)}; it takes {listing(signature.inputs)}"
        )
    guessed = {n: example_shape(signature, n) for n in signature.inputs if n not in shapes}
    return {
        name: phantom(shape, signature.dtype(name) or np.float32)
        for name, shape in {**guessed, **shapes}.items()
        if shape is not None
    }
