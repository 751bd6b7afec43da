"""What a model knows of each parameter, and sharing parameters between name scopes."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import SEPARATOR, current_prefix, scoped, setting

_shared: ContextVar[Mapping[str, str] | None] = ContextVar("shared", default=None)
scoped_optimizers: ContextVar[Mapping[str, Any] | None] = ContextVar("optimizers", default=None)
"""The optimisers for parameters created in this scope, keyed by tag or by "DEFAULT"."""


class ParameterTags:
    WEIGHT = "WEIGHT"
    BIAS = "BIAS"
    COMPUTED_PARAM = "COMPUTED_PARAM"
    """Kept up to date by an operator, not by the optimiser: a running mean, say."""


@dataclass
class ParameterInfo:
    param_id: int | None
    param: BlobReference
    key: Any = None
    shape: Sequence[int] | None = None
    length: int | None = None
    grad: Any = None
    optimizer: Any = None
    """The parameter's own optimiser, which overrides the model's."""
    blob_copy: Mapping[int, BlobReference] | None = None
    """The same values in other types, by the type's code."""

    @property
    def blob(self) -> BlobReference:
        return self.param

    parameter = blob

    @property
    def name(self) -> str:
        return str(self.param)

    def __str__(self) -> str:
        return self.name


def parameter_sharing(shared_scopes: Mapping[str, str]) -> AbstractContextManager[None]:
    """With `{"b": "a"}`, layers in the name scope `b` use the parameters of those in `a`."""

    def full(scope: str) -> str:
        return current_prefix() + (scope.removesuffix(SEPARATOR) + SEPARATOR if scope else "")

    added = {full(borrower): full(owner) for borrower, owner in shared_scopes.items()}
    return setting(_shared, {**(_shared.get() or {}), **added})


def scoped_optimizer(tags: Sequence[str]) -> Any:
    known = scoped_optimizers.get() or {}
    return next((known[tag] for tag in (*tags, "DEFAULT") if tag in known), None)


def parameter_name(name: str) -> str:
    """The full name of a parameter that is made in the current scope."""
    return _owner_of(current_prefix()) + name if _shared.get() else scoped(name)


def _owner_of(prefix: str) -> str:
    shared = _shared.get() or {}
    borrower = max((scope for scope in shared if prefix.startswith(scope)), key=len, default=None)
    if borrower is None or shared[borrower] == borrower:
        return prefix
    return _owner_of(shared[borrower]) + prefix.removeprefix(borrower)
