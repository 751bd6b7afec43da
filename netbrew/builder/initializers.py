"""How parameters get their initial values."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from netbrew.builder.net import Net
from netbrew.builder.parameters import ParameterInfo
from netbrew.builder.references import BlobName, BlobReference, reference

Fill: TypeAlias = tuple[str, Mapping[str, Any]]
"""A fill operator and its arguments, such as `("GaussianFill", {"std": 0.01})`."""


class Initializer:
    """Fills a parameter with one operator."""

    def __init__(self, operator_name: str | None = None, **kwargs: Any) -> None:
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def update(self, operator_name: str, kwargs: Mapping[str, Any]) -> None:
        if self.operator_name is not None:
            raise RuntimeError(f"this initialiser has its operator already: {self.operator_name}")
        self.operator_name, self.operator_kwargs = operator_name, dict(kwargs)

    def create_param(
        self, param_name: BlobName, init_net: Net, shape: Sequence[int]
    ) -> ParameterInfo:
        fill = getattr(init_net, str(self.operator_name))
        blob = fill([], param_name, shape=shape, **self.operator_kwargs)
        return ParameterInfo(None, blob, shape=shape)


class ExternalInitializer(Initializer):
    """Fills nothing: the parameter is in the workspace already."""

    def create_param(
        self, param_name: BlobName, init_net: Net, shape: Sequence[int]
    ) -> ParameterInfo:
        return ParameterInfo(None, BlobReference(reference(param_name), init_net), shape=shape)


def update_initializer(
    initializer_class: type[Initializer] | None,
    operator_name_and_kwargs: Fill | None,
    default_operator_name_and_kwargs: Fill,
) -> Initializer:
    """An initialiser of the given class, with the given fill or else the default one."""
    kind, arguments = operator_name_and_kwargs or default_operator_name_and_kwargs
    return (initializer_class or Initializer)(kind, **arguments)
