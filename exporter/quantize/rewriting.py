"""The net with its chosen layers in integers."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from exporter.quantize.flow import GIVEN, Flow, Value
from exporter.quantize.placement import Layers, Placement
from exporter.quantize.ranges import Grid
from exporter.quantize.storing import rebuilt
from exporter.shrinking.forms import Int8Weight
from netdef.arguments import make_operator
from netdef.model import Model
from netdef.proto import OperatorDef, TensorProto
from netdef.tensors import Tensor

_COMMON = Value("int8", GIVEN)
# Weights are stored unsigned. On signed ones, ONNX Runtime's sums saturate on x86 without VNNI.
_ZERO_POINT = 128


def rewritten(
    flow: Flow, layers: Layers, weights: Mapping[str, Int8Weight], grids: Mapping[Value, Grid]
) -> Model:
    """The layers that are not among `weights` stay in float."""
    static, dynamic, tables = (
        {position: layer for position, layer in kind.items() if layer.name in weights}
        for kind in (layers.static, layers.dynamic, layers.tables)
    )
    placement, writer = Placement(flow, static), _Writer(flow, weights)
    for position, step in enumerate(flow.steps):
        op = deepcopy(step.op)
        # Some float operators work only in place.
        kept_names = () if position in placement.integer else step.outputs
        for i, x in enumerate(flow.inputs[position]):
            # A float operator reads the rounded value only if an integer operator wrote it.
            is_rounded = position in placement.integer or x.writer in placement.integer
            if x in placement.on_grids and is_rounded and x.name not in kept_names:
                op.input[i] = writer.rounded(x, placement.owner(x), grids)
        if position in dynamic:
            writer.add_dynamic(op, flow.inputs[position][0].writer)
        elif position in tables:
            writer.add_lookup(op)
        else:
            if position in static:
                if op.type == "FC" and op.input[2] in flow.constants:
                    grid = grids[placement.owner(flow.inputs[position][0])]
                    op.input[2] = writer.bias(op, flow.constants[op.input[2]], grid)
                op.input[1] = writer.weight(op.input[1], static[position].axis)
            writer.ops.append(op)
    return rebuilt(flow, writer.ops, writer.constants)


class _Writer:
    """Collects the new operators and constants, and reuses any that it has already written."""

    def __init__(self, flow: Flow, weights: Mapping[str, Int8Weight]) -> None:
        self.ops: list[OperatorDef] = []
        self.constants: dict[str, Tensor] = {}
        self._new_name = flow.namer()
        self._weights = {
            name: (codes.view(np.uint8) ^ np.uint8(_ZERO_POINT), scales)
            for name, (codes, scales) in weights.items()
        }
        self._names: dict[tuple[Value, str], str] = {}

    def rounded(self, x: Value, owner: Value, grids: Mapping[Value, Grid]) -> str:
        grid = [self._constant(owner, *item) for item in grids[owner]._asdict().items()]
        levels = self._step(x, "levels", "QuantizeLinear", x.name, *grid)
        return self._step(x, "rounded", "DequantizeLinear", levels, *grid)

    def weight(self, name: str, axis: int) -> str:
        weight, (codes, scales) = Value(name, GIVEN), self._weights[name]
        inputs = (
            self._constant(weight, "codes", codes),
            self._constant(weight, "scales", scales.ravel()),
        )
        return self._step(weight, "rounded", "DequantizeLinear", *inputs, self._zero(), axis=axis)

    def bias(self, fc: OperatorDef, bias: Tensor, grid: Grid) -> str:
        """Quantise a bias to int32, which ONNX Runtime needs for a product with a float result."""
        _, scales = self._weights[fc.input[1]]
        own, steps = Value(fc.input[2], len(self.ops)), scales.ravel() * grid.scale
        codes = np.rint(bias.ravel() / steps.astype(np.float64))
        if not np.abs(codes).max() < 2**31:
            return fc.input[2]
        arrays = {"codes": codes.astype(np.int32), "scales": steps, "zero": np.array(0, np.int32)}
        inputs = (self._constant(own, *item) for item in arrays.items())
        return self._step(own, "rounded", "DequantizeLinear", *inputs, axis=0)

    def add_dynamic(self, fc: OperatorDef, writer: int) -> None:
        x, weight, y = Value(fc.input[0], writer), Value(fc.input[1], GIVEN), fc.output[0]
        is_new = (x, "dynamic_levels") not in self._names
        levels, scale, zero = (self._name(x, f"dynamic_{n}") for n in ("levels", "scale", "zero"))
        if is_new:
            self.ops.append(make_operator("DynamicQuantizeLinear", [x.name], [levels, scale, zero]))
        codes, scales = self._weights[weight.name]
        columns, own = self._constant(weight, "columns", codes.T), Value(y, len(self.ops))
        sums = self._step(own, "sums", "MatMulInteger", levels, columns, zero, self._zero())
        real = self._step(own, "real", "Cast", sums, to=TensorProto.FLOAT)
        step = self._step(
            own, "step", "Mul", scale, self._constant(weight, "scales", scales.ravel())
        )
        product = self._step(own, "product", "Mul", real, step)
        self.ops.append(make_operator("Add", [product, fc.input[2]], [y]))

    def add_lookup(self, gather: OperatorDef) -> None:
        """Write an embedding lookup that gathers both the 8-bit rows and their per-row scales."""
        table, own = Value(gather.input[0], GIVEN), Value(gather.output[0], len(self.ops))
        found = []
        for role, array in zip(("codes", "row_scales"), self._weights[table.name], strict=True):
            self.ops.append(op := deepcopy(gather))
            op.input[0], op.output[0] = self._constant(table, role, array), self._name(own, role)
            found.append(op.output[0])
        one = self._constant(_COMMON, "one", np.array(1, np.float32))
        real = self._step(own, "real", "DequantizeLinear", found[0], one, self._zero())
        self.ops.append(make_operator("Mul", [real, found[1]], gather.output))

    def _zero(self) -> str:
        return self._constant(_COMMON, "zero", np.array(_ZERO_POINT, np.uint8))

    def _constant(self, value: Value, role: str, array: Tensor) -> str:
        name = self._name(value, role)
        self.constants[name] = np.asarray(array, order="C")
        return name

    def _step(self, value: Value, role: str, kind: str, *inputs: str, **arguments: Any) -> str:
        if (value, role) not in self._names:
            self.ops.append(make_operator(kind, inputs, [self._name(value, role)], **arguments))
        return self._name(value, role)

    def _name(self, value: Value, role: str) -> str:
        if (value, role) not in self._names:
            self._names[value, role] = self._new_name(f"{value.name}_{role}")
        return self._names[value, role]
