"""Why a model cannot be written as C: which of its layers, and what about each."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NoReturn, TypeAlias

from interpreter.executor import Step, unknown_operators
from interpreter.registry import operators
from netdef.dataflow import all_operators, operators_for, reads, written_blobs
from netdef.errors import InputError, listing
from netdef.model import Model, explain_missing
from netdef.proto import NetDef, OperatorDef
from predictor.frontend.tracer import HAVE_REGIONS, UNTYPED
from predictor.frontend.translation import has_translation
from predictor.ir import kinds
from predictor.ir.graph import Node
from predictor.signature import Signature

Cause: TypeAlias = tuple[OperatorDef, str]
"""An operator, and why it stops the export."""

_MOST_LINES = 12


def causes_among(nodes: list[Node]) -> list[Cause]:
    """Why these nodes would need Python, omitting those that only follow from another such node."""
    found = [(n.kind.step.op, n.kind.reason) for n in nodes if isinstance(n.kind, kinds.Reference)]
    spilled = [
        (node.steps[0].op, f"the type or the rank of {node.kind.blob!r} changes with the data")
        for node in nodes
        if isinstance(node.kind, kinds.Spill)
    ]
    return [cause for cause in found if cause[1] != UNTYPED] or spilled or found


def causes_by_type(signature: Signature) -> list[Cause]:
    """The causes that the operators' types alone reveal, for when no plan can be made."""
    unknown = [op for op in all_operators(signature.net) if op.type not in operators()]
    needed = operators_for(signature.net.op, signature.outputs)
    known = [op for op in needed if not unknown_operators(NetDef(op=[op]))]
    constants = set(signature.weights).difference(written_blobs(unknown))
    causes = [(op, "netbrew has no such operator") for op in unknown]
    for op in known:
        if constants.issuperset(reads(op)) or op.type in ("Shape", "Size"):
            constants.update(op.output)
            continue
        constants.difference_update(op.output)
        if op.type not in HAVE_REGIONS and not has_translation(Step(op)):
            causes.append((op, "it has no kernel"))
    return causes


def layer_of(op: OperatorDef) -> str:
    """An operator's name in the user's own file. An imported one is named after its source."""
    if op.debug_info.startswith(("ONNX ", "Caffe ")):
        return f"{op.debug_info:.200}"
    return f"{op.type} {op.name!r}" if op.name else f"{op.type} writing {listing(op.output, 1)}"


def message(causes: Iterable[Cause]) -> str:
    alike: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for op, reason in causes:
        alike[op.type, reason][layer_of(op)] = None
    lines = []
    for (_, reason), (first, *others) in alike.items():
        lines.append(f"  {first}{f', and {len(others)} like it' if others else ''}: {reason}")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"  and {len(lines) - _MOST_LINES} other kinds"]
    advice = "--outputs cuts the model before a layer."
    return "\n".join(["the model cannot be written as C:", *lines, advice])


def refuse_without_shapes(model: Model, signature: Signature, names: list[str]) -> NoReturn:
    if hint := explain_missing(model):
        raise InputError(f"no value was given for {listing(names)}{hint}")
    message = (
        f"C needs the shape of {listing(names)}: give it like --shape {names[0]}=SIZE,SIZE,..."
    )
    if lacking := {op.type for op, _ in causes_by_type(signature)}:
        message += f". Even so, there may be no kernel for {listing(sorted(lacking), len(lacking))}"
    raise InputError(message)
