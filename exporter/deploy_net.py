"""The part of a training net that makes predictions."""

from collections.abc import Collection, Container, Iterable, Sequence
from copy import deepcopy

from interpreter.registry import traits_of
from netdef.arguments import set_argument
from netdef.dataflow import free_blobs, operators_for
from netdef.proto import OperatorDef


def forward_operators(
    ops: Iterable[OperatorDef], inputs: Iterable[str], outputs: Iterable[str]
) -> list[OperatorDef]:
    """The operators that lead from `inputs` to `outputs`.

    Whatever made an input, such as a database reader, is left out.
    """
    given = set(inputs)
    rest = [op for op in ops if given.intersection(op.output).issubset(op.input)]
    return operators_for(rest, outputs)


def in_test_mode(op: OperatorDef) -> OperatorDef:
    """The operator for inference: no dropout, and batch norm with its running statistics."""
    has_test_mode = any(each.name == "is_test" for each in traits_of(op.type).schema.keywords)
    if not has_test_mode or op.is_gradient_op or any(a.name == "is_test" and a.i for a in op.arg):
        return op
    switched = deepcopy(op)
    set_argument(switched, "is_test", 1)
    del switched.output[1:]
    return switched


def predicting_operators(
    ops: Iterable[OperatorDef], inputs: Collection[str], outputs: Collection[str]
) -> list[OperatorDef]:
    """`forward_operators` in test mode, and with no loss that was not asked for."""
    kept = forward_operators(map(in_test_mode, ops), inputs, outputs)
    used = {*outputs, *(name for op in kept for name in op.input)}
    return forward_operators((_without_loss(op, used) for op in kept), inputs, outputs)


def _without_loss(op: OperatorDef, used: set[str]) -> OperatorDef:
    """Replace SoftmaxWithLoss with Softmax, which needs no labels, if the loss is unused."""
    if op.type != "SoftmaxWithLoss" or used.intersection(op.output[1:]):
        return op
    axis = [argument for argument in op.arg if argument.name == "axis"]
    return OperatorDef(type="Softmax", input=op.input[:1], output=op.output[:1], arg=axis)


def is_training(ops: Iterable[OperatorDef]) -> bool:
    return any(op.is_gradient_op for op in ops)


def training_inputs(
    ops: Sequence[OperatorDef], outputs: Collection[str], fed: Container[str]
) -> list[str]:
    """The inputs that `outputs` need: readers' outputs, and fed blobs that are not parameters."""
    readers = [op for op in ops if traits_of(op.type).effect == "reads files" and op.input]
    batches = [name for op in readers for name in op.output]
    forward = predicting_operators(ops, batches, outputs)
    backward = next(i for i, op in enumerate(ops) if op.is_gradient_op)
    parameters = {name for op in ops[backward:] for name in op.output}
    parameters.update(name for op in forward for name in op.input[traits_of(op.type).weights])
    return [n for n in free_blobs(forward) if n in batches or (n in fed and n not in parameters)]
