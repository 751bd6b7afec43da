"""The table of translations from operators to nodes.

A translation takes an `Emitter` and the step's inputs, which its shape rule has checked. It returns
the first outputs, or says why the step has to stay on the reference.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from importlib import import_module
from itertools import takewhile
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from interpreter.executor import Step
from interpreter.symbolic.sizes import Size, hint, surely
from netdef.tensors import Shape, Tensor
from predictor.ir.graph import FLOAT32, Node, Value
from predictor.ir.kinds import Kind, ReadSizes
from predictor.ir.writer import Writer, permuted

Result: TypeAlias = Value | list[Value]
Function = TypeVar("Function", bound=Callable[..., Result])

MOST_AXES = 8
USUAL_COUNT = 7
"""The hint for a size that depends on the data, until a run has shown one."""
_FAMILIES = (
    *("layers", "elementwise", "images", "moving", "reductions", "onnx"),
    *("quantised", "int8", "caffe", "cells", "stylizer"),
    *("indexing", "detection", "embeddings", "sampling", "patches", "einsum"),
    "gradients",
)


class NoKernel(Exception):
    """Why an operator, as it is used here, runs on the reference."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise NoKernel(otherwise)


@dataclass(kw_only=True)
class Emitter(Writer):
    outputs: list[Value]
    """What the step's shape rule says of its outputs."""
    elements_of: Callable[[Value], Tensor | None]
    examples: Mapping[Value, Tensor]
    """The contents of short tensors in the current run."""
    blob: Callable[[str], Value | None]
    symbol: Callable[[Hashable, int, int], Size]
    """Makes a new symbolic size from its origin, its usual value and its upper limit."""

    @property
    def operator(self) -> str:
        return self.steps[0].op.type

    @property
    def arguments(self) -> dict[str, Any]:
        return self.steps[0].arguments

    def __getitem__(self, argument: str) -> Any:
        return self.arguments[argument]

    @property
    def shape(self) -> Shape:
        return self.outputs[0].shape

    def known(self, setting: Value) -> list[Any]:
        """The elements of an input: numbers, or symbolic sizes."""
        if (elements := self.elements_of(setting)) is None:
            raise NoKernel(f"its input {setting.name!r} is not a constant")
        return list(elements.ravel().tolist())

    def counted(
        self, count: Value, most: int, usual: int = USUAL_COUNT, *, output: int = 0, axis: int = 0
    ) -> int:
        """A symbol for the size of an output's axis, read from `count` and at most `most`."""
        [step] = self.steps
        name = step.outputs[output] if output < len(step.outputs) else output
        symbol = self.symbol((step, name, axis), usual, most)  # the same key that Observations uses
        self.nodes.append(Node(ReadSizes((symbol,)), [count], [], self.steps))
        return symbol

    def on_channels_last(
        self, kind: Kind, x: Value, *others: Value | None, dtype: DTypeLike | None = None
    ) -> Value:
        """Add a node that takes channels on the last axis, whatever the step's order."""
        if self.arguments.get("order") == "NHWC":
            return self.node(kind, x, *others, shape=self.shape, dtype=dtype)
        there, back = (0, *range(2, x.rank), 1), (0, x.rank - 1, *range(1, x.rank - 1))
        image, shape = self.transposed(x, there), permuted(self.shape, there)
        y = self.node(kind, image, *others, shape=shape, dtype=dtype)
        return self.transposed(y, back)

    def per_channel(self, values: Value, rank: int) -> Value:
        """One number, or one for each channel, shaped to broadcast against an image."""
        trailing = 0 if self.arguments.get("order") == "NHWC" else max(rank - 2, 0)
        return self.reshaped(values, (values.size, *[1] * trailing)[:rank])


class _Entry(NamedTuple):
    function: Callable[..., Result]
    types: Collection[np.dtype[Any]]
    takes_empty: bool
    quantised: bool


_TABLE: dict[str, _Entry] = {}


def translates(
    *names: str,
    types: Collection[np.dtype[Any]] = (FLOAT32,),
    takes_empty: bool = False,
    quantised: bool = False,
) -> Callable[[Function], Function]:
    """Register a translation.

    `types` and `quantised` apply to the first input, and `takes_empty` to all of them.
    """

    def register(function: Function) -> Function:
        _TABLE.update(dict.fromkeys(names, _Entry(function, types, takes_empty, quantised)))
        return function

    return register


def is_built_in(step: Step) -> bool:
    """Whether the operator is netbrew's own, and not a user's that has the same name."""
    return step.operator.function.__module__.startswith("interpreter.ops.")


def translated_operators() -> Collection[str]:
    for family in _FAMILIES:
        import_module(f"predictor.frontend.ops.{family}")
    return _TABLE.keys()


def has_translation(step: Step) -> bool:
    for family in _FAMILIES:  # common families first, importing no more than needed
        if step.op.type not in _TABLE:
            import_module(f"predictor.frontend.ops.{family}")
    return step.op.type in _TABLE and is_built_in(step)


def translate(emitter: Emitter, inputs: list[Value]) -> list[Value]:
    """The first outputs of the emitter's step. Raises NoKernel."""
    [step], outputs = emitter.steps, emitter.outputs
    need(has_translation(step) and outputs, "it has no kernel")
    function, types, takes_empty, quantised = _TABLE[step.op.type]
    for x in inputs[:1]:
        need(
            x.dtype in types and bool(x.quantisation) == quantised,
            f"it has no kernel for {x.dtype}",
        )
    need(all(x.rank <= MOST_AXES for x in inputs + outputs), f"it has over {MOST_AXES} axes")
    sizes = [] if takes_empty else [size for x in inputs for size in x.shape]
    if any(surely(size == 0) for size in sizes) and _is_empty(outputs[0]):
        function(emitter, *inputs)  # only for its checks of the inputs
        emitter.nodes.clear()
        empty = takewhile(_is_empty, outputs)
        return [emitter.expanded(emitter.number(0, y.dtype), y.shape) for y in empty]
    for size in sizes:
        # A kernel skips an empty output, so an empty input is fine if the output is empty too.
        if not hint(size) and (type(size) is int or hint(outputs[0].size)):
            need(size, "an input is empty")
    result = function(emitter, *inputs)
    return [result] if isinstance(result, Value) else list(result)


def _is_empty(y: Value) -> bool:
    return surely(y.size == 0) and not y.quantisation
