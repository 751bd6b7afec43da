"""What scripts reach as `core.C` and `workspace.C`."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

from caffe2._perfkernels.accelerator import accelerate
from caffe2.python._op_schema import OpSchema
from interpreter.handles import WorkspaceHandle
from netdef.formats.db_api import Mode, create_db, registered_dbs

__all__ = [
    "Mode",
    "OpSchema",
    "Predictor",
    "Workspace",
    "create_db",
    "global_init",
    "registered_dbs",
]

has_gpu_support = has_cuda_support = has_hip_support = use_mkldnn = has_mkldnn = False


class _Current:
    def __get__(self, instance: object, owner: type) -> WorkspaceHandle:
        from caffe2.python.workspace import _handle

        return _handle()


class Workspace(WorkspaceHandle):
    """Unlike a `netbrew.Workspace`, it runs the heavy operators on the C kernels."""

    current = _Current()

    def __init__(self, parent: WorkspaceHandle | None = None) -> None:
        """With a parent, it shares the parent's blobs, and keeps any new blob to itself."""
        super().__init__(parent.workspace.environment.child() if parent else None)
        self.workspace.environment.accelerator = accelerate


class BackgroundPlan:
    """A plan that runs in a thread of its own. A failure is logged."""

    def __init__(self, run: Callable[[], object]) -> None:
        self._succeeded = False
        self._thread = threading.Thread(target=self._run, args=[run], daemon=True)
        self._thread.start()

    def _run(self, run: Callable[[], object]) -> None:
        try:
            run()
            self._succeeded = True
        except Exception:
            logging.getLogger(__name__).exception("a plan failed in the background")

    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def is_succeeded(self) -> bool:
        self._thread.join()
        return self._succeeded


def global_init(args: Sequence[str]) -> None:
    """Accept and ignore Caffe2's flags, which tuned its logging and memory."""


def num_cuda_devices() -> int:
    return 0


def benchmark_net(name: str, warmup_runs: int, main_runs: int, run_individual: bool) -> list[float]:
    from caffe2.python.workspace import BenchmarkNet

    return BenchmarkNet(name, warmup_runs, main_runs, run_individual)


def Predictor(init_net: Any, predict_net: Any) -> Any:
    """A predictor whose answers are the workspace's, bit for bit."""
    from caffe2.python._predictor import WorkspacePredictor

    nets = (net.Proto() if hasattr(net, "Proto") else net for net in (init_net, predict_net))
    return WorkspacePredictor(*nets, backend="reference")
