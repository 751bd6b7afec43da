"""The table of translations from ONNX's operators.

A translation is a function with the operator's name. Its positional parameters are the inputs, and
its keyword-only ones the attributes; any other attribute is refused. An attribute that later opsets
made an input binds to the parameter of its name. Those that ask are also given `opset`, `outputs`
(how many are named) and `gives` (the first output's type).
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from exporter.onnx.importing.graph import Value, constant
from exporter.onnx.tables import Table, cached_signature
from exporter.onnx.types import Unsupported
from netdef.errors import listing

imports = Table("exporter.onnx.importing.ops")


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
        is_input = parameters[name].kind is not inspect.Parameter.KEYWORD_ONLY
        keywords[name] = _as_input(value) if is_input else value
    try:
        signature.bind(*inputs, **keywords)
    except TypeError as error:
        raise Unsupported(f"this form of it is not supported ({error})") from None
    results = translation(*inputs, **keywords)
    return [results] if isinstance(results, Value) else list(results)


def check_attributes(translation: Callable[..., Any], names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in cached_signature(translation).parameters]:
        raise Unsupported(f"the attribute {listing(unknown)} is not supported")


def _as_input(value: Any) -> Value:
    return constant(value, np.float32 if np.asarray(value).dtype.kind == "f" else np.int64)
