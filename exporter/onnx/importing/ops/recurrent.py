"""Recurrent layers. One FC projects the whole input sequence, and a loop runs the steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from exporter.onnx.importing.arrays import (
    cast,
    concat,
    cut,
    expand,
    flip,
    reshape,
    size,
    split,
    take,
    transpose,
    unsqueeze,
    where,
)
from exporter.onnx.importing.graph import Value, call, constant, integers, shaped, unary
from exporter.onnx.importing.regions import ALWAYS, loop
from exporter.onnx.importing.table import imports
from exporter.onnx.tables import cached_signature, require

Function = Callable[[Value], Value]

_ACTIVATIONS = (
    *("Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh"),
    *("HardSigmoid", "Elu", "Softsign", "Softplus"),
)
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass
class Direction:
    """The weights and activations of one direction of a layer."""

    index: int
    width: int
    weight: Value
    bias: Value
    """`weight` and `bias` are the recurrent ones, which apply to the hidden state."""
    functions: list[Function]
    clip: float | None

    def product(self, hidden: Value, gates: range) -> Value:
        """The hidden state's contribution to a range of the gates."""
        rows = gates.start * self.width, gates.stop * self.width
        y = call("FC", hidden, cut(self.weight, 0, *rows), cut(self.bias, 0, *rows))
        return shaped(y, (hidden.dims[0], len(gates) * self.width))

    def activated(self, function: int, x: Value) -> Value:
        clipped = x if self.clip is None else unary("Clip", x, min=-self.clip, max=self.clip)
        return self.functions[function](clipped)


CellFunction = Callable[[Direction, Value, list[Value]], list[Value]]
"""Maps the input's contribution to the gates, and the states, to the next states."""


@imports
def RNN(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    **attributes: Any,
) -> list[Value]:
    def step(d: Direction, gates: Value, states: list[Value]) -> list[Value]:
        return [d.activated(0, gates + d.product(states[0], range(1)))]

    return _layer(step, ["Tanh"], x, w, r, b, lengths, [hidden], **attributes)


@imports
def GRU(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Value]:
    def step(d: Direction, gates: Value, states: list[Value]) -> list[Value]:
        [h], edge = states, 2 * d.width
        own = d.product(h, range(3 if linear_before_reset else 2))
        update, reset = split(d.activated(0, cut(gates, 1, 0, edge) + cut(own, 1, 0, edge)), 2, 1)
        if linear_before_reset:
            recalled = reset * cut(own, 1, edge, -1)
        else:
            recalled = d.product(reset * h, range(2, 3))
        news = d.activated(1, cut(gates, 1, edge, -1) + recalled)
        return [news + update * (h - news)]

    return _layer(step, ["Sigmoid", "Tanh"], x, w, r, b, lengths, [hidden], **attributes)


@imports
def LSTM(
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Value]:
    def step(d: Direction, gates: Value, states: list[Value]) -> list[Value]:
        (h, c), edge = states, 3 * d.width
        gates = gates + d.product(h, range(4))
        if peepholes:
            admit, emit, keep = split(cut(gates, 1, 0, edge), 3, 1)
            to_admit, to_emit, to_keep = split(take(peepholes, 0, d.index), 3, 0)
            admit, keep = d.activated(0, admit + to_admit * c), d.activated(0, keep + to_keep * c)
        else:
            admit, emit, keep = split(d.activated(0, cut(gates, 1, 0, edge)), 3, 1)
        news = admit * d.activated(1, cut(gates, 1, edge, -1))
        c = (1 - admit if input_forget else keep) * c + news
        emit = d.activated(0, emit + to_emit * c) if peepholes else emit
        return [emit * d.functions[2](c), c]

    usual = ["Sigmoid", "Tanh", "Tanh"]
    return _layer(step, usual, x, w, r, b, lengths, [hidden, cell], **attributes)


def _layer(
    step: CellFunction,
    usual: list[str],
    x: Value,
    w: Value,
    r: Value,
    b: Value | None,
    lengths: Value | None,
    initial: list[Value | None],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Value]:
    """ONNX's rules have checked the attributes' names."""
    require(direction in _DIRECTIONS, f"the direction {direction!r}")
    ways, count = _DIRECTIONS[direction], len(usual)
    names = [name.decode() for name in activations] or usual * len(ways)
    require(len(names) >= count * len(ways), "this number of activations")
    functions = _functions(names, alpha=[*activation_alpha], beta=[*activation_beta])
    x, w, r = (shaped(each, each.shape or (None,) * 3) for each in (x, w, r))
    width = hidden_size or r.fixed(slice(2, 3))[0]
    if layout:
        x, initial = (
            transpose(x, 1, 0, 2),
            [state and transpose(state, 1, 0, 2) for state in initial],
        )
    results = []
    for i, backwards in enumerate(ways):
        biases = split(take(b, 0, i), 2, 0) if b else [expand(x.like(0), size(w, 1))] * 2
        gates = call("FC", x, take(w, 0, i), biases[0], axis=2)
        gates = shaped(gates, (*x.dims[:2], w.dims[1]))
        zeros = partial(expand, x.like(0), concat([size(x, 1), integers([width])], 0))
        states = [take(state, 0, i) if state else zeros() for state in initial]
        states = [shaped(state, (x.dims[1], width)) for state in states]
        d = Direction(i, width, take(r, 0, i), biases[1], functions[i * count :], clip)
        results.append(_sweep(partial(step, d), gates, states, lengths, backwards))
    rows, *lasts = zip(*results, strict=True)
    y = concat([unsqueeze(each, 1) for each in rows], 1)
    finals = [concat([unsqueeze(each, layout) for each in last], layout) for last in lasts]
    return [transpose(y, 2, 0, 1, 3) if layout else y, *finals]


def _sweep(
    step: Callable[[Value, list[Value]], list[Value]],
    gates: Value,
    initial: list[Value],
    lengths: Value | None,
    backwards: bool,
) -> list[Value]:
    """The hidden state after each step, and then the last states."""
    steps = reshape(size(gates, 0), [])
    ends = lengths and shaped(reshape(cast(lengths, np.int64), [-1, 1]), (gates.dims[1], 1))

    def turn(number: Value, states: list[Value]) -> tuple[Value, list[Value], list[Value]]:
        now = steps - 1 - number if backwards else number
        new = step(take(gates, 0, now), states)
        row = where(now < ends, new[0], gates.like(0)) if ends else new[0]
        new = [where(now < ends, *pair) for pair in zip(new, states, strict=True)] if ends else new
        return constant(ALWAYS), [shaped(each, states[0].shape) for each in new], [row]

    last, [rows] = loop(steps, None, initial, turn)
    last = [where(ends > 0, state, gates.like(0)) for state in last] if ends else last
    return [flip(rows, 0) if backwards else rows, *last]


def _functions(names: list[str], **numbers: list[float]) -> list[Function]:
    """The activations. Each consumes the next alpha and the next beta, if it takes them."""
    known = {name.lower(): imports.entries[name] for name in _ACTIVATIONS}
    functions: list[Function] = []
    for name in names:
        require(name.lower() in known, f"the activation {name!r}")
        wanted = cached_signature(known[name.lower()]).parameters
        own = {key: rest.pop(0) for key, rest in numbers.items() if key in wanted and rest}
        functions.append(partial(known[name.lower()], **own))
    return functions
