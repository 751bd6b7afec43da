"""Places buffers in one block of memory, where those that are never needed together overlap."""

from collections.abc import Sequence

import numpy as np

from predictor.plan.memory import ALIGNMENT, Buffer, round_up
from predictor.plan.steps import Fallback, Step


def plan_arena(steps: Sequence[Step | Fallback]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the arena's size. The largest go first, each as low as it fits."""
    lifetimes = _lifetimes(steps)
    buffers = sorted(lifetimes, key=lambda buffer: -buffer.nbytes)
    first, last = np.array([lifetimes[b] for b in buffers], np.int32).reshape(-1, 2).T.copy()
    starts, ends = np.zeros((2, len(buffers)), np.int64)
    for index, buffer in enumerate(buffers):
        size = round_up(buffer.nbytes, ALIGNMENT)
        [rivals] = np.nonzero((first[:index] <= last[index]) & (last[:index] >= first[index]))
        rivals = rivals[starts[rivals].argsort()]
        floors = np.maximum.accumulate(np.concatenate([[0], ends[rivals]]))
        [gaps] = np.nonzero(floors[:-1] + size <= starts[rivals])
        starts[index] = floors[gaps[0] if len(gaps) else -1]
        ends[index] = starts[index] + size
    return dict(zip(buffers, starts.tolist(), strict=True)), int(ends.max(initial=0))


def _lifetimes(steps: Sequence[Step | Fallback]) -> dict[Buffer, list[int]]:
    """The first and the last step that touch each buffer."""
    lifetimes: dict[Buffer, list[int]] = {}
    for index, step in enumerate(steps):
        for view in step.operands:
            if view and view.buffer.role == "arena":
                lifetimes.setdefault(view.buffer, [index, index])[1] = index
    return lifetimes
