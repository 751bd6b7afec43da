"""Inputs and answers for `demo` to check: the bundled ones, or else some that are made up."""

import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from exporter.bundling import Answer, bundled_samples
from exporter.c.ports import Port
from exporter.made_up import made_up_inputs
from interpreter.shapes import phantom
from netdef.dataflow import all_operators
from netdef.errors import NetbrewError
from netdef.model import Model
from netdef.tensors import Shape, Tensor, array_of
from predictor.predictor import Predictor
from predictor.signature import Signature


class Samples(NamedTuple):
    kind: str
    tensors: list[list[Tensor]]
    """For each sample: its inputs, and then its outputs."""

    def file(self, with_sizes: bool) -> list[bytes]:
        """Each tensor's elements, preceded by its shape as int64 if `with_sizes`."""
        tensors = [np.asarray(x) for sample in self.tensors for x in sample]
        sizes = [np.array(x.shape if with_sizes else (), "<i8") for x in tensors]
        return [part.tobytes() for pair in zip(sizes, tensors, strict=True) for part in pair]


def samples_for(
    model: Model, signature: Signature, inputs: Sequence[Port], outputs: Sequence[Port]
) -> Samples:
    predictor, names = Predictor(model, backend="reference"), [port.name for port in outputs]

    def tensors(feeds: dict[str, Tensor], recorded: dict[str, Answer]) -> list[Tensor]:
        results = zip(names, map(array_of, predictor.run(feeds, names)), strict=True)
        answers = [_as_recorded(result, recorded.get(name)) for name, result in results]
        # Where a branch decides the rank, C has the higher one.
        answers = [np.array(y, ndmin=len(p.axes)) for p, y in zip(outputs, answers, strict=True)]
        return [*(feeds[port.name] for port in inputs), *answers]

    def fits(sample: list[Tensor]) -> bool:
        return all(port.takes(x.shape) for port, x in zip([*inputs, *outputs], sample, strict=True))

    samples, fitting = bundled_samples(model), []
    for sample in samples:
        if feeds := _feeds_in(signature, inputs, sample.inputs):
            fitting.append(
                tensors(feeds, dict(zip(signature.outputs, sample.answers, strict=False)))
            )
    if len(fitting := list(filter(fits, fitting))) < len(samples):
        left_out = f"{len(samples) - len(fitting)} of the {len(samples)} bundled inputs"
        warnings.warn(f"demo leaves out {left_out}, for having other shapes or types", stacklevel=3)
    if fitting:
        return Samples("bundled", fitting)

    if any(op.type.startswith("Int8") for op in all_operators(signature.net)):
        predictor = Predictor(model)  # on noise, one different rounding has a large effect
    made_up, reason = list[list[Tensor]](), "its outputs are past --max-size"
    for shapes in dict.fromkeys(zip(*((p.smallest, p.largest) for p in inputs), strict=True)):
        point = {port.name: shape for port, shape in zip(inputs, shapes, strict=True)}
        try:
            made_up += filter(fits, [tensors(_made_up(signature, inputs, point), {})])
        except NetbrewError as error:
            reason = str(error)
    if not made_up:
        message = f"demo has nothing to check; give it a real input with --bundle.\n  {reason}"
        warnings.warn(f"the model refuses a made-up input, so {message}", stacklevel=3)
    return Samples("made-up", made_up)


def example_inputs(
    model: Model, signature: Signature, inputs: Sequence[Port], shapes: Mapping[str, Shape]
) -> dict[str, Tensor]:
    """Inputs of these shapes: the first bundled sample's where they fit, and otherwise made up."""
    feeds = _made_up(signature, inputs, shapes)
    for sample in bundled_samples(model)[:1]:
        bundled = _feeds_in(signature, inputs, sample.inputs) or {}
        feeds |= {name: x for name, x in bundled.items() if x.shape == shapes[name]}
    return feeds


def _feeds_in(
    signature: Signature, inputs: Sequence[Port], arrays: Sequence[Tensor]
) -> dict[str, Tensor] | None:
    """A sample's arrays by name, if the exported code takes them."""
    given, names = signature.bind(arrays), [port.name for port in inputs]
    feeds = {name: np.asarray(given.get(name, signature.weights.get(name))) for name in names}
    fit = (p.takes(feeds[p.name].shape) and feeds[p.name].dtype == p.dtype for p in inputs)
    return feeds if all(fit) and given.keys() <= feeds.keys() else None


def _made_up(
    signature: Signature, inputs: Sequence[Port], shapes: Mapping[str, Shape]
) -> dict[str, Tensor]:
    return made_up_inputs(signature, {p.name: phantom(shapes[p.name], p.dtype) for p in inputs})


def _as_recorded(output: Tensor, answer: Answer | None) -> Tensor:
    """The reference's output, overwritten with the values recorded when the input was bundled."""
    if answer is None or (answer.shape, answer.values.dtype) != (output.shape, output.dtype):
        return output
    output = np.array(output)
    output.flat[Answer.of(np.arange(output.size)).values] = answer.values
    return output
