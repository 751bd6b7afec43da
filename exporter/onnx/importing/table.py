"""The table of translations from ONNX's operators.

A translation is a function with the operator's name. Its positional parameters are the inputs, and
its keyword-only ones the attributes; any other attribute is refused. An attribute that later opsets
made an input binds to the parameter of its name, and a graph comes as a `Subgraph`. A translation
may also take `opset`, `outputs` (how many are named), `gives` (the first output's type) and
`standard`, which translates a standard operator with the node's remaining attributes.

An operator with no translation, or whose translation raises `SpelledOut`, is imported as the nodes
with which ONNX's schema defines it, if there are any.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from exporter.onnx.importing.graph import Value, constant
from exporter.onnx.tables import Function, Table, cached_signature
from exporter.onnx.types import Unsupported
from netdef.errors import listing

_USUAL = (
    *("shapes", "arithmetic", "activations", "convolution", "pooling", "linear", "gathering"),
    *("normalization", "reductions", "resizing", "quantised", "control"),
)
imports = Table("exporter.onnx.importing.ops", _USUAL)

UNCHECKED: set[Callable[..., Any]] = set()


def unchecked(function: Function) -> Function:
    """Marks a translation that gets its inputs as they are, and types its outputs itself.

    For any other, ONNX's rules check the node and type its outputs, and most narrow integers
    come as int32.
    """
    UNCHECKED.add(function)
    return function


class Subgraph(NamedTuple):
    translate: Callable[..., list[Value]]
    """Maps input values to output values. It may be called more than once."""
    inputs: int


class SpelledOut(Exception):
    """Raised by a translation to fall back on ONNX's own function body for the operator."""


def apply(
    translation: Callable[..., Any],
    inputs: Sequence[Value | None],
    attributes: Mapping[str, Any],
    **offered: object,
) -> list[Value]:
    parameters = cached_signature(translation).parameters
    keywords: dict[str, Any] = {name: offered[name] for name in offered if name in parameters}
    for name, value in attributes.items():
        is_input = (
            name in parameters and parameters[name].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD
        )
        keywords[name] = _as_input(value) if is_input else value
    _check_form(translation, len(inputs), *keywords)
    for x, parameter in zip(inputs, parameters.values(), strict=False):
        if x is None and parameter.annotation is Value:
            raise Unsupported(f"its input {parameter.name} is left out")
    results = translation(*inputs, **keywords)
    return [results] if isinstance(results, Value) else list(results)


@lru_cache(maxsize=1024)
def _check_form(translation: Callable[..., Any], inputs: int, *keywords: str) -> None:
    try:
        cached_signature(translation).bind(*range(inputs), **dict.fromkeys(keywords))
    except TypeError as error:
        raise Unsupported(f"this form of it is not supported ({error})") from None


def check_attributes(translation: Callable[..., Any], names: Iterable[str]) -> None:
    parameters = cached_signature(translation).parameters
    unknown = [name for name in names if name not in parameters]
    if unknown and "attributes" not in parameters:  # `**attributes` accepts any
        raise Unsupported(f"the attribute {listing(unknown)} is not supported")


def _as_input(value: Any) -> Value:
    return constant(value, np.float32 if np.asarray(value).dtype.kind == "f" else np.int64)
