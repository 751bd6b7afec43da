"""Branches, loops and scans."""

from collections.abc import Sequence

import numpy as np

from exporter.onnx.importing.arrays import cast, flip, reshape, size, take, transpose, where
from exporter.onnx.importing.graph import Value, constant
from exporter.onnx.importing.regions import ALWAYS, branch, loop
from exporter.onnx.importing.table import Subgraph, imports, unchecked
from exporter.onnx.tables import require
from interpreter.axes import axis_index

Results = tuple[Value, list[Value], list[Value]]

_ENDLESS = 2**62  # PyTorch's trip count for a loop that has none


@imports
@unchecked
def If(condition: Value, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Value]:
    if condition.array is not None:
        return (then_branch if condition.item() else else_branch).translate()
    return branch(condition, then_branch.translate, else_branch.translate)


@imports
@unchecked
def Loop(
    trips: Value | None = None, condition: Value | None = None, *initial: Value, body: Subgraph
) -> list[Value]:
    """As in ONNX Runtime, the body's condition counts even if the loop is given none."""

    def turn(number: Value, carried: list[Value]) -> Results:
        again, *results = body.translate(number, constant(ALWAYS), *carried)
        if len(results) < len(carried):
            raise ValueError(f"its body should give the condition and {len(carried)} more values")
        return again, results[: len(carried)], results[len(carried) :]

    if trips and trips.array is not None and trips.item() >= _ENDLESS:
        trips = None
    last, stacks = loop(trips, condition, initial, turn)
    return last + stacks


@imports
@unchecked
def Scan(
    *inputs: Value | None,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),  # opset 8's name for scan_input_directions
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    opset: int,
) -> list[Value]:
    lengths, *given = inputs if opset < 9 else (None, *inputs)
    values = list(filter(None, given))
    count = len(values) - num_scan_inputs
    require(0 <= count < len(values) == len(given), "this number of inputs")
    if opset < 9:
        require(not (lengths and any(directions)), "scanning backwards with lengths")
        return _scan_each(body, values, count, directions, lengths)
    axes = [
        x.rank + a if a < 0 else a for x, a in zip(values[count:], scan_input_axes, strict=False)
    ]
    last, stacks = _scan(body, values[:count], values[count:], axes, scan_input_directions)
    for i, is_reversed in enumerate(scan_output_directions):
        stacks[i] = flip(stacks[i], 0) if is_reversed else stacks[i]
    for i, axis in enumerate(scan_output_axes):
        if axis:
            order = list(range(1, stacks[i].rank))
            order.insert(axis_index(axis, stacks[i].rank), 0)
            stacks[i] = transpose(stacks[i], *order)
    return last + stacks


def _scan(
    body: Subgraph,
    states: list[Value],
    sequences: list[Value],
    axes: Sequence[int],
    directions: Sequence[int],
    length: Value | None = None,
) -> tuple[list[Value], list[Value]]:
    """Add a scan as a loop. Past `length`, the states are frozen and the output rows are zero."""
    axes, directions = axes or [0] * len(sequences), directions or [0] * len(sequences)
    steps = reshape(size(sequences[0], axes[0]), [])

    def turn(number: Value, carried: list[Value]) -> Results:
        ways = zip(sequences, axes, directions, strict=True)
        rows = [take(x, axis, steps - 1 - number if back else number) for x, axis, back in ways]
        results = body.translate(*carried, *rows)
        if length:
            ended = [*carried, *(row.like(0) for row in results[len(carried) :])]
            results = [where(number < length, *pair) for pair in zip(results, ended, strict=True)]
        return constant(ALWAYS), results[: len(carried)], results[len(carried) :]

    return loop(steps, None, states, turn)


def _scan_each(
    body: Subgraph,
    inputs: list[Value],
    states: int,
    directions: Sequence[int],
    lengths: Value | None,
) -> list[Value]:
    """Opset 8's Scan, which scans each item of a leading batch axis separately."""

    def turn(number: Value, _: list[Value]) -> Results:
        own = [take(x, 0, number) for x in inputs]
        length = lengths and cast(take(lengths, 0, number), np.int64)
        last, stacks = _scan(body, own[:states], own[states:], (), directions, length)
        return constant(ALWAYS), [], last + stacks

    return loop(reshape(size(inputs[0], 0), []), None, [], turn)[1]
