"""What scripts reach as `core.C` and `workspace.C`."""

from collections.abc import Sequence
from typing import Any

from interpreter.handles import WorkspaceHandle as Workspace
from netdef.formats.db_api import Mode, create_db, registered_dbs

__all__ = ["Mode", "Predictor", "Workspace", "create_db", "global_init", "registered_dbs"]

has_gpu_support = has_cuda_support = has_hip_support = use_mkldnn = False


def global_init(args: Sequence[str]) -> None:
    """Accept Caffe2's flags. They tuned its logging and memory, and mean nothing here."""


def Predictor(init_net: Any, predict_net: Any) -> Any:
    """A predictor whose answers are the workspace's, bit for bit."""
    from predictor.predictor import Predictor

    nets = (net.Proto() if hasattr(net, "Proto") else net for net in (init_net, predict_net))
    return Predictor(*nets, backend="reference")
