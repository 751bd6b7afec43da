"""A private workspace, with the functions of `caffe2.python.workspace` as its methods."""

import uuid
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from caffe2.python import workspace


class Workspace:
    def __init__(self) -> None:
        self._name = str(uuid.uuid4())
        weakref.finalize(self, _call_in, self._name, workspace.ResetWorkspace)

    @property
    def _ctx(self) -> AbstractContextManager[None]:
        """A context that makes this the current workspace. Exporters use it by this name."""
        return workspace.WorkspaceGuard(self._name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(workspace, name)
        return lambda *args, **kwargs: _call_in(self._name, function, *args, **kwargs)


def _call_in(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with workspace.WorkspaceGuard(name):
        return function(*args, **kwargs)
