"""What layers share: default arguments, making parameters, and adding the operator."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeAlias

from interpreter.registry import traits_of
from netbrew.builder.initializers import ExternalInitializer, Fill, Initializer, update_initializer
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobReference, Blobs, listed
from netbrew.builder.scopes import require, setting

LayerFunction: TypeAlias = Callable[..., Any]
Output: TypeAlias = str | BlobReference

XAVIER: Fill = ("XavierFill", {})
ZEROS: Fill = ("ConstantFill", {})

_CUDNN_SETTINGS = ("use_cudnn", "cudnn_exhaustive_search", "ws_nbytes_limit")

_defaults: ContextVar[Mapping[str, Mapping[str, Any]] | None] = ContextVar("defaults", default=None)


def arg_scope(
    single_helper_or_list: LayerFunction | Iterable[LayerFunction] | Mapping[str, Any],
    **kwargs: Any,
) -> AbstractContextManager[None]:
    """Give default keywords to some layers: `with arg_scope([conv, max_pool], stride=2)`."""
    if isinstance(single_helper_or_list, Mapping):
        return setting(_defaults, single_helper_or_list)
    defaults = dict(_defaults.get() or {})
    for helper in listed(single_helper_or_list):
        require(callable(helper), f"arg_scope takes layers, not {helper!r:.60}")
        defaults[helper.__name__] = {**defaults.get(helper.__name__, {}), **kwargs}
    return setting(_defaults, defaults)


def layer(function: LayerFunction) -> LayerFunction:
    """Let a function take its defaults from `arg_scope`, and then from the model's own."""
    specification = inspect.getfullargspec(function)
    named = {*specification.args, *specification.kwonlyargs}

    @wraps(function)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        require(isinstance(model, ModelHelper), f"{function.__name__} takes a ModelHelper first")
        general = getattr(model, "arg_scope", {})
        defaults = {k: v for k, v in general.items() if specification.varkw or k in named}
        defaults.update((_defaults.get() or {}).get(function.__name__, {}))
        for given in specification.args[: len(args)]:
            defaults.pop(given, None)
        return function(*args, **defaults | kwargs)

    return with_defaults


def constant(value: float) -> Fill:
    return "ConstantFill", {"value": value}


def parameter(
    model: ModelHelper,
    name: Output,
    shape: Sequence[int],
    tag: str | Sequence[str] | None,
    fill: Fill,
    initializer: type[Initializer] | Initializer | None = None,
) -> BlobReference:
    if not model.init_params:
        initializer = ExternalInitializer()
    elif not isinstance(initializer, Initializer):
        initializer = update_initializer(initializer, None, fill)
    return model.create_param(name, shape, initializer, tag)


def add(
    model: ModelHelper, kind: str, inputs: Blobs, outputs: Blobs | None, /, **arguments: Any
) -> Any:
    """Add an operator and return its first output. cuDNN's settings become the engine hint."""
    if arguments.get("use_cudnn") and traits_of(kind).on_cudnn:
        arguments.setdefault("engine", "CUDNN")
    kept = {name: value for name, value in arguments.items() if name not in _CUDNN_SETTINGS}
    return listed(getattr(model.net, kind)(inputs, outputs, **kept))[0]
