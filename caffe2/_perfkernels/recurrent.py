"""Compiles a recurrent net, and its backward pass, each to one engine plan with a loop."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from caffe2._perfkernels.routines import threads
from caffe2._perfkernels.through_time import BackwardLoop, by_step, first_gradient, total_of
from interpreter.axes import sum_to
from interpreter.executor import Environment, Program, Step
from interpreter.ops.control import Scope
from interpreter.ops.recurrent import Recurrence
from netdef.dataflow import free_blobs
from netdef.errors import NetbrewError
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Tensor
from predictor.frontend.translation import NoKernel, has_translation, need
from predictor.plan.builder import Options
from predictor.runtime.native import NativeCompiler
from predictor.runtime.optimised import Optimised

FEWEST_STEPS = 6
"""A shorter sequence would need too many runs to amortise the compilation."""
NETS_KEPT = 64


def RecurrentNetwork(
    step: Step, inputs: Sequence[Blob], environment: Environment
) -> list[Blob] | None:
    recurrence: Recurrence = step.arguments["recurrence"]
    if not _is_long(inputs[0]) or not (compiled := _compiled_for(step)):
        return None
    feeds = ChainMap(dict(zip(step.inputs, inputs, strict=True)), environment.blobs)
    wanted = tuple(n for n in step.outputs if n in recurrence.results or n in recurrence.states)
    found = compiled.run(feeds, wanted)
    return None if found is None else [found.get(name, Scope()) for name in step.outputs]


def StepNetGradient(
    step: Step, inputs: Sequence[Blob], environment: Environment
) -> list[Blob] | None:
    recurrence: Recurrence = step.arguments["recurrence"]
    names, count = step.arguments["input_names"], len(recurrence.results)
    has_outputs = len(inputs) == len(names) + 2 * count
    if not has_outputs or not _is_long(inputs[0]) or not (compiled := _compiled_for(step)):
        return None
    dys, ys, steps = inputs[-2 * count : -count], inputs[-count:], len(inputs[0])
    feeds = ChainMap(dict(zip(names, inputs, strict=False)), environment.blobs)
    sequences = {link.outer for link in recurrence.reads}.difference(recurrence.states)
    if any(getattr(feeds.get(name), "shape", ())[:1] != (steps,) for name in sequences):
        return None

    blanks = recurrence.blank_histories(inputs[: len(names)])
    if any(len(blank) != steps + 1 for blank in blanks.values()):
        return None
    histories, totals = ({n: np.zeros(x.shape, x.dtype) for n, x in blanks.items()} for _ in "yd")
    for name, position in recurrence.states.items():
        histories[name][:1] = inputs[position]
    for (name, row), y, dy in zip(recurrence.results.values(), ys, dys, strict=True):
        histories[name][row:] = y
        totals[name][row:] += dy
    rows = {name: feeds[name] for name in sequences} | {n: x[:-1] for n, x in histories.items()}
    rows |= {total_of(name): total[1:] for name, total in totals.items()}
    feeds.update((by_step(name), x[::-1, None]) for name, x in rows.items())
    feeds[by_step(recurrence.timestep)] = np.arange(steps, dtype=np.int32)[::-1, None]
    if (found := compiled.run(feeds, compiled.outputs)) is None:
        return None

    terms = {name: [found[total_of(name)]] for name in names if total_of(name) in found}
    for name in sequences.intersection(names):
        if by_step(total_of(name)) in found:
            terms.setdefault(name, []).append(found[by_step(total_of(name))][::-1])
    for name, position in recurrence.states.items():
        head = totals[name][:1] + found[first_gradient(name)]
        terms.setdefault(names[position], []).append(sum_to(head, inputs[position].shape))
    return [_total(terms.get(names[i], []), inputs[i]) for i in step.arguments["wanted"]]


def _total(terms: Sequence[Tensor], like: Tensor) -> Tensor:
    first, *others = [term.reshape(like.shape) for term in terms] or [np.zeros_like(like)]
    return np.ascontiguousarray(sum(others, first)).reshape(like.shape)


def _is_long(sequence: Blob) -> bool:
    is_float = isinstance(sequence, np.ndarray) and sequence.dtype == np.float32
    return is_float and sequence.ndim > 1 and sequence.size > 0 and len(sequence) >= FEWEST_STEPS


def _free(recurrence: Recurrence) -> frozenset[str]:
    """The blobs that the step net reads from the workspace, declared as inputs or not."""
    inner = {link.inner for link in recurrence.reads} | {recurrence.timestep, *recurrence.states}
    return recurrence.outside - inner


class _Compiled:
    def __init__(self, net: NetDef, body: Program, inputs: Iterable[str]) -> None:
        """Raises NoKernel if too much of the loop's body would fall back to Python."""
        need(not any(step.operator.effect for step in body.steps), "its step has an effect")
        need(all(step.operator.shape for step in body.steps), "its shapes are not known")
        need(4 * sum(map(has_translation, body.steps)) >= 3 * len(body.steps), "it lacks kernels")
        self.outputs = tuple(net.external_output)
        self._inputs = fed = sorted(inputs)
        # The weights are fed to each run. Naming them here fixes their sizes.
        layers = [step for step in body.steps if step.operator.layer == "dense"]
        weights = {name: np.empty(0) for step in layers for name in step.inputs[1:2] if name in fed}
        self._engine = Optimised(Program(net), weights, None, _compiler())

    def run(self, feeds: Mapping[str, Blob], wanted: tuple[str, ...]) -> dict[str, Blob] | None:
        """The outputs, or None on an error, which the reference operator then reports."""
        try:
            feeds = {name: feeds[name] for name in self._inputs}
            return dict(zip(wanted, self._engine.run(feeds, wanted), strict=True))
        except (KeyError, NetbrewError):
            return None


@lru_cache(1)
def _compiler() -> NativeCompiler:
    return NativeCompiler(Options(threads(), winograd=False))


def _compiled_for(step: Step) -> _Compiled | None:
    if "compiled" not in step.memory:
        step.memory["compiled"] = _compiled(step.op.SerializeToString())
    compiled: _Compiled | None = step.memory["compiled"]
    return compiled


@lru_cache(NETS_KEPT)
def _compiled(serialised: bytes) -> _Compiled | None:
    """Cached by the operator's bytes, since a net that is run once gets new steps each time."""
    step = Step(OperatorDef.FromString(serialised))
    recurrence: Recurrence = step.arguments["recurrence"]
    try:
        need(recurrence.is_usual, "its links are unusual")
        if "wanted" not in step.arguments:
            return _Compiled(
                NetDef(op=[step.op]), recurrence.program, {*step.inputs, *_free(recurrence)}
            )
        names = step.arguments["input_names"]
        loop = BackwardLoop(recurrence, {names[i] for i in step.arguments["wanted"]})
        return _Compiled(loop.net, Program(loop.body), free_blobs(loop.net.op))
    except NoKernel:
        return None
