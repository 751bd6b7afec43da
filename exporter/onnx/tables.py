"""What the two tables of translations have in common."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any, TypeVar

from exporter.onnx.library import native
from exporter.onnx.types import NeedsShape, Unsupported
from netdef.errors import OperatorError

Function = TypeVar("Function", bound=Callable[..., Any])

ONNX_ERRORS = (
    native.checker.ValidationError,
    native.shape_inference.InferenceError,
    native.defs.SchemaError,
)
FAILURES = (Unsupported, OperatorError, ValueError, LookupError, TypeError, *ONNX_ERRORS)
"""What a translation raises for an operator that it does not take, or that is wrongly set up."""

_PORTS = ("Input", "Output")

cached_signature = cache(inspect.signature)


class Table:
    """Translations by operator. Use it as a decorator in the modules of its package."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._entries: dict[str, Callable[..., Any]] = {}

    def __call__(self, function: Function) -> Function:
        return self.named(function.__name__)(function)

    def named(self, *names: str) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self._entries.update(dict.fromkeys(names, function))
            return function

        return register

    @cached_property
    def entries(self) -> Mapping[str, Callable[..., Any]]:
        for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
            importlib.import_module(f"{self._package}.{module.name}")
        return self._entries


class Refusals:
    """Every operator that cannot be translated, so that they can be reported together."""

    def __init__(self) -> None:
        self.errors: list[Exception] = []
        self._places: dict[tuple[str, str], list[str]] = {}

    def add(self, kind: str, place: str, error: Exception) -> None:
        self.errors.append(error)
        reason = str(error).strip().partition("\n")[0]
        self._places.setdefault((kind, reason), []).append(place)

    def want_shapes(self) -> bool:
        """Whether knowing more of the inputs might lift them all."""
        return all(isinstance(error, NeedsShape) for error in self.errors)

    def check(self, headline: str, advice_on_shapes: str) -> None:
        if not self.errors:
            return
        lines = [f"{headline}:"]
        for (kind, reason), (first, *others) in self._places.items():
            more = f" and {len(others)} more" if others else ""
            place = f"{first!r}{more}" if kind in _PORTS else f"(writing {first!r}{more})"
            lines.append(f"  {kind} {place}: {reason}")
        if any(isinstance(error, NeedsShape) for error in self.errors):
            lines.append(advice_on_shapes)
        raise OperatorError("\n".join(lines))


def require(condition: object, what: str) -> None:
    """Refuse `what`, a way of setting an operator up, unless the condition holds."""
    if not condition:
        raise Unsupported(f"{what} is not supported")
