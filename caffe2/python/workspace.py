"""The current workspace."""

from typing import Any

from interpreter.workspace import Workspace
from netdef.errors import NetbrewError

_current = [Workspace()]


def ResetWorkspace(root_folder: str = ".") -> bool:
    _current[0] = Workspace(folder=root_folder)
    return True


def FeedBlob(name: object, arr: Any, device_option: object = None) -> bool:
    _current[0][name] = arr
    return True


def FetchBlob(name: object) -> Any:
    if name not in _current[0]:
        raise NetbrewError(f"there is no blob {str(name)!r}")
    blob = _current[0][name]
    return blob.copy() if hasattr(blob, "copy") else blob


def RunNetOnce(net: Any) -> bool:
    _current[0].run(net)
    return True


RunOperatorOnce = RunNetOnce


def Predictor(init_net: Any, predict_net: Any) -> Any:
    from predictor.predictor import Predictor

    return Predictor(init_net, predict_net, backend="reference")
