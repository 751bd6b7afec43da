"""The gradient rules, as Caffe2's scripts ask for them and add to them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from interpreter.gradients import Backward, Gradient, GradientSlice, rules, set_rule
from netbrew.builder.cloning import rename_blobs
from netbrew.builder.net import Net
from netbrew.builder.references import BlobReference, listed
from netdef.arguments import make_operator, set_argument
from netdef.dataflow import free_blobs, sub_nets, written_blobs
from netdef.errors import OperatorError
from netdef.proto import NetDef, OperatorDef

Maker = TypeVar("Maker", bound=Callable[[OperatorDef, list[Any]], Any])


class GradientRegistry:
    @staticmethod
    def RegisterGradient(op_type: str) -> Callable[[Maker], Maker]:
        """Decorates `f(op, g_output)`, which returns operators and each input's gradient or None.

        As in Caffe2, it does not replace a gradient that is built in.
        """

        def register(maker: Maker) -> Maker:
            if op_type not in rules() or isinstance(rules()[op_type], _ScriptRule):
                set_rule(_ScriptRule(maker), op_type)
            return maker

        return register

    @staticmethod
    def GetGradientForOp(
        op: OperatorDef, g_output: Sequence[object]
    ) -> tuple[list[OperatorDef], list[Gradient | None]]:
        """The gradient operators of `op`, and the gradient of each of its inputs."""
        if op.type not in rules():
            raise OperatorError(f"{op.type} has no gradient")
        [forward] = NetDef(op=[op]).op
        if any(sub_nets(op)):
            set_argument(forward, "input_names", op.input)
        pairs = list(zip(op.output, g_output, strict=True))
        zeros = {f"_{name}_zero_grad": name for name, dy in pairs if dy is None}
        dys = [f"_{name}_zero_grad" if dy is None else str(dy) for name, dy in pairs]
        ops, found = rules()[op.type](forward, dys, [f"{name}_grad" for name in op.input])
        fills = [
            make_operator("ConstantFill", [zeros[name]], [name], value=0.0)
            for name in free_blobs(ops)
            if name in zeros
        ]
        for backward in (*fills, *ops):
            backward.name, backward.is_gradient_op = op.name, True
        return fills + ops, [found.get(position) for position in range(len(op.input))]

    @staticmethod
    def GetBackwardPass(
        operators: Iterable[OperatorDef], ys: Any, ys_generate_gradient: bool = False
    ) -> tuple[list[OperatorDef], dict[BlobReference, Any]]:
        """The operators that `Net.AddGradientOperators` would append, and what it returns."""
        forward = list(operators)
        net = Net(NetDef(name="backward", op=forward), inplace=True)
        gradients = net.AddGradientOperators(ys)
        if list(net.Proto().op[: len(forward)]) != forward:
            raise OperatorError(
                "a gradient needs an input that its operator overwrites: "
                "use AddGradientOperators, which keeps a copy"
            )
        return list(net.Proto().op[len(forward) :]), gradients


class _ScriptRule:
    """Adapts a script's gradient function, which picks its own blob names, to a `Rule`."""

    def __init__(self, maker: Callable[[OperatorDef, list[Any]], Any]) -> None:
        self.maker = maker

    def __call__(self, op: OperatorDef, dys: Sequence[str], dxs: Sequence[str]) -> Backward:
        ops, gradients = self.maker(op, list(dys))
        net, found = NetDef(op=listed(ops or [])), dict[int, Gradient]()
        # Its results get private names, since `x_grad` may hold the term of another use of x.
        private = {name: f"_{name}_for_{dxs[0]}" for name in written_blobs(net.op)}
        rewritten = [name for name in free_blobs(net.op) if name in private]
        rename_blobs(net, private)
        for name in rewritten:
            net.op.insert(0, make_operator("Copy", [name], [private[name]]))
        for position, gradient in enumerate(gradients):
            if isinstance(gradient, tuple):
                found[position] = GradientSlice(*(private.get(b, b) for b in map(str, gradient)))
            elif gradient is not None:
                source = private.get(str(gradient), str(gradient))
                net.op.append(make_operator("Copy", [source], [dxs[position]]))
                found[position] = dxs[position]
        return list(net.op), found
