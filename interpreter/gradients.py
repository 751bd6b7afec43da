"""Gradient rules: which operators turn the gradients of an operator's outputs into its inputs'.

Most rules are one operator, whose parameters say by their names what it reads:

    @gradient(Relu)
    def ReluGradient(y: Tensor, dy: Tensor) -> Tensor:
        return dy * (y > 0)

A name is that of one of the forward function's inputs, `y` for its output, or `dy` for the
output's gradient. `ys` and `dys` stand for all of its outputs. The arguments are the forward ones.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from interpreter.registry import Function, import_operators, names_of, operator, operators
from netdef.arguments import arguments_of, set_argument
from netdef.errors import OperatorError
from netdef.proto import OperatorDef
from netdef.tensors import Tensor


class GradientSlice(NamedTuple):
    """A sparse gradient: the blob `values` holds it for the rows `indices`; the rest is zero."""

    indices: Any
    values: Any


Gradient: TypeAlias = str | GradientSlice
Backward: TypeAlias = tuple[list[OperatorDef], Mapping[int, Gradient]]
"""The backward operators, and the gradients that they write, keyed by forward input position."""
Rule: TypeAlias = Callable[[OperatorDef, Sequence[str], Sequence[str]], Backward]
"""Takes an operator, the names of its output gradients, and names for its input gradients."""
Forward: TypeAlias = str | Callable[..., Any]
"""An operator's name, or its function, which stands for all of its names."""

_RULES: dict[str, Rule] = {}


def rules() -> Mapping[str, Rule]:
    """The rule of each operator that has one."""
    import_operators()
    return _RULES


@dataclass(frozen=True)
class Wiring:
    """A gradient rule that adds one operator. Optional blobs that are absent are left out."""

    kind: str
    reads: str = "dy"
    gives: str = ""
    """The inputs whose gradients it returns, in order; by default the first."""
    outputs: str = "y"
    """The names by which `reads` refers to the forward outputs."""
    arguments: Callable[[OperatorDef], Mapping[str, Any]] | None = None
    """Any arguments that differ from the forward ones."""
    rows: str = ""
    """If the gradient is sparse, the input that holds the indices of its rows."""
    last_unless: str = ""
    """The name of a forward flag that, if set, drops the gradient of the last of `gives`."""

    def __call__(self, op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
        positions = _input_positions(op)
        blobs = {name: [op.input[i] for i in found] for name, found in positions.items()}
        blobs |= {"ys": list(op.output), "dys": list(dys)}
        for i, name in enumerate(self.outputs.split()):
            blobs |= {name: list(op.output[i : i + 1]), f"d{name}": list(dys[i : i + 1])}
        for names, known in (self.reads, list(blobs)), (self.gives, list(positions)):
            if unknown := [name for name in names.split() if name not in known]:
                raise OperatorError(f"{self.kind} names {unknown[0]!r}, which is none of {known}")
        given = [i for name in self.gives.split() for i in positions[name]] if self.gives else [0]
        if self.last_unless and arguments_of(op).get(self.last_unless):
            given.pop()
        written = [f"{dxs[i]}_values" if self.rows else dxs[i] for i in given]
        backward = OperatorDef(
            type=self.kind,
            input=[blob for name in self.reads.split() for blob in blobs[name]],
            output=written,
            arg=op.arg,
        )
        for name, value in (self.arguments(op) if self.arguments else {}).items():
            set_argument(backward, name, value)
        if self.rows:
            return [backward], {given[0]: GradientSlice(*blobs[self.rows], *written)}
        return [backward], dict(zip(given, written, strict=True))


def set_rule(rule: Rule, *forward: Forward) -> None:
    """Give operators a rule, such as a `Wiring` to an operator that exists already."""
    _RULES.update(dict.fromkeys(_names(forward), rule))


def gradient(
    *forward: Forward, reads: str = "", shape: Any = None, **wiring: Any
) -> Callable[[Function], Function]:
    """Register a function as the operator `NameGradient`, and as the rule of the operator `Name`.

    The other keywords are those of `Wiring`; `reads` defaults to the function's parameters.
    """

    def register(function: Function) -> Function:
        given = inspect.signature(function).parameters.values()
        parameters = " ".join(each.name for each in given if each.kind is not each.KEYWORD_ONLY)
        function.__doc__ = function.__doc__ or f"The gradient of {' or '.join(_names(forward))}."
        for name in _names(forward):
            rule = Wiring(**{"kind": f"{name}Gradient", "reads": reads or parameters, **wiring})
            operator(rule.kind, shape=shape)(function)
            set_rule(rule, name)
        return function

    return register


def no_gradient(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    """The rule of an operator at which gradients stop."""
    return [], {}


def same_gradient(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
    """The rule of an operator that hands its output's gradient to each input."""
    copies = [OperatorDef(type="Copy", input=dys[:1], output=[dx]) for dx in dxs]
    return copies, dict(enumerate(dxs))


def switched(argument: str, on: Rule, off: Rule) -> Rule:
    """A rule that is `on` or `off`, depending on a flag among the forward arguments."""
    return lambda op, dys, dxs: (on if arguments_of(op).get(argument) else off)(op, dys, dxs)


def combined(*parts: Rule) -> Rule:
    """Merge rules that each give the gradients of different inputs."""

    def rule(op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
        ops, found = zip(*(part(op, dys, dxs) for part in parts), strict=True)
        return list(chain(*ops)), dict(chain(*(some.items() for some in found)))

    return rule


def through_copies(copy: Callable[[Tensor], Tensor], shape: Sequence[int], dy: Tensor) -> Tensor:
    """The gradient of a function that only rearranges elements, or pads with zeros.

    Running it on a tensor of indices shows where each element of its output came from.
    """
    size = math.prod(shape)
    sources = copy(np.arange(1, size + 1).reshape(shape))
    sums = np.bincount(sources.ravel(), dy.reshape(sources.size), minlength=size + 1)
    return sums[1:].astype(dy.dtype).reshape(shape)


def _names(forward: Sequence[Forward]) -> list[str]:
    return [name for one in forward for name in ([one] if isinstance(one, str) else names_of(one))]


def _input_positions(op: OperatorDef) -> dict[str, range]:
    schema, present = operators()[op.type].schema, range(len(op.input))
    positions = {blob.name: present[i : i + 1] for i, blob in enumerate(schema.inputs)}
    if schema.variadic:
        positions[schema.variadic.name] = present[len(schema.inputs) :]
    return positions
