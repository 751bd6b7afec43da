"""The table of translations to ONNX.

A translation is a function with the operator's name. It takes the operator's inputs as values of
the graph and, decoded as the interpreter decodes them, the keywords that it names. If a keyword
that it does not name is set, the operator is refused. It returns the outputs that it can give.
"""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from exporter.onnx.exporting.graph import Quantised, Value
from exporter.onnx.tables import Table, cached_signature, require
from interpreter.executor import Step
from interpreter.registry import names_of, traits_of
from netdef.proto import NetDef
from netdef.tensors import Int8Tensor

exports = Table("exporter.onnx.exporting.ops")

Blobs: TypeAlias = MutableMapping[str, Any]
"""For each blob name: a Value, a Quantised, or a string that says why it is unavailable."""


@dataclass(frozen=True)
class Context:
    """What a translation gets by naming the keyword `context`."""

    step: Step
    blobs: Blobs
    translate: Callable[[NetDef, Blobs], None]

    @property
    def outputs(self) -> int:
        return len(self.step.outputs)


def translation_for(kind: str) -> Callable[..., Any] | None:
    """The operator's translation, or that of an alias: the same function under another name."""
    twins = [kind, *names_of(traits_of(kind).function)]
    return next((exports.entries[name] for name in twins if name in exports.entries), None)


def apply(context: Context, inputs: Sequence[Any]) -> list[Value | Quantised]:
    step = context.step
    translation = translation_for(step.op.type)
    assert translation
    named = cached_signature(translation).parameters
    for keyword in step.operator.schema.keywords:
        if keyword.name not in named and keyword.name in step.arguments:
            is_default = step.arguments[keyword.name] == keyword.default
            require(is_default, f"the argument {keyword.name!r}")
    for parameter, value in zip(step.parameters, inputs, strict=True):
        holder = Int8Tensor if isinstance(value, Quantised) else np.ndarray
        if not issubclass(holder, parameter.holder):
            wanted = "a plain" if holder is Int8Tensor else "a quantised"
            raise ValueError(f"its input {parameter.name} should be {wanted} tensor")
    offered = {**step.arguments, "context": context}
    results = translation(*inputs, **{name: offered[name] for name in offered if name in named})
    return list(results) if isinstance(results, tuple | list) else [results]
