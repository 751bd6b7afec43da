"""Branches and loops, as Caffe2's If and ONNXWhile."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from exporter.onnx.importing.arrays import concat, cut, reshape, unsqueeze
from exporter.onnx.importing.graph import Body, Value, call, calls, constant, integers, shaped
from exporter.onnx.types import Dims
from netdef.tensors import code_of

Turn: TypeAlias = Callable[[Value, list[Value]], tuple[Value, list[Value], list[Value]]]
"""A loop body: (iteration number, carried values) to (condition, carried values, scan rows)."""

ALWAYS = np.array(True)


def either(a: Value, b: Value) -> Value:
    """A new value with the type and the sizes that a and b have in common."""
    if (a.dtype, a.is_sequence) != (b.dtype, b.is_sequence):
        raise ValueError(f"one value has two types, {a.dtype} and {b.dtype}")
    a, b = (b if a.is_vacant else a), (a if b.is_vacant else b)
    shape: Dims | None = None
    if a.shape is not None and b.shape is not None and a.rank == b.rank:
        shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
    was_half = a.was_half or b.was_half
    return Value(
        a.dtype, shape, was_half=was_half, is_sequence=a.is_sequence, is_vacant=a.is_vacant
    )


def branch(condition: Value, *sides: Callable[[], list[Value]]) -> list[Value]:
    bodies = {}
    for name, side in zip(("then_net", "else_net"), sides, strict=True):
        bodies[name] = body = Body()
        body.outputs = side()
    first, second = (body.outputs for body in bodies.values())
    if len(first) != len(second):
        raise ValueError(f"its branches have {len(first)} and {len(second)} outputs")
    return _nested("If", [condition], list(map(either, first, second)), bodies)


def loop(
    trips: Value | None, condition: Value | None, initial: Sequence[Value], turn: Turn
) -> tuple[list[Value], list[Value]]:
    """Add a loop. Returns the final carried values, and the scan outputs stacked on a new axis.

    The body is translated repeatedly, until the carried values' shapes reach a fixed point.
    """
    carried = list(map(either, initial, initial))
    while True:
        body, number = Body(), Value(np.dtype(np.int64), ())
        body.inputs = [number, Value(ALWAYS.dtype, (1,)), *map(either, carried, carried)]
        again, results, rows = turn(number, body.inputs[2:])
        wider = list(map(either, carried, results))
        if all(
            (a.shape, a.is_vacant) == (b.shape, b.is_vacant)
            for a, b in zip(carried, wider, strict=True)
        ):
            break
        carried = wider
    # Caffe2 concatenates rows whose first axis has size 1, and stacks others, so add that axis.
    body.outputs = [again, *results, *(unsqueeze(row, 0) for row in rows)]
    condition = condition or constant(ALWAYS)
    has_cond = not (_is_true(condition) and _is_true(again))
    count = trips.item() if trips and trips.array is not None else None
    steps = None if has_cond or count is None else max(count, 0)
    stacks = [
        Value(x.dtype, None if x.shape is None else (steps, *x.shape), was_half=x.was_half)
        for x in rows
    ]
    operands = [trips or integers(0), condition, *initial]
    flags = {
        "has_trip_count": bool(trips),
        "has_cond": has_cond,
        "disable_scopes": True,  # or in Caffe2 the body would not see the blobs around it
        "num_loop_carried_deps": len(initial),
    }
    _nested("ONNXWhile", operands, [*wider, *stacks], {"body": body}, **flags)
    has_turn = _is_true(condition) and (not trips or (count or 0) > 0)
    return wider, stacks if has_turn else list(map(_even_if_empty, stacks))


def _is_true(condition: Value) -> bool:
    return condition.array is not None and bool(condition.item())


def _nested(
    kind: str, inputs: list[Value], outputs: list[Value], bodies: dict[str, Body], **arguments: int
) -> list[Value]:
    """Add an operator with sub-nets. Caffe2 needs all that they read among its inputs."""
    captured = dict.fromkeys(value for body in bodies.values() for value in body.captured())
    [handle] = calls([np.bool_], kind, *inputs, *captured, **arguments)
    assert handle.source
    handle.source.bodies, handle.source.outputs = bodies, outputs
    for output in outputs:
        output.source = handle.source
    return outputs


def _even_if_empty(stack: Value) -> Value:
    """Restore a scan output's type and rank: after no iterations, Caffe2 gives empty int32."""
    y = call("Cast", stack, to=code_of(stack.dtype))
    if stack.shape is not None and stack.rank > 1:
        rest = integers([size if isinstance(size, int) else 0 for size in stack.shape[1:]])
        sizes = shaped(concat([call("Shape", y, gives=np.int64), rest], 0), (None,))
        y = reshape(y, cut(sizes, 0, 0, stack.rank))
    y.was_half = stack.was_half
    return shaped(y, stack.shape)
