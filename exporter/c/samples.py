"""Inputs and answers for `demo` to check: the bundled ones, or else one that is made up."""

import warnings
from typing import NamedTuple

import numpy as np

from exporter.bundling import Answer, bundled_samples
from exporter.c.lowering import Lowered
from netdef.errors import InputError, OperatorError
from netdef.model import Model
from netdef.tensors import Tensor, array_of
from predictor.ir.graph import Value
from predictor.predictor import Predictor


class Samples(NamedTuple):
    kind: str
    tensors: list[list[Tensor]]
    """Of each sample: its inputs, and then its outputs."""


def samples_for(model: Model, lowered: Lowered) -> Samples:
    signature, inputs = lowered.signature, dict(lowered.inputs)
    reference = Predictor(model, backend="reference")

    def tensors(feeds: dict[str, Tensor], recorded: dict[str, Answer]) -> list[Tensor]:
        names = [name for name, _ in lowered.outputs]
        results = zip(names, map(array_of, reference.run(feeds, names)), strict=True)
        outputs = [_as_recorded(result, recorded.get(name)) for name, result in results]
        return [*(feeds[name] for name in inputs), *outputs]

    samples, shapes, fitting = bundled_samples(model), _shapes(inputs), []
    for sample in samples:
        feeds = signature.bind(sample.inputs)
        if _shapes(feeds) == shapes:
            recorded = dict(zip(signature.outputs, sample.answers, strict=False))
            fitting.append(tensors(feeds, recorded))
    if len(fitting) < len(samples):
        left_out = f"{len(samples) - len(fitting)} of the {len(samples)} bundled inputs"
        warnings.warn(f"demo leaves out {left_out}, for having other shapes or types", stacklevel=3)
    if fitting:
        return Samples("bundled", fitting)
    random = np.random.default_rng(0)
    try:
        made_up = tensors({n: _made_up(v, random) for n, v in inputs.items()}, {})
    except OperatorError as error:
        advice = "bundle a real one with --bundle or netbrew.bundle_inputs"
        raise InputError(f"the model refuses a made-up input; {advice}\n  {error}") from None
    return Samples("made-up", [made_up])


def _shapes(tensors: dict[str, Tensor] | dict[str, Value]) -> dict[str, object]:
    return {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}


def _made_up(value: Value, random: np.random.Generator) -> Tensor:
    """Bytes may be pixels. Wider integers may be indices, so they are 0 or 1."""
    top = 1 if value.dtype.kind == "f" else 128 if value.dtype.itemsize == 1 else 2
    return np.asarray(random.random(value.shape, np.float32) * top).astype(value.dtype)


def _as_recorded(output: Tensor, answer: Answer | None) -> Tensor:
    """The reference's output, with whichever of its values were kept when the input was bundled."""
    if answer is None or (answer.shape, answer.values.dtype) != (output.shape, output.dtype):
        return output
    output = np.array(output)
    output.flat[Answer.of(np.arange(output.size)).values] = answer.values
    return output
