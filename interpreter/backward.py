"""Adds to a net the operators that compute its gradients."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from interpreter.gradients import Gradient, GradientSlice, Rule, no_gradient, rules
from netdef.arguments import make_operator, set_argument
from netdef.dataflow import free_blobs, sub_nets
from netdef.errors import OperatorError, listing
from netdef.proto import NetDef, OperatorDef
from netdef.tensors import Blob, Tensor


def add_backward_pass(
    net: NetDef, seeds: Mapping[str, str | None], skip: int = 0
) -> dict[str, Gradient]:
    """Append the backward pass of `net.op[skip:]`, and return each blob's gradient.

    `seeds` maps outputs to the blobs that hold their gradients; None stands for ones.
    If that fails, the net is left as it was.
    """
    walk = _Walk()
    for name, given in seeds.items():
        seed = given or f"{name}_autogen_grad"
        if not given:
            walk.add("ConstantFill", [name], [seed], value=1.0)
        walk.terms[name] = [seed]
    for position in reversed(range(skip, len(net.op))):
        walk.go_back_through(net.op[position], position)
    walk.place = skip
    for name in list(walk.terms):
        walk.total(name)

    for position, copy in walk.saves:  # these are in descending order, so the positions stay valid
        net.op.insert(position, copy)
    for op in walk.ops:
        op.is_gradient_op = True
    net.op.extend(walk.ops)
    return walk.gradients


def dense_value(gradient: Gradient, blobs: Mapping[str, Blob], like: Tensor) -> Tensor:
    """The gradient of `like` that a backward pass computed, as a dense tensor."""
    if not isinstance(gradient, GradientSlice):
        return np.asarray(blobs[gradient])
    total = np.zeros_like(like)
    np.add.at(total, blobs[gradient.indices], blobs[gradient.values])
    return total


class _Walk:
    """The state of a walk from a net's last operator to its first."""

    def __init__(self) -> None:
        self.ops: list[OperatorDef] = []
        self.gradients: dict[str, Gradient] = {}
        self.terms: dict[str, list[Gradient]] = {}
        """For each blob's current value, one gradient term per consumer visited so far."""
        self.overwritten: set[str] = set()
        """The blobs whose current value is overwritten later in the forward pass."""
        self.saves: list[tuple[int, OperatorDef]] = []
        """Copy operators to insert into the forward pass, each with its position."""
        self.place = 0
        """The position of the forward operator just after the walk's current point."""

    def add(self, kind: str, inputs: list[str], outputs: list[str], **arguments: Any) -> None:
        self.ops.append(make_operator(kind, inputs, outputs, **arguments))

    def go_back_through(self, op: OperatorDef, position: int) -> None:
        self.place = position + 1
        reached = [name for name in op.output if name in self.terms]
        dys = {name: self.dense(name, self.total(name)) for name in reached}
        for name in set(reached).intersection(op.input):
            del self.gradients[name]  # the name now stands for the value before this operator
        if reached and op.input and (rule := _rule_for(op)) is not no_gradient:
            self.apply(rule, op, position, dys)
        self.overwritten.update(op.output)

    def apply(self, rule: Rule, op: OperatorDef, position: int, dys: dict[str, str]) -> None:
        saved = {name: f"_{name}_before_{position}" for name in op.input if name in op.output}
        forward = OperatorDef()
        forward.CopyFrom(op)
        forward.input[:] = [saved.get(name, name) for name in op.input]
        if any(sub_nets(op)):
            set_argument(forward, "input_names", op.input)  # the names that its sub-nets use
        zeros = {f"_{name}_zero_grad": name for name in op.output if name not in dys}
        given = [dys.get(name, f"_{name}_zero_grad") for name in op.output]
        ops, found = rule(forward, given, self.names_for_terms(op))

        needed = {*free_blobs(ops), *(g.indices for g in found.values() if not isinstance(g, str))}
        if unused := [name for name, dy in dys.items() if dy not in needed]:
            raise OperatorError(f"{op.type} has no gradient through its output {listing(unused)}")
        fills = [
            fill
            for zero in sorted(needed.intersection(zeros))
            for fill in (
                make_operator("ConstantFill", [zeros[zero]], [zero], value=0.0),
                make_operator("CastGradient", [zero, zeros[zero]], [zero]),
            )
        ]
        needed.update(free_blobs(fills))
        kept = {name: self.kept(name) for name in (*op.input, *op.output) if name in needed}
        for name, copy in saved.items():
            if copy in needed:
                self.saves.append((position, make_operator("Copy", [name], [copy])))
        for backward in (*fills, *ops):
            backward.input[:] = [kept.get(name, name) for name in backward.input]
        self.ops += fills
        for backward in ops:
            if op.HasField("device_option"):
                backward.device_option.CopyFrom(op.device_option)
            if op.engine:
                backward.engine = op.engine
            self.ops.append(backward)
        for index, term in found.items():
            if isinstance(term, GradientSlice):
                term = term._replace(indices=kept.get(term.indices, term.indices))
            self.terms.setdefault(op.input[index], []).append(term)

    def kept(self, name: str) -> str:
        """The name of a blob that preserves this one's current value for the backward pass."""
        if name not in self.overwritten:
            return name
        save = self.place, make_operator("Copy", [name], [f"_{name}_after_{self.place - 1}"])
        if save not in self.saves:
            self.saves.append(save)
        return save[1].output[0]

    def names_for_terms(self, op: OperatorDef) -> list[str]:
        """`x_grad` for the first use of `x`, and numbered names for the further ones."""
        counts = {name: len(self.terms.get(name, ())) for name in op.input}
        names = []
        for name in op.input:
            count, counts[name] = counts[name], counts[name] + 1
            names.append(f"_{name}_grad_autosplit_{count - 1}" if count else f"{name}_grad")
        return names

    def total(self, name: str) -> Gradient:
        """Add up a blob's terms. The sum is sparse if all of them are."""
        terms = self.terms.pop(name)
        slices = [term for term in terms if isinstance(term, GradientSlice)]
        total = terms[0]
        if len(slices) == len(terms) > 1:
            total = GradientSlice(f"{name}_grad_indices_concat", f"{name}_grad_values_concat")
            for parts, joined in zip(zip(*slices, strict=True), total, strict=True):
                self.add("Concat", list(parts), [joined, f"{joined}_split"], axis=0)
        elif len(terms) > 1:
            total = f"{name}_grad"
            self.add("Sum", [self.dense(name, term) for term in terms], [total])
        self.gradients[name] = total
        return total

    def dense(self, name: str, term: Gradient) -> str:
        if isinstance(term, str):
            return term
        dense = f"{term.values}_dense"
        self.add("BatchGatherGradient", [self.kept(name), *term], [dense], axis=0)
        return dense


def _rule_for(op: OperatorDef) -> Rule:
    if op.type not in rules():
        raise OperatorError(
            f"{op.type} (writing {listing(op.output)}) has no gradient; "
            "if none should flow through it, put StopGradient after it"
        )
    return rules()[op.type]
