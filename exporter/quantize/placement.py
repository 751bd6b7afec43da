"""Which operators compute in integers, and so which values are quantised."""

from collections.abc import Collection

from exporter.quantize.flow import Flow, Value
from exporter.quantize.folding import LAYERS
from exporter.shrinking.layers import LEAST_TABLE, WeightedLayer, layer_of
from interpreter.executor import Step

_CLAMPS = ("Relu", "Clip")
_FUNCTIONS = (
    *(*_CLAMPS, "LeakyRelu", "Elu", "Selu", "Sigmoid", "HardSigmoid", "Tanh", "Swish", "Mish"),
    *("Gelu", "Erf", "Softplus", "Softsign", "Abs", "Scale", "Add", "Sub", "Mul", "Div"),
)
_JOINS = ("Add", "Sum", "Mul", "Concat")
_POOLS = tuple(f"{kind}Pool{rank}" for kind in ("Max", "Average") for rank in ("", "1D", "2D"))


def _moves(step: Step) -> bool:
    return step.operator.moves and step.operator.keeps_type != "all"


class Layers:
    """The layers whose weights can be quantised, by operator position."""

    def __init__(self, flow: Flow) -> None:
        self.static: dict[int, WeightedLayer] = {}
        """Layers whose input's scale and zero point come from calibration."""
        self.dynamic: dict[int, WeightedLayer] = {}
        """Layers whose input is quantised in each call: tokens vary too much for a fixed range."""
        self.tables: dict[int, WeightedLayer] = {}
        self.by_name: dict[str, WeightedLayer] = {}
        attends = any(step.op.type == "Softmax" for step in flow.steps) and any(
            step.op.type == "BatchMatMul" and all(x in flow.shapes for x in inputs)
            for step, inputs in zip(flow.steps, flow.inputs, strict=True)
        )
        attends |= any(step.op.type == "Attention" for step in flow.steps)
        for position, step in enumerate(flow.steps):
            layer, kind = layer_of(step.op, flow.constants), step.op.type
            if not layer or self.by_name.get(layer.name, layer).axis != layer.axis:
                continue
            rank = len(flow.shapes.get(flow.inputs[position][0], ()))
            axis = step.arguments.get("axis", 0)
            if kind in ("Gather", "Take") and axis == 0 and layer.weight.size >= LEAST_TABLE:
                self.tables[position] = layer
            elif kind not in LAYERS or rank < 2:
                continue
            elif kind == "FC" and axis in (-1, rank - 1) and (attends or rank > 2):
                self.dynamic[position] = layer
            else:
                self.static[position] = layer
            self.by_name.setdefault(layer.name, layer)


class Placement:
    """Operators between the `layers` stay in integers if they have an integer kernel."""

    def __init__(self, flow: Flow, layers: Collection[int]) -> None:
        self._flow = flow
        leading = set(layers)
        for position in reversed(range(len(flow.steps))):
            readers = (at for value in flow.outputs[position] for at in self._readers(value))
            if self._has_kernel(position) and leading.intersection(readers):
                leading.add(position)
        self.integer = set(layers)
        taken = {flow.inputs[position][0] for position in layers}
        for position in sorted(leading):
            if all(x.writer in self.integer or x in taken for x in self._data(position)):
                self.integer.add(position)
        read = {x for position in self.integer - {*layers} for x in self._data(position)}
        self.on_grids = taken | read - self._inside_functions()

    def owner(self, value: Value) -> Value:
        """The value whose scale and zero point this one shares, to avoid rounding it twice."""
        flow, reader = self._flow, self._flow.only_reader(value)
        if value.writer in self.integer and self._only_chooses(value.writer):
            other = flow.inputs[value.writer][0]
        elif reader in self.integer and flow.steps[reader].op.type == "Concat":
            other = flow.outputs[reader][0]
        else:
            return value
        return self.owner(other) if other in self.on_grids else value

    def _readers(self, value: Value) -> list[int]:
        return self._flow.readers[value] if value in self._flow.shapes else []

    def _data(self, position: int) -> list[Value]:
        return [value for value in self._flow.inputs[position] if value in self._flow.shapes]

    def _only_chooses(self, position: int) -> bool:
        step = self._flow.steps[position]
        return _moves(step) or step.op.type.startswith("MaxPool")

    def _has_kernel(self, position: int) -> bool:
        step, data = self._flow.steps[position], self._data(position)
        constants = [self._flow.constants[n] for n in step.inputs if n in self._flow.constants]
        numbers = [each for each in constants if each.dtype.kind == "f"]
        if _moves(step):  # padding must be zero, which is always representable
            is_zero = not step.arguments.get("value") and not any(each.any() for each in numbers)
            return is_zero and data == self._flow.inputs[position][:1]
        if len(data) == 1 and step.op.type in _FUNCTIONS:
            return all(each.size == 1 for each in numbers)
        return bool(data) and not numbers and step.op.type in _JOINS + _POOLS

    def _inside_functions(self) -> set[Value]:
        """Values that need no quantising: those inside a fused function, or only clamped.

        A function of one value, such as x * sigmoid(x), becomes a single lookup table.
        """
        flow, roots, functions = self._flow, dict[Value, Value](), set[int]()
        for position in sorted(self.integer):
            sources = {roots.get(x, x) for x in self._data(position)}
            if flow.steps[position].op.type in _FUNCTIONS and len(sources) == 1:
                roots[flow.outputs[position][0]] = sources.pop()
                functions.add(position)
        clamps = {at for at in functions if flow.steps[at].op.type in _CLAMPS}
        clamped = {x for at in clamps for x in self._data(at) if flow.only_reader(x) == at}
        return clamped | {x for x in roots if functions.issuperset(flow.readers[x])}
