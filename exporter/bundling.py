"""Sample inputs that are stored in a model, with the reference's answers to them.

Each sample is a small net in the predict net's arguments, which Caffe2 ignores. Its
`external_output` are the inputs. It also fills the stored answers and a summary of every layer.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exporter.inflatable import InflatableArg, inflating_operators
from interpreter.executor import Environment, Program, Step
from interpreter.weights import weights_of
from netdef import extras
from netdef.dataflow import operators_for
from netdef.errors import FormatError, InputError, NetbrewError
from netdef.fills import fill_operators
from netdef.model import AnyModel, Model, editable_copy
from netdef.proto import NetDef
from netdef.tensors import Blob, Shape, Tensor, values_of
from predictor.predictor import Predictor
from predictor.signature import Signature

SampleInputs: TypeAlias = Sequence[ArrayLike | InflatableArg]

_KEY = "bundled_inputs"
_LARGEST_WHOLE, _KEPT_OF_LARGER = 1024, 256
_PERIOD = 8191  # a prime, so that the projection never lines up with an axis


class Answer(NamedTuple):
    """An output, flattened. A large one is subsampled, to keep the model small."""

    shape: Shape
    values: Tensor

    @classmethod
    def of(cls, output: Blob) -> "Answer":
        tensor = values_of(output)
        count = tensor.size if tensor.size <= _LARGEST_WHOLE else _KEPT_OF_LARGER
        kept = np.linspace(0, tensor.size - 1, count).round()
        return cls(tensor.shape, tensor.flat[kept.astype(np.intp)])


@dataclass
class Sample:
    inputs: tuple[Tensor, ...]
    answers: list[Answer]
    layers: Tensor
    """What `layer_summaries` gave when the sample was bundled."""


def bundle_inputs(model: AnyModel, inputs: Iterable[SampleInputs]) -> AnyModel:
    """A copy of `model` that holds these tuples of inputs, in place of any that it had.

    A tensor of more than 16 elements must be constant, or be wrapped by `bundle_large_tensor`,
    `bundle_jpeg_image` or `bundle_randn`.
    """
    return _with_samples(model, [_input_net(i, sample) for i, sample in enumerate(inputs)])


def with_fresh_answers(model: AnyModel, kept: Sequence[int] | None = None) -> AnyModel:
    """A copy with the same bundled inputs, for when its answers were changed on purpose.

    If the model has lost inputs, `kept` are the old positions of the remaining ones.
    """
    nets = []
    for net in _nets(model):
        names = list(net.external_output)
        names = names if kept is None else [names[i] for i in kept if i < len(names)]
        nets.append(NetDef(op=operators_for(net.op, names), external_output=names))
    return _with_samples(model, nets)


def bundled_count(model: Model) -> int:
    """How many samples the model holds, without inflating them."""
    return len(_nets(model))


def bundled_samples(model: Model) -> list[Sample]:
    try:
        return [_sample(net) for net in _nets(model)]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FormatError(f"the model's bundled inputs are damaged ({error!r})") from None


def layer_summaries(model: Model, inputs: Sequence[Tensor]) -> Tensor:
    """A fingerprint of each operator's first output: two numbers for each operator."""
    weights = weights_of(model)
    blobs = weights | Signature(model.predict_net, weights).bind(inputs)
    summaries = []

    def summarise(step: Step) -> None:
        summaries.append(_summary(blobs.get(step.outputs[0]) if step.outputs else None))

    Program(model.predict_net).run(Environment(blobs, seed=0, folder=model.folder), summarise)
    return np.array(summaries, np.float32).reshape(-1, 2)


def _input_net(number: int, sample: SampleInputs) -> NetDef:
    if not isinstance(sample, tuple | list):
        found = type(sample).__name__
        raise InputError(f"inputs[{number}] should be a tuple of inputs, like (x,), not {found}")
    named = {f"inputs[{number}][{position}]": value for position, value in enumerate(sample)}
    ops = [op for name, value in named.items() for op in inflating_operators(name, value)]
    return NetDef(op=ops, external_output=list(named))


def _with_samples(model: AnyModel, nets: Sequence[NetDef]) -> AnyModel:
    bundled = editable_copy(model)
    extras.set_extra(bundled.predict_net, _KEY, None)
    if not nets:
        return bundled
    predictor = Predictor(model, backend="reference")
    for number, net in enumerate(nets):
        inputs = _inputs(net, _inflated(net))
        try:
            outputs = predictor.run(inputs)
        except NetbrewError as error:
            raise type(error)(f"inputs[{number}]: {error}") from error
        net.op.extend(fill_operators("layers", layer_summaries(model, inputs)))
        for position, answer in enumerate(map(Answer.of, outputs)):
            net.op.extend(fill_operators(f"answer{position}", answer.values))
            net.op.extend(fill_operators(f"shape{position}", np.array(answer.shape, np.int64)))
    extras.set_extra(bundled.predict_net, _KEY, nets)
    return bundled


def _nets(model: Model) -> list[NetDef]:
    nets = extras.get_extra(model.predict_net, _KEY)
    if nets is None:
        return []
    if not isinstance(nets, list) or not all(isinstance(net, NetDef) for net in nets):
        raise FormatError(f"'{extras.PREFIX}{_KEY}' should be a list of nets")
    return nets


def _inflated(net: NetDef) -> dict[str, Blob]:
    blobs: dict[str, Blob] = {}
    Program(net).run(Environment(blobs))
    return blobs


def _inputs(net: NetDef, blobs: dict[str, Blob]) -> tuple[Tensor, ...]:
    return tuple(np.array(blobs[name]) for name in net.external_output)


def _sample(net: NetDef) -> Sample:
    blobs = _inflated(net)
    count = sum(name.startswith("shape") for name in blobs)
    answers = [
        Answer(tuple(blobs[f"shape{i}"].tolist()), blobs[f"answer{i}"]) for i in range(count)
    ]
    return Sample(_inputs(net, blobs), answers, np.reshape(blobs["layers"], (-1, 2)))


def _summary(blob: Blob) -> tuple[float, float]:
    """The root mean square, and a projection that moves by about as much as the values do."""
    values = values_of(blob)
    if values.dtype == object or not values.size:
        return 0, 0
    flat = np.nan_to_num(values.astype(np.float64).ravel(), posinf=0, neginf=0)
    direction = np.resize(np.cos(np.arange(_PERIOD) ** 2 % _PERIOD), flat.size)
    return math.sqrt(flat @ flat / flat.size), float(flat @ direction) / math.sqrt(flat.size)
