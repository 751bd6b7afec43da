"""Immediate mode: each operator that is made also runs at once, in a workspace of its own."""

from typing import Any

from interpreter.handles import WorkspaceHandle
from netbrew.builder.references import watchers
from netdef.errors import NetbrewError
from netdef.proto import OperatorDef

_workspace: WorkspaceHandle | None = None


def _handle() -> WorkspaceHandle:
    if _workspace is None:
        raise NetbrewError("immediate mode is off: call StartImmediate first")
    return _workspace


def IsImmediate() -> bool:
    return _workspace is not None


def StartImmediate(i_know: bool = False) -> None:
    global _workspace
    _workspace = WorkspaceHandle()
    watchers.add(RunOperatorImmediate)


def StopImmediate() -> None:
    global _workspace
    _workspace = None
    watchers.discard(RunOperatorImmediate)


def RunOperatorImmediate(op: OperatorDef) -> None:
    _handle().workspace.run(op)


def ImmediateBlobs() -> list[str]:
    return sorted(_handle().workspace)


def FetchImmediate(name: object) -> Any:
    return _handle().fetch_blob(name)


def FeedImmediate(name: object, arr: Any, device_option: object = None) -> bool:
    return _handle().feed_blob(name, arr)
