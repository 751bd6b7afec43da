"""Blobs' names as objects, and operators made from them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from netbrew.builder.scopes import SEPARATOR, current_device, scoped
from netdef.arguments import make_operator
from netdef.proto import Argument, DeviceOption, OperatorDef

if TYPE_CHECKING:
    from netbrew.builder.net_blobs import NetBlobs


class BlobReference:
    """A blob's full name, which no scope changes, and the net that it came from.

    It equals and hashes like that name. `blob.Relu()` is `net.Relu(blob)`.
    """

    def __init__(self, name: object, net: "NetBlobs | None" = None) -> None:
        self._name = name.decode() if isinstance(name, bytes) else str(name)
        self._net = net
        self.meta: dict[str, Any] = {}

    def Net(self) -> Any:
        return self._net

    def GetNameScope(self) -> str:
        return self._name[: self._name.rfind(SEPARATOR) + 1]

    def GetUnscopedName(self) -> str:
        return self._name.rpartition(SEPARATOR)[2]

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind.startswith("_") or self._net is None:
            raise AttributeError(f"{kind}: only a blob that came from a net can add operators")
        add = getattr(self._net, kind)

        def add_with_this_first(inputs: Blobs | None = None, *args: Any, **kwargs: Any) -> Any:
            return add([self, *references(inputs or [])], *args, **kwargs)

        return add_with_this_first

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlobName) and self._name == BlobReference(other)._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __lt__(self, other: object) -> bool:
        return self._name < str(other)

    def __add__(self, suffix: str) -> "BlobReference":
        return BlobReference(self._name + _text(suffix), self._net)

    def __radd__(self, prefix: str) -> "BlobReference":
        return BlobReference(_text(prefix) + self._name, self._net)

    def __format__(self, specification: str) -> str:
        return format(self._name, specification)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'


BlobName: TypeAlias = str | bytes | BlobReference
Blobs: TypeAlias = BlobName | Sequence[BlobName]


def reference(name: BlobName, net: "NetBlobs | None" = None) -> BlobReference:
    """A reference to a name in the current name scope. A BlobReference is returned as it is."""
    if isinstance(name, BlobReference):
        return name
    if not isinstance(name, str | bytes):
        raise TypeError(f"a blob is named by a string or a BlobReference, not by {name!r:.60}")
    return BlobReference(scoped(name), net)


def references(blobs: Blobs) -> list[BlobReference]:
    return [reference(blob) for blob in listed(blobs)]


def listed(blobs: Any) -> list[Any]:
    """One thing or several, as a list."""
    several = isinstance(blobs, Iterable) and not isinstance(blobs, str | bytes)
    return list(blobs) if several else [blobs]


watchers: set[Callable[[OperatorDef], None]] = set()
"""Callbacks that receive every operator that `create_operator` makes."""


def create_operator(
    operator_type: str,
    inputs: Blobs,
    outputs: Blobs,
    name: str = "",
    control_input: Blobs | None = None,
    device_option: DeviceOption | None = None,
    arg: Iterable[Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    random_seed: int | None = None,
    **arguments: Any,
) -> OperatorDef:
    """An operator in the current scopes, with any further keywords as its arguments."""
    reads, writes = map(str, references(inputs)), map(str, references(outputs))
    op = make_operator(operator_type, reads, writes, **arguments)
    op.MergeFrom(
        OperatorDef(
            name=name,
            control_input=map(str, references(control_input or [])),
            device_option=device_option or current_device(),
            arg=arg,
            engine=engine,
            debug_info=debug_info,
        )
    )
    if random_seed is not None:
        op.device_option.random_seed = random_seed
    for watch in watchers:
        watch(op)
    return op


def _text(affix: object) -> str:
    if not isinstance(affix, str):
        raise RuntimeError(f"only a string can be added to a blob's name, not {affix!r:.60}")
    return affix
