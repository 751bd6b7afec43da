"""The backward pass of a recurrent net, as a net with a loop from the last step to the first.

Its inputs are `by_step` of the timestep, of each sequence and history, and of each history's
gradient. Its outputs are `total_of` each blob that all steps share, `by_step` of each sequence's
gradient, and each history's `first_gradient`.
"""

from collections.abc import Collection, Sequence
from typing import Any

from interpreter.executor import Step
from interpreter.gradients import Gradient
from interpreter.ops.recurrent import Recurrence
from interpreter.ops.subnet_gradients import ThroughTime, seed_of
from netdef.arguments import make_operator
from netdef.dataflow import reads, writes, written_blobs
from netdef.proto import NetDef, TensorProto
from predictor.frontend.translation import need

_TURN, _GOES_ON = "_turn", "_goes_on"


def by_step(name: str) -> str:
    """The name of the blob that has a row of `name` for each step, last step first."""
    return f"_{name}_by_step"


def total_of(name: str) -> str:
    """The name of a blob's total gradient."""
    return f"_{name}_total"


def first_gradient(history: str) -> str:
    """The name of the steps' contribution to the gradient of a history's first row."""
    return f"_{history}_first_gradient"


def _add(net: NetDef, kind: str, inputs: Sequence[str], output: str, **arguments: Any) -> str:
    net.op.append(make_operator(kind, inputs, [output], **arguments))
    return output


class BackwardLoop:
    """Each iteration recomputes its forward step, which is cheaper than keeping every blob."""

    def __init__(self, recurrence: Recurrence, wanted: Collection[str]) -> None:
        """Raises NoKernel if the recurrence is not supported."""
        known = {name for name, row in recurrence.results.values() if row in (0, 1)}
        need(known == set(recurrence.states), "a history is not among its outputs")
        sequences = [link for link in recurrence.reads if link.outer not in recurrence.states]
        need(all((x.offset, x.window) == (0, 1) for x in sequences), "its links are unusual")
        self.net, self.body, self._after = NetDef(), NetDef(), NetDef()
        self._carried: dict[str, tuple[str, str]] = {}
        """For each loop-carried blob, the names of its next value and of its final value."""
        self._stacked: list[str] = []
        self._passes = ThroughTime.of(recurrence)
        self._shared = {name: self._dense(self._passes.shared.get(name)) for name in wanted}
        self._add_forward_step()
        self._add_backward_step()
        self._hand_on(wanted)
        self._close_loop()

    @staticmethod
    def _dense(gradient: Gradient | None) -> str:
        need(gradient is None or isinstance(gradient, str), "a gradient is sparse")
        return str(gradient or "")

    def _row(self, name: str, output: str) -> str:
        return _add(self.body, "Gather", [by_step(name), _TURN], output)

    def _stack(self, name: str) -> str:
        """Collect a blob's value from each iteration, and return the name of the stack."""
        row = _add(self.body, "ExpandDims", [name], f"_row_{len(self._stacked)}", dims=[0])
        self._stacked.append(row)
        return by_step(row)

    def _add_forward_step(self) -> None:
        """Add the forward step, and each new state's gradient from later steps and the outputs."""
        r = self._passes.recurrence
        self._row(r.timestep, r.timestep)
        for link in r.reads:
            if link not in r.writes:
                self._row(link.outer, link.inner)
        self.body.op.extend(r.program.net.op)
        for inner in dict.fromkeys(link.inner for link in r.writes):
            histories = [link.outer for link in r.writes if link.inner == inner]
            terms = [self._row(total_of(name), f"_{name}_given") for name in histories]
            seed = _add(self.body, "Sum", [*terms, *map(total_of, histories)], seed_of(inner))
            _add(self.body, "ResizeLike", [seed, inner], seed)

    def _add_backward_step(self) -> None:
        steps = self._passes.backward.steps
        uses = [name for step in steps for name in (*reads(step.op), *writes(step.op))]
        changed = written_blobs(self.body.op)
        for step in steps:
            if step.op.type == "FCGradient" and step.inputs[1] not in changed:
                owners = [n for y in step.outputs[:2] for n, g in self._shared.items() if g == y]
                if len(owners) == 2 and all(uses.count(y) == 1 for y in step.outputs[:2]):
                    self._add_dense_layer(step, *owners)
                    continue
            self.body.op.append(step.op)

    def _add_dense_layer(self, step: Step, weight: str, bias: str) -> None:
        """Compute an FC's weight gradient in one large product after the loop, not per step."""
        (x, w, dy), body, after = step.inputs, self.body, self._after
        rows = _add(body, "Flatten", [x], f"_{x}_rows", axis=step.arguments["axis"])
        given = _add(body, "Flatten", [dy], f"_{dy}_rows", axis=-1)
        xs, dys = self._stack(rows), self._stack(given)
        for dx in step.outputs[2:]:
            axis = step.arguments["axis_w"]
            zeros = _add(self.net, "Flatten", [w], f"_{dx}_zeros", axis=axis)
            _add(self.net, "Gather", [zeros, self._zero()], zeros)
            _add(self.net, "ConstantFill", [zeros], zeros)
            _add(body, "FCTransposed", [given, w, zeros], f"_{dx}_rows", axis_w=axis)
            _add(body, "ResizeLike", [f"_{dx}_rows", x], dx)
        _add(after, "MatMul", [dys, xs], total_of(weight), axis_a=2, axis_b=2, trans_a=True)
        _add(after, "ReduceFrontSum", [dys], total_of(bias), num_reduce_dim=2)
        for name in weight, bias:
            self._give(total_of(name))
            del self._shared[name]

    def _hand_on(self, wanted: Collection[str]) -> None:
        r, linked = self._passes.recurrence, self._passes.linked
        for outer in dict.fromkeys([*r.states, *(link.outer for link in linked)]):
            terms = [self._dense(found) for link, found in linked.items() if link.outer == outer]
            if outer in r.states:
                like = _add(self.net, "Gather", [by_step(outer), self._zero()], f"_{outer}_like")
                self._carry(total_of(outer), like, terms, first_gradient(outer))
            elif outer in wanted:
                stack = self._stack(_add(self.body, "Sum", terms, f"_{outer}_row_total"))
                self._give(_add(self._after, "Copy", [stack], by_step(total_of(outer))))
        for name, found in self._shared.items():
            if found:
                self._carry(total_of(name), name, [total_of(name), found], total_of(name))

    def _zero(self) -> str:
        return _add(self.net, "ConstantFill", [], "_zero", shape=[], dtype=TensorProto.INT64)

    def _carry(self, name: str, like: str, terms: Sequence[str], last: str) -> None:
        """Add a loop-carried blob that starts as zeros, and is then the sum of `terms`."""
        _add(self.net, "ConstantFill", [like], name)
        following = _add(
            self.body, "Sum" if terms else "ConstantFill", terms or [name], f"_{name}_next"
        )
        self._carried[name] = following, self._give(last)

    def _give(self, name: str) -> str:
        self.net.external_output.append(name)
        return name

    def _close_loop(self) -> None:
        following, lasts = zip(*self._carried.values(), strict=True)
        self.body.external_input[:] = [_TURN, _GOES_ON, *self._carried]
        self.body.external_output[:] = [_GOES_ON, *following, *self._stacked]
        steps = _add(self.net, "Size", [by_step(self._passes.recurrence.timestep)], "_steps")
        always = _add(
            self.net, "ConstantFill", [], "_always", shape=[], value=True, dtype=TensorProto.BOOL
        )
        inputs, outputs = [steps, always, *self._carried], [*lasts, *map(by_step, self._stacked)]
        loop = make_operator("ONNXWhile", inputs, outputs, body=self.body, has_trip_count=True)
        self.net.op.extend([loop, *self._after.op])
