"""The table of operators."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeAlias, TypeVar, overload

from interpreter.schema import Schema, schema_of

Function = TypeVar("Function", bound=Callable[..., Any])
Effect: TypeAlias = Literal["random", "state", "reads files", "writes files"]


@dataclass(frozen=True)
class Operator:
    name: str
    function: Callable[..., Any]
    shape: Callable[..., Any] | None
    """Its rule in `interpreter.shapes`, if the outputs' shapes can be known without the data."""
    auxiliary: tuple[int, ...]
    """The positions of outputs that are by-products, and not a model's results."""
    effect: Effect | None
    """Why its outputs depend on, or it changes, more than the blobs that it names."""
    weights: slice = field(default_factory=lambda: slice(0))

    @property
    def schema(self) -> Schema:
        return schema_of(self.function)


_OPERATORS: dict[str, Operator] = {}


@overload
def operator(function: Function, /) -> Function: ...
@overload
def operator(
    *names: str,
    shape: Callable[..., Any] | None = None,
    auxiliary: tuple[int, ...] = (),
    effect: Effect | None = None,
) -> Callable[[Function], Function]: ...
def operator(
    *names: Any,
    shape: Callable[..., Any] | None = None,
    auxiliary: tuple[int, ...] = (),
    effect: Effect | None = None,
) -> Any:
    """Register a function as an operator, under `names` or else under its own name.

    Its positional parameters are the input blobs, and its keyword-only ones the arguments. It
    returns its output, or a tuple of them, and never writes to an input. To refuse, it raises a
    ValueError with a short reason. A keyword named `context` receives the step's `Context`.
    """
    if names and callable(names[0]):
        return operator()(names[0])

    def register(function: Function) -> Function:
        if not function.__module__.startswith("interpreter.ops."):
            operators()  # so that a built-in cannot later displace the user's
        for name in names or (function.__name__,):
            _OPERATORS[name] = Operator(
                name,
                function,
                shape,
                auxiliary,
                effect,
                slice(1, None)
                if __import__("re").fullmatch(
                    r"(Int8)?(Conv\w*|FC\w*)|SpatialBN|AffineChannel|PRelu|(Instance|Layer|Group|RMS)Norm",
                    name,
                )
                else slice(0),
            )
        return function

    return register


@cache
def operators() -> Mapping[str, Operator]:
    """Every operator by name. The first call imports each module under interpreter/ops."""
    package = importlib.import_module("interpreter.ops")
    for module in pkgutil.walk_packages(package.__path__, "interpreter.ops."):
        importlib.import_module(module.name)
    return _OPERATORS


def names_of(function: Callable[..., Any]) -> list[str]:
    """The names under which a function is registered."""
    return [name for name, entry in _OPERATORS.items() if entry.function is function]
