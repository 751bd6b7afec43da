"""What a model takes, gives and does, found without running it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from interpreter.costs import flops, shape_of
from interpreter.executor import unknown_operators
from interpreter.shapes import infer, phantom
from interpreter.weights import weights_of
from netdef.dataflow import reads
from netdef.errors import InputError, OperatorError, listing
from netdef.model import Model
from netdef.tensors import Blob, Int8Tensor, Shape
from predictor.expectations import example_shape, explain
from predictor.signature import Signature


@dataclass(frozen=True)
class Port:
    """A blob, with its shape and type if they are known."""

    name: str
    shape: Shape | None = None
    dtype: str | None = None

    @staticmethod
    def of(name: str, blob: Blob) -> "Port":
        array = blob.data if isinstance(blob, Int8Tensor) else blob
        if not isinstance(array, np.ndarray):
            return Port(name)
        return Port(name, array.shape, "string" if array.dtype == object else array.dtype.name)

    def __str__(self) -> str:
        return "?" if self.shape is None else f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class Layer:
    type: str
    inputs: list[str]
    outputs: list[Port]
    parameters: int
    """Weights that several layers share count for the first."""
    flops: int | None


@dataclass(frozen=True)
class Inspection:
    name: str
    inputs: list[Port]
    outputs: list[Port]
    weights: list[Port]
    layers: list[Layer]
    parameters: int
    flops: int
    """Of the layers whose shapes are known."""
    unsupported: list[str]
    missing_weights: list[str]


def inspect_model(model: Model, shapes: Mapping[str, Shape]) -> Inspection:
    """Inputs that are not in `shapes` get the shape stored with the model, or one that fits it."""
    net, unfilled = model.predict_net, unknown_operators(model.init.outline)
    signature = Signature(net, {} if unfilled else weights_of(model))
    given = input_phantoms(signature, shapes)
    inferred: dict[int, tuple[list[Blob], list[Blob]]] = {}
    try:
        blobs = infer(net.op, signature.weights | given, lambda i, *io: inferred.update({i: io}))
    except OperatorError as error:
        raise explain(signature, given, error) from None

    weights = {name: blob for name, blob in signature.weights.items() if name not in given}
    layers, uncounted = [], dict(weights)
    for position, op in enumerate(net.op):
        inputs, outputs = inferred.get(position, ([], [None] * len(op.output)))
        own = [uncounted.pop(name) for name in reads(op) if name in uncounted]
        layers.append(
            Layer(
                type=op.type,
                inputs=list(op.input),
                outputs=list(map(Port.of, op.output, outputs)),
                parameters=sum(math.prod(shape_of(weight)) for weight in own),
                flops=flops(op, inputs, outputs) if position in inferred else None,
            )
        )
    missing = model.missing_weights()
    return Inspection(
        name=net.name,
        inputs=[Port.of(n, given.get(n)) for n in signature.inputs if n not in missing],
        outputs=[Port.of(name, blobs.get(name)) for name in signature.outputs],
        weights=[*(Port.of(*item) for item in weights.items()), *map(Port, missing)],
        layers=layers,
        parameters=sum(layer.parameters for layer in layers),
        flops=sum(layer.flops or 0 for layer in layers),
        unsupported=sorted({*unfilled, *unknown_operators(net)}),
        missing_weights=missing,
    )


def input_phantoms(signature: Signature, shapes: Mapping[str, Shape]) -> dict[str, Blob]:
    """A phantom for each of `shapes`, and for each other input whose shape can be worked out."""
    if unknown := [name for name in shapes if name not in signature.blobs]:
        raise InputError(
            f"the model has no input {listing(unknown)}; it takes {listing(signature.inputs)}"
        )
    guessed = {n: example_shape(signature, n) for n in signature.inputs if n not in shapes}
    return {
        name: phantom(shape, signature.dtype(name) or np.float32)
        for name, shape in {**guessed, **shapes}.items()
        if shape is not None
    }
