"""Running a model's init net."""

import numpy as np

from interpreter.executor import Environment, Step
from netdef.model import Model
from netdef.tensors import Blob, read_only


def weights_of(model: Model) -> dict[str, Blob]:
    """Every blob that the init net fills. The arrays are read-only, and may be the model's own."""
    init, blobs = model.init, dict[str, Blob]()
    environment = Environment(blobs, seed=0, folder=model.folder)
    with np.errstate(all="ignore"):
        for position, op in enumerate(init.outline.op):
            if position in init.tensors:
                blobs[op.output[0]] = init.tensors[position]
            else:
                Step(op, position).run(environment)
    return {name: read_only(b) if isinstance(b, np.ndarray) else b for name, b in blobs.items()}
