"""What scripts reach as `workspace.Predictor`."""

from typing import Any

from caffe2._perfkernels.accelerator import accelerate
from predictor.predictor import Predictor
from predictor.runtime.reference import Reference


class WorkspacePredictor(Predictor):
    """It runs the net as a script's workspace does, so their answers are the same bit for bit."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state)
        assert isinstance(self._backend, Reference)
        self._backend.accelerator = accelerate
