"""Operators that run other nets."""

from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from interpreter.executor import UNWRITTEN, Context, Environment, Program
from interpreter.registry import ANY_TYPE, operator, operators
from interpreter.schema import Ints, IntTensor, Strings
from netdef.dataflow import free_blobs, operators_for, written_blobs
from netdef.errors import listing
from netdef.limits import check_limit, check_size
from netdef.proto import OperatorDef
from netdef.tensors import Blob, Tensor, describe

_SUSPECT_TURN = 16  # the iteration at which a While is checked for being an infinite loop
_turns: ContextVar[Iterator[int]] = ContextVar("turns")


@contextmanager
def counted_turns() -> Iterator[Iterator[int]]:
    """An iterator that counts iterations up to the limit. Nested loops share one count."""
    turns = _turns.get(count(1))
    token = _turns.set(turns)
    try:
        yield map(_allowed, turns)
    finally:
        _turns.reset(token)


def _allowed(turn: int) -> int:
    check_limit("iterations", turn, "the turns of a loop")
    return turn


def _scoped(context: Context, blobs: MutableMapping[str, Blob]) -> Environment:
    """An environment for a sub-net, which sees the outer blobs but writes only to `blobs`."""
    return replace(context.environment, blobs=ChainMap(blobs, context.environment.blobs))


@operator(effect="state", caffe2_types=ANY_TYPE)
def If(
    condition: Tensor,
    *used: Blob,
    context: Context,
    then_net: Program,
    else_net: Program | None = None,
) -> list[Blob]:
    """Run one of two nets on the enclosing net's blobs."""
    environment = _shared(context, [condition, *used])
    if branch := then_net if holds(condition) else else_net:
        branch.run(environment)
    return [environment.blobs.get(name, UNWRITTEN) for name in context.step.outputs]


@operator(effect="state")
def While(
    condition: Tensor,
    *used: Blob,
    context: Context,
    loop_net: Program,
    cond_net: Program | None = None,
) -> list[Blob]:
    """Run a net on the enclosing net's blobs for as long as the first input is true."""
    environment, name = _shared(context, [condition, *used]), context.step.inputs[0]
    ops = [*loop_net.net.op, *(cond_net.net.op if cond_net else ())]
    with counted_turns() as turns:
        for turn, _ in enumerate(turns):
            if cond_net:
                cond_net.run(environment)
            if not holds(environment.blobs[name]):
                break
            if turn == _SUSPECT_TURN and is_unchanging(name, ops):
                raise ValueError(f"it would never end: nothing changes its condition {name!r}")
            loop_net.run(environment)
    return [environment.blobs.get(name, UNWRITTEN) for name in context.step.outputs]


def is_unchanging(name: str, ops: Sequence[OperatorDef]) -> bool:
    """Whether every iteration of a loop leaves the same value in a blob."""
    causes = operators_for(ops, [name])
    if any(operators()[op.type].effect for op in causes):
        return False
    return written_blobs(ops).keys().isdisjoint(free_blobs(causes))


@operator(effect="state", caffe2_types=ANY_TYPE)
def ONNXWhile(
    max_trip_count: IntTensor,
    condition: Tensor,
    *initial: Blob,
    context: Context,
    body: Program,
    has_trip_count: bool = False,
    has_cond: bool = False,
    num_loop_carried_deps: int = -1,
) -> list[Blob]:
    """ONNX's Loop: the final loop-carried values, then the scan outputs."""
    carried = list(initial if num_loop_carried_deps < 0 else initial[:num_loop_carried_deps])
    takes, gives = body.net.external_input[: 2 + len(carried)], body.net.external_output
    if len(takes) < 2 + len(carried) or len(gives) < 1 + len(carried):
        raise ValueError(f"its body should declare the condition and {len(carried)} carried values")
    if not (has_trip_count or has_cond):
        raise ValueError("it would never end, since it has neither has_trip_count nor has_cond")
    given = zip(context.step.inputs, [max_trip_count, condition, *initial], strict=True)
    environment = _scoped(context, dict(given))
    scans: list[list[Tensor]] = [[] for _ in gives[1 + len(carried) :]]
    with counted_turns() as turns:
        for turn, _ in enumerate(turns):
            if has_trip_count and turn >= max_trip_count.item():
                break
            if has_cond and not holds(condition):
                break
            values = [np.array(turn, np.int64), condition.reshape(1), *carried]
            environment.blobs.update(zip(takes, values, strict=True))
            body.run(environment)
            condition = environment.blobs.get(gives[0], condition)
            results = _results(environment, gives[1:])
            carried, scanned = results[: len(carried)], results[len(carried) :]
            for scan, value in zip(scans, scanned, strict=True):
                check_size((turn + 1, *value.shape), value.dtype)
                scan.append(value)
    return [*carried, *map(_joined, scans)]


def _joined(scan: Sequence[Tensor]) -> Tensor:
    """Stack the values of all iterations. As in Caffe2, single rows get no extra axis."""
    if not scan:
        return np.empty(0, np.int32)
    return np.concatenate(scan) if scan[0].shape[:1] == (1,) else np.stack(scan)


@dataclass(frozen=True)
class Scope:
    """What a Do leaves behind: the blobs that were private to its net."""

    blobs: dict[str, Blob] | None = None


@operator
def CreateScope() -> Scope:
    """Make the scope that a Do needs."""
    return Scope()


@operator
def HasScope(scope: Blob) -> Tensor:
    """Whether a Do has run in the scope."""
    return np.array([_as_scope(scope).blobs is not None])


@operator(effect="state")
def Do(
    *inputs_then_scope: Blob,
    context: Context,
    net: Program,
    inner_blobs: Strings = (),
    outer_blobs_idx: Ints = (),
    reuse_workspace: bool = False,
) -> list[Blob]:
    """Run a net in a private scope, in which some blobs are bound to the inputs and the outputs."""
    scope = _as_scope(inputs_then_scope[-1] if inputs_then_scope else None)
    inputs, outputs = context.step.inputs[:-1], context.step.outputs[:-1]
    outer = dict(enumerate([*inputs, *outputs]))
    if len(inner_blobs) != len(outer_blobs_idx) or not set(outer_blobs_idx) <= set(outer):
        raise ValueError("outer_blobs_idx should pick an input or output for each of inner_blobs")
    inner = {outer[index]: name for name, index in zip(inner_blobs, outer_blobs_idx, strict=True)}
    if unbound := [name for name in outer.values() if name not in inner]:
        raise ValueError(f"no inner blob stands for {listing(unbound)}")

    around = _scoped(context, dict(zip(inputs, inputs_then_scope, strict=False))).blobs
    blobs = dict(scope.blobs or {}) if reuse_workspace else {}
    blobs.update((inner[name], around[name]) for name in inner if name in around)
    net.run(replace(context.environment, blobs=blobs))
    return [*(blobs.get(inner[name], UNWRITTEN) for name in outputs), Scope(blobs)]


def _as_scope(blob: Blob) -> Scope:
    if not isinstance(blob, Scope):
        raise ValueError(f"its last input should come from CreateScope, but is {describe(blob)}")
    return blob


def holds(condition: Blob) -> bool:
    if getattr(condition, "size", 0) != 1 or condition.dtype.kind not in "biu":
        raise ValueError(f"its condition should be one bool, but is {describe(condition)}")
    return bool(condition.item())


def _shared(context: Context, inputs: Sequence[Blob]) -> Environment:
    """The operator's environment, with its inputs stored there in case the caller has not."""
    context.environment.blobs.update(zip(context.step.inputs, inputs, strict=True))
    return context.environment


def _results(environment: Environment, names: Sequence[str]) -> list[Blob]:
    if missing := [name for name in names if name not in environment.blobs]:
        raise ValueError(f"its body does not write {listing(missing)}")
    return [environment.blobs[name] for name in names]
