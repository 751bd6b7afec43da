"""Gives a function of netbrew's the order that its arguments have in Caffe2."""

from collections import ChainMap
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type[Any])


def in_order(function: Callable[..., Any], order: str, *bases: Callable[..., Any]) -> Any:
    """`function`, with the positional arguments in `order`. It hands other keywords to `bases`."""
    known = ChainMap(*(dict(signature(each).parameters) for each in (function, *bases)))
    defaults = {name: known[name].default if name in known else None for name in order.split()}
    named = [Parameter(n, Parameter.POSITIONAL_OR_KEYWORD, default=x) for n, x in defaults.items()]
    ordered = Signature([*named, Parameter("kwargs", Parameter.VAR_KEYWORD)])

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = ordered.bind(*args, **kwargs).arguments
        others = given.pop("kwargs", {})
        return function(**given, **others)

    vars(call)["__signature__"] = ordered
    return call


def constructor_takes(*order: str) -> Callable[[Kind], Kind]:
    """A class decorator that applies `in_order` to the constructor."""

    def reorder(kind: Kind) -> Kind:
        own, *bases = (each.__init__ for each in kind.__mro__[:-1])  # type: ignore[misc]
        kind.__init__ = in_order(own, " ".join(["self", *order]), *bases)
        return kind

    return reorder
