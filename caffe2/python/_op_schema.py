"""`workspace.C.OpSchema`: what an operator takes and gives, read from its function's signature."""

import inspect
from collections.abc import Callable, Iterator
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from interpreter.registry import Operator, operators
from interpreter.schema import REQUIRED, schema_of

_ANY = 2**31 - 1

# The minimum and maximum number of outputs, where a function's return type does not give them.
_OUTPUTS = {
    (0, 1): "ResetCounter Summarize",
    (1, 2): "AddPadding GatherPadding PackSegments RemovePadding RoIPool SparseToDenseMask Unique "
    "Dropout WeightedSample",
    (1, 3): "GroupNorm InstanceNorm",
    (2, 2): "Ftrl GFtrl MomentumSGD RowWiseSparseAdagrad SparseAdagrad SparseFtrl SparseWngrad",
    (2, 3): "CTCBeamSearchDecoder SparseLengthsSumSparseLookup TopK",
    (2, 4): "Adagrad Wngrad",
    (3, 3): "Adadelta DecayAdagrad MergeMultiScalarFeatureTensors MergeSingleScalarFeatureTensors "
    "MomentumSGDUpdate RmsProp SparseAdadelta SparseMomentumSGDUpdate SparseStorm Storm",
    (3, 4): "Adam RowWiseSparseAdam SparseAdam",
    (3, 6): "BoxWithNMSLimit",
    (4, 4): "MergeMultiListFeatureTensors MergeSingleListFeatureTensors SmartDecaySparseAdam",
    (5, 5): "MergeMultiMapFeatureTensors MergeSingleMapFeatureTensors",
}
_OUTPUTS_OF = {name: span for span, names in _OUTPUTS.items() for name in names.split()}


class Argument(NamedTuple):
    name: str
    description: str
    required: bool


class OpSchema:
    inf = _ANY
    private = False

    def __init__(self, operator: Operator) -> None:
        schema, function = operator.schema, operator.function
        self.doc, self.file = inspect.getdoc(function), inspect.getsourcefile(function)
        self.line = function.__code__.co_firstlineno
        self.args = list(_arguments(function))
        self.input_desc = [(blob.name, "") for blob in schema.inputs]
        self.output_desc: list[tuple[str, str]] = []
        self.min_input = sum(not blob.optional for blob in schema.inputs)
        self.max_input = _ANY if schema.variadic else len(schema.inputs)
        self.min_output, self.max_output = _OUTPUTS_OF.get(operator.name) or _outputs(operator)

    @staticmethod
    def get(name: str) -> "OpSchema | None":
        return OpSchema(operators()[name]) if name in operators() else None

    def CalculateOutput(self, num_input: int) -> int:
        """How many outputs the operator has, or -1 if the net decides."""
        return self.min_output if self.min_output == self.max_output else -1

    def num_inputs_allowed(self, count: int) -> bool:
        return self.min_input <= count <= self.max_input

    def num_outputs_allowed(self, count: int) -> bool:
        return self.min_output <= count <= self.max_output

    def num_inputs_outputs_allowed(self, inputs: int, outputs: int) -> bool:
        return self.num_inputs_allowed(inputs) and self.num_outputs_allowed(outputs)

    def inplace_enforced(self, input_index: int, output_index: int) -> bool:
        """No operator of ours has to work in place."""
        return False


def _arguments(function: Callable[..., Any]) -> Iterator[Argument]:
    for keyword in schema_of(function).keywords:
        if hasattr(keyword.annotation, "from_arguments"):
            yield from _arguments(keyword.annotation.from_arguments)
        elif keyword.name != "context":
            yield Argument(keyword.name, "", keyword.default is REQUIRED)


def _outputs(operator: Operator) -> tuple[int, int]:
    returned = get_type_hints(operator.function).get("return")
    kind, parts = get_origin(returned), get_args(returned)
    if kind is list or (kind is tuple and ... in parts):
        return 0, _ANY
    count = len(parts) if kind is tuple else int(returned is not NoneType)
    return count, count
