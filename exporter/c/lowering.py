"""From a model to the one plan that is all of it, or to a list of what has no kernel."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from exporter.bundling import bundled_samples
from interpreter.executor import Program, Step, unknown_operators
from interpreter.registry import operators
from interpreter.shapes import phantom
from netdef.dataflow import all_operators, operators_for, reads, written_blobs
from netdef.errors import InputError, OperatorError, listing
from netdef.model import Model, explain_missing
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Shape, Tensor
from predictor.expectations import example_shape, explain
from predictor.frontend.tracer import UNTYPED
from predictor.frontend.tracing import trace
from predictor.frontend.translation import has_translation
from predictor.ir import kinds
from predictor.ir.graph import Node, Value
from predictor.passes.pipeline import optimise
from predictor.plan.builder import Options
from predictor.plan.lower import lower
from predictor.plan.steps import Host, Plan
from predictor.signature import Signature, main_outputs, signature_of

_NOT_PRINTED = (kinds.If, kinds.Loop, kinds.ReadSizes)


@dataclass(frozen=True)
class Lowered:
    signature: Signature
    inputs: list[tuple[str, Value]]
    outputs: list[tuple[str, Value]]
    plan: Plan
    """It is one call after another, with no size left open."""
    threads: int


def lower_model(model: Model, shapes: Mapping[str, Sequence[int]], options: Options) -> Lowered:
    signature = signature_of(model)
    if not signature.outputs:
        raise InputError("the model has no output")
    if unknown_operators(signature.net):
        _refuse(_without_kernels(signature))
    inputs = _inputs(model, signature, {name: tuple(shape) for name, shape in shapes.items()})
    steps, names = Program(signature.net).steps, _outputs(signature)
    needed = set(map(id, operators_for([step.op for step in steps], names)))
    steps = [step for step in steps if id(step.op) in needed]
    try:
        graph, taken, given = trace(steps, signature.weights, inputs, names, open_sizes=False)
    except OperatorError as error:
        raise explain(signature, inputs, error) from None

    results = dict(zip(given, graph.outputs, strict=True))
    graph = optimise(replace(graph, outputs=[results[name] for name in names if name in results]))
    plan = lower(graph, options)
    hosted = {step.node for step in plan.body.walk() if isinstance(step, Host)}
    lacking = [n for n in graph.all_nodes() if n in hosted or isinstance(n.kind, _NOT_PRINTED)]
    if lacking or not {*inputs, *names} <= {*taken, *given}:
        _refuse(_first_causes(lacking), "an input or an output is not a tensor of numbers")
    inputs_by_name = list(zip(taken, graph.inputs, strict=True))
    outputs = list(zip(names, graph.outputs, strict=True))
    return Lowered(signature, inputs_by_name, outputs, plan, options.threads)


def _first_causes(nodes: list[Node]) -> list[OperatorDef]:
    """Their operators, less those that have kernels and only follow one that does not."""
    own = [node for node in nodes if getattr(node.kind, "reason", "") != UNTYPED]
    return [node.steps[0].op for node in own or nodes if not isinstance(node.kind, kinds.Spill)]


def _inputs(model: Model, signature: Signature, shapes: dict[str, Shape]) -> dict[str, Tensor]:
    """A phantom for each required input, and for any weight whose shape is given."""
    takes = signature.inputs or signature.positional[:1]
    feedable = [*signature.positional, *signature.weights]
    if unknown := [name for name in shapes if name not in feedable]:
        raise InputError(f"the model has no input {listing(unknown)}; it takes {listing(takes)}")
    samples = bundled_samples(model)
    bundled = signature.bind(samples[0].inputs) if samples else {}
    known = {name: np.shape(x) for name, x in bundled.items()}
    known |= signature.stored_shapes | shapes
    names = [name for name in dict.fromkeys(feedable) if name in known or name in takes]
    if not names:
        raise InputError("the model has no input")

    guessed = {name: example_shape(signature, name) for name in names if name not in known}
    if missing := [name for name, shape in guessed.items() if shape is None]:
        _refuse_without_shapes(model, signature, missing)
    for name, shape in guessed.items():
        known[name] = shape or ()
        message = f"{name!r} is taken to be {list(known[name])}; for another shape, give --shape"
        warnings.warn(message, stacklevel=4)

    phantoms = {}
    for name in names:
        if min(known[name], default=1) < 1:
            raise InputError(
                f"C needs sizes above 0, and {name!r} is {list(known[name])}: give --shape"
            )
        dtype = signature.dtype(name) or (bundled[name].dtype if name in bundled else np.float32)
        phantoms[name] = phantom(known[name], dtype)
    return phantoms


def _outputs(signature: Signature) -> list[str]:
    names = main_outputs(signature.net)
    if spare := [name for name in signature.outputs if name not in names]:
        warnings.warn(f"the outputs leave out the by-products {listing(spare)}", stacklevel=4)
    return names


def _without_kernels(signature: Signature) -> list[OperatorDef]:
    """As far as their types tell, for when there is no plan to ask."""
    unknown = [op for op in all_operators(signature.net) if op.type not in operators()]
    needed = operators_for(signature.net.op, signature.outputs)
    known = [op for op in needed if not unknown_operators(NetDef(op=[op]))]
    constants, lacking = set(signature.weights).difference(written_blobs(unknown)), []
    for op in known:
        if constants.issuperset(reads(op)) or op.type in ("Shape", "Size"):
            constants.update(op.output)
            continue
        constants.difference_update(op.output)
        if not has_translation(Step(op)):
            lacking.append(op)
    return unknown + lacking


def _refuse_without_shapes(model: Model, signature: Signature, names: list[str]) -> NoReturn:
    if hint := explain_missing(model):
        raise InputError(f"no value was given for {listing(names)}{hint}")
    message = (
        f"C needs the shape of {listing(names)}: give it like --shape {names[0]}=SIZE,SIZE,..."
    )
    if lacking := {op.type for op in _without_kernels(signature)}:
        message += f". Even so, there may be no kernel for {listing(sorted(lacking), len(lacking))}"
    raise InputError(message)


def _refuse(ops: Iterable[OperatorDef], reason: str = "") -> NoReturn:
    ops = list(ops)
    first = {op.type: op for op in reversed(ops)}
    lines = [
        f"  {kind}: {count}, the first of which writes {listing(first[kind].output, 1)}"
        for kind, count in sorted(Counter(op.type for op in ops).items())
    ]
    if not lines:
        raise OperatorError(f"the model cannot be written as C: {reason}")
    head = "the model cannot be written as C, which has no kernel for these operators as used here:"
    raise OperatorError("\n".join([head, *lines]))
