"""What scripts reach as `workspace.Predictor`."""

from typing import Any

import numpy as np

from caffe2._perfkernels.accelerator import accelerate
from interpreter.registry import traits_of
from netdef.dataflow import all_operators, written_blobs
from netdef.tensors import Blob
from predictor.predictor import Predictor
from predictor.runtime.reference import Reference
from predictor.signature import Inputs


class WorkspacePredictor(Predictor):
    """Runs the net as a script's workspace does: the same bits, and its updates last."""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state)
        assert isinstance(self._backend, Reference)
        self._backend.accelerator = accelerate
        signature, filled = self._signature, self._recipe.filled
        ops = list(all_operators(signature.net))
        totals = [name for op in ops if traits_of(op.type).accumulates for name in op.output]
        self._backend.remembered = frozenset([*filled, *totals])
        # After the first input, a single zero that the net updates is a state, not a placeholder.
        written = written_blobs(signature.net.op)
        for name in signature.inputs[1:]:
            if name in filled and name in written:
                signature.inputs.remove(name)
                signature.weights[name] = filled[name]

    def _bind(self, inputs: Inputs) -> dict[str, Blob]:
        """Bind new views, so that a weight which the caller may change is never kept packed."""
        feeds = super()._bind(inputs)
        return {name: x.view() if isinstance(x, np.ndarray) else x for name, x in feeds.items()}
