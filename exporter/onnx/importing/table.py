"""The tables of translations from ONNX's operators.

A translation is a function with the operator's name. Its positional parameters are the inputs, and
its keyword-only ones the attributes; any other attribute is refused. An attribute that later opsets
made an input binds to the parameter of its name, and a graph comes as a `Subgraph`. Those that ask
are also given `opset`, `outputs` (how many are named) `gives` (the first output's type) and
`standard`, which translates one of ONNX's operators with the attributes that they do not name.

An operator with no translation, or whose translation raises `SpelledOut`, is imported as the nodes
with which ONNX's schema defines it, if there are any.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from exporter.onnx.importing.graph import Value, constant
from exporter.onnx.tables import Table, cached_signature
from exporter.onnx.types import Unsupported
from netdef.errors import listing

imports = Table("exporter.onnx.importing.ops")
"""ONNX's rules check these nodes and type their outputs. Most get narrow integers as int32."""
imports_unchecked = Table("exporter.onnx.importing.ops")
"""These get their inputs as they are, and say themselves what their outputs are like."""


class Subgraph(NamedTuple):
    translate: Callable[..., list[Value]]
    """From values for its inputs to its outputs. It may be called again."""
    inputs: int


class SpelledOut(Exception):
    """ONNX's own definition has to serve for this form of an operator."""


def apply(
    translation: Callable[..., Any],
    inputs: Sequence[Value | None],
    attributes: Mapping[str, Any],
    **offered: object,
) -> list[Value]:
    signature = cached_signature(translation)
    parameters = signature.parameters
    keywords: dict[str, Any] = {name: offered[name] for name in offered if name in parameters}
    for name, value in attributes.items():
        is_input = (
            name in parameters and parameters[name].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD
        )
        keywords[name] = _as_input(value) if is_input else value
    try:
        signature.bind(*inputs, **keywords)
    except TypeError as error:
        raise Unsupported(f"this form of it is not supported ({error})") from None
    for x, parameter in zip(inputs, parameters.values(), strict=False):
        if x is None and parameter.annotation is Value:
            raise Unsupported(f"its input {parameter.name} is left out")
    results = translation(*inputs, **keywords)
    return [results] if isinstance(results, Value) else list(results)


def check_attributes(translation: Callable[..., Any], names: Iterable[str]) -> None:
    parameters = cached_signature(translation).parameters
    unknown = [name for name in names if name not in parameters]
    if unknown and "attributes" not in parameters:  # as `**attributes`, which takes any
        raise Unsupported(f"the attribute {listing(unknown)} is not supported")


def _as_input(value: Any) -> Value:
    return constant(value, np.float32 if np.asarray(value).dtype.kind == "f" else np.int64)
