"""What the import and export tables of translations have in common."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar

from exporter.onnx.types import NeedsShape, Unsupported
from netdef.errors import OperatorError

Function = TypeVar("Function", bound=Callable[..., Any])

FAILURES = (Unsupported, OperatorError, ValueError, LookupError, TypeError, ArithmeticError)
"""What a translation raises for an operator that is unsupported or has invalid arguments."""

_PORTS = ("Input", "Output")

cached_signature = cache(inspect.signature)


class Table:
    """Translations by operator. Use it as a decorator in the modules of its package."""

    def __init__(self, package: str, usual: Sequence[str] = ()) -> None:
        self._package, self._usual = package, usual
        self._entries: dict[str, Callable[..., Any]] = {}

    def __call__(self, function: Function) -> Function:
        return self.named(function.__name__)(function)

    def named(self, *names: str) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self._entries.update(dict.fromkeys(names, function))
            return function

        return register

    def get(self, name: str) -> Callable[..., Any] | None:
        """Like `entries.get`, but tries the `usual` modules first to avoid importing the rest."""
        for module in self._usual:
            if name in self._entries:
                return self._entries[name]
            importlib.import_module(f"{self._package}.{module}")
        return self._entries.get(name) or self.entries.get(name)

    @cached_property
    def entries(self) -> Mapping[str, Callable[..., Any]]:
        for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
            importlib.import_module(f"{self._package}.{module.name}")
        return self._entries


class Refusals:
    """Every operator that cannot be translated, so that they can be reported together."""

    def __init__(self) -> None:
        self.errors: list[Exception] = []
        self._places: dict[tuple[str, str], list[tuple[str, str]]] = {}

    def add(self, kind: str, place: str, error: Exception, name: str = "") -> None:
        """Record a refusal. `place` is the operator's output, and `name` the operator's name."""
        self.errors.append(error)
        reason = str(error).strip().partition("\n")[0]
        self._places.setdefault((kind, reason), []).append((name, place))

    def want_shapes(self) -> bool:
        """Whether every refusal is for lack of a shape, so that input shapes might fix them all."""
        return all(isinstance(error, NeedsShape) for error in self.errors)

    def kinds(self) -> list[str]:
        return sorted({kind for kind, _ in self._places}.difference(_PORTS))

    def lines(self) -> list[str]:
        lines = []
        for (kind, reason), ((name, first), *others) in self._places.items():
            more = f" and {len(others)} more" if others else ""
            place = f"{first!r}{more}" if kind in _PORTS else f"(writing {first!r}{more})"
            lines.append(f"  {kind} {f'{name!r} ' if name else ''}{place}: {reason}")
        return lines

    def check(self, headline: str, advice: str) -> None:
        """Raise one error that lists all refusals, with `advice` if any is for lack of a shape."""
        if self.errors:
            helps = advice and any(isinstance(error, NeedsShape) for error in self.errors)
            raise OperatorError(
                "\n".join([f"{headline}:", *self.lines(), *([advice] if helps else [])])
            )


def require(condition: object, what: str) -> None:
    """Raise Unsupported, naming the feature `what`, unless the condition holds."""
    if not condition:
        raise Unsupported(f"{what} is not supported")
