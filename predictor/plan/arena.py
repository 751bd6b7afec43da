"""Places buffers in one block of memory, overlapping those that are never live together.

Their order is chosen to pack tightly at the current sizes. Each then starts where the buffers below
it end, which is correct for any sizes.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from itertools import count

import numpy as np

from interpreter.symbolic.sizes import Size, hint, key_of, maximum
from predictor.plan.steps import Admit, Block, Branch, Repeat, views_of
from predictor.plan.views import Buffer


def plan_arena(body: Block) -> dict[Buffer, int]:
    """Each arena buffer's offset, from the lowest up."""
    spans = {buffer: span for buffer, span in lifetimes(body).items() if buffer.role == "arena"}
    admitted = (step for step in body.walk() if isinstance(step, Admit))
    phases = {s.newest: phase for phase, step in enumerate(admitted) for s in step.symbols}

    def phase(buffer: Buffer) -> int:
        """When the size becomes known. A late buffer must not move those already in use."""
        size = buffer.room
        return phases[size.newest] if isinstance(size, Size) else 0

    buffers = sorted(spans, key=lambda buffer: (phase(buffer), -hint(buffer.nbytes)))
    starts = _first_fit([hint(b.room) for b in buffers], [spans[b] for b in buffers])
    order = sorted(range(len(buffers)), key=lambda i: (phase(buffers[i]), starts[i]))

    # From each of these times until the next, the placed buffers reach up to this offset.
    times, heights, offsets = [0], [0], {}
    for buffer in map(buffers.__getitem__, order):
        first, last = spans[buffer]
        begin, end = bisect_right(times, first) - 1, bisect_right(times, last + 1)
        below = heights[begin : bisect_left(times, last + 1)]
        offsets[buffer] = maximum(*{key_of(height): height for height in below}.values())
        begin += times[begin] < first
        heights[begin:end] = offsets[buffer] + buffer.room, heights[end - 1]
        times[begin:end] = first, last + 1
    return offsets


def fixed_arena(body: Block, rooms: Mapping[Buffer, int]) -> dict[Buffer, int]:
    """The offsets of buffers that each get a fixed number of bytes, whatever a run's sizes."""
    spans, buffers = lifetimes(body), sorted(rooms, key=lambda buffer: -rooms[buffer])
    starts = _first_fit([rooms[b] for b in buffers], [spans[b] for b in buffers])
    return dict(zip(buffers, starts, strict=True))


def _first_fit(sizes: list[int], spans: list[list[int]]) -> list[int]:
    """Place each buffer in turn at the lowest offset where it fits."""
    first, last = np.array(spans, np.int32).reshape(-1, 2).T.copy()
    starts, ends = np.zeros((2, len(sizes)), np.int64)
    for index, size in enumerate(sizes):
        [rivals] = np.nonzero((first[:index] <= last[index]) & (last[:index] >= first[index]))
        rivals = rivals[starts[rivals].argsort()]
        floors = np.maximum.accumulate(np.concatenate([[0], ends[rivals]]))
        [gaps] = np.nonzero(floors[:-1] + size <= starts[rivals])
        starts[index] = floors[gaps[0] if len(gaps) else -1]
        ends[index] = starts[index] + size
    return list(starts.tolist())


def lifetimes(body: Block) -> dict[Buffer, list[int]]:
    """The first and the last step that use each buffer, numbered in the order of `walk`."""
    spans: dict[Buffer, list[int]] = {}
    clock, now = count(), 0

    def visit(block: Block) -> list[Buffer]:
        nonlocal now
        touched = []
        for step in block.steps:
            start = now = next(clock)
            for view in views_of(step):
                touched.append(view.buffer.same_as or view.buffer)
                spans.setdefault(touched[-1], [now, now])[1] = now
            if isinstance(step, Branch):
                touched += visit(step.then) + visit(step.otherwise)
            elif isinstance(step, Repeat):
                touched += (inside := visit(step.body))
                for buffer in inside:  # the next iteration rereads what came before the loop
                    if spans[buffer][0] < start or buffer.role == "variable":
                        spans[buffer] = [min(spans[buffer][0], start), now]
        return touched

    visit(body)
    return spans
