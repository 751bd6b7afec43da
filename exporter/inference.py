"""The part of a training net that makes predictions."""

from collections.abc import Iterable

from netdef.arguments import set_argument
from netdef.dataflow import operators_for
from netdef.proto import OperatorDef

_HAVE_A_TEST_MODE = frozenset({"SpatialBN", "Dropout"})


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
    """The operator as it predicts: no dropout, and batch norm by its running statistics."""
    if op.type not in _HAVE_A_TEST_MODE or any(a.name == "is_test" and a.i for a in op.arg):
        return op
    switched = OperatorDef()
    switched.CopyFrom(op)
    set_argument(switched, "is_test", 1)
    del switched.output[1:]
    return switched
