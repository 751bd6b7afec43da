"""The name prefix and the device that operators get while a net is built.

Both are context variables, so each thread and each asyncio task has its own.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from netdef.proto import DeviceOption

Value = TypeVar("Value")

SEPARATOR = "/"

_prefix: ContextVar[str] = ContextVar("prefix", default="")
_device: ContextVar[DeviceOption | None] = ContextVar("device", default=None)


def require(condition: object, message: str) -> None:
    """Refuse a misuse of the builder with the AssertionError that Caffe2's scripts expect."""
    if not condition:
        raise AssertionError(message)


@contextmanager
def setting(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def current_prefix() -> str:
    return _prefix.get()


def current_device() -> DeviceOption | None:
    return _device.get()


def scoped(name: str | bytes) -> str:
    return current_prefix() + (name.decode() if isinstance(name, bytes) else name)


def name_scope(prefix: str, reset: bool = False) -> AbstractContextManager[None]:
    """Put `prefix/` before the blob names that are given as strings. `reset` drops outer ones."""
    require(isinstance(prefix, str), f"a name scope is a string, not {type(prefix).__name__}")
    outer = "" if reset else current_prefix()
    return setting(_prefix, outer + prefix + SEPARATOR if prefix else outer)


def device_scope(
    scope: DeviceOption | None, node_name: str | None = None
) -> AbstractContextManager[None]:
    """Record a device on new operators. The node and `extra_info` come from outer scopes too."""
    require(
        isinstance(scope, DeviceOption) or (scope is None and node_name),
        f"a device scope takes a DeviceOption or a node's name, not {type(scope).__name__}",
    )
    device, outer = DeviceOption(node_name=node_name), current_device() or DeviceOption()
    device.MergeFrom(scope or DeviceOption())
    if node := node_name or device.node_name or outer.node_name:
        device.node_name = node
    device.extra_info[:] = sorted([*device.extra_info, *outer.extra_info])
    return setting(_device, device)


def no_device_scope() -> AbstractContextManager[None]:
    return setting(_device, None)
