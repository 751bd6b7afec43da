"""What scripts reach as `workspace.Predictor`."""

from typing import Any

import numpy as np

from caffe2._perfkernels.accelerator import accelerate
from netdef.tensors import Blob
from predictor.predictor import Predictor
from predictor.runtime.reference import Reference
from predictor.signature import Inputs


class WorkspacePredictor(Predictor):
    """Runs the net as a script's workspace does, so their results match bit for bit."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state)
        assert isinstance(self._backend, Reference)
        self._backend.accelerator = accelerate

    def _bind(self, inputs: Inputs) -> dict[str, Blob]:
        """Bind new views, so that a weight which the caller may change is never kept packed."""
        feeds = super()._bind(inputs)
        return {name: x.view() if isinstance(x, np.ndarray) else x for name, x in feeds.items()}
