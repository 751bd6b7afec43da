"""Bounded queues that carry blobs from one thread's nets to another's."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from interpreter.executor import UNWRITTEN, Context
from interpreter.gradients import no_gradient, set_rule
from interpreter.registry import operator
from interpreter.schema import Floats
from interpreter.waiting import wait_until
from netdef.formats.minidb import Record
from netdef.tensors import Blob, Tensor, describe, detached


class BlobsQueue:
    """A queue of rows of `width` blobs. Once closed it never blocks, but can still be drained."""

    def __init__(self, capacity: int, width: int) -> None:
        self.capacity, self.width, self.closed = capacity, width, False
        self._rows: deque[list[Blob]] = deque()
        self._changed = threading.Condition()

    def put(self, blobs: Sequence[Blob], give_up: Callable[[], bool] = lambda: False) -> bool:
        """Whether the row went in. As in Caffe2, a closed queue takes rows while it has room."""
        if len(blobs) != self.width:
            raise ValueError(f"the queue takes {self.width} blobs at a time, not {len(blobs)}")
        row = list(map(detached, blobs))
        with self._changed:
            wait_until(
                self._changed, lambda: self.closed or give_up() or len(self._rows) < self.capacity
            )
            if has_room := len(self._rows) < self.capacity:
                self._rows.append(row)
                self._changed.notify_all()
            return has_room

    def get(
        self, timeout: float = 0, give_up: Callable[[], bool] = lambda: False
    ) -> list[Blob] | None:
        """The oldest row, or None if the queue is closed and empty."""
        with self._changed:
            if not wait_until(
                self._changed, lambda: self.closed or give_up() or self._rows, timeout
            ):
                raise ValueError(f"nothing came into the queue in {timeout:g} seconds")
            self._changed.notify_all()
            return self._rows.popleft() if self._rows else None

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()


@dataclass(frozen=True)
class QueueReader:
    """Acts as a database reader, but takes its records from a queue."""

    queue: BlobsQueue
    column: int
    timeout: float
    path = "the queue"

    def take(self, count: int) -> list[Record]:
        values = [_present(self.queue.get(self.timeout))[self.column] for _ in range(count)]
        return [(b"", value if isinstance(value, bytes) else value.flat[0]) for value in values]


@operator("CreateBlobsQueue", "CreateRebatchingQueue", effect="state")
def CreateBlobsQueue(*, capacity: int = 1, num_blobs: int = 1, context: Context) -> BlobsQueue:
    """A queue with room for `capacity` rows of `num_blobs` blobs each."""
    if context.environment.confined:
        raise ValueError("a model may not wait on a queue; run this net in a workspace")
    if min(capacity, num_blobs) < 1:
        raise ValueError("capacity and num_blobs should be positive")
    return BlobsQueue(capacity, num_blobs)


@operator("CloseBlobsQueue", "CloseRebatchingQueue", effect="state")
def CloseBlobsQueue(queue: Blob) -> None:
    """Close a queue, so that nothing blocks on it any more."""
    _as_queue(queue).close()


@operator(effect="state")
def EnqueueBlobs(queue: Blob, *blobs: Blob) -> list[Blob]:
    """Wait for room, and add a row. Fail if the queue is closed and full."""
    if not _as_queue(queue).put(blobs):
        raise ValueError("the queue is closed")
    return [UNWRITTEN] * len(blobs)


@operator(effect="state")
def SafeEnqueueBlobs(queue: Blob, *blobs: Blob) -> list[Blob]:
    """EnqueueBlobs, with a last output that is true where that would fail."""
    return [*[UNWRITTEN] * len(blobs), np.array(not _as_queue(queue).put(blobs))]


@operator(effect="state")
def DequeueBlobs(queue: Blob, *, timeout_secs: float = 0, context: Context) -> list[Blob]:
    """Wait for a row. Fail if the queue is closed and empty, or after any timeout."""
    return _present(_as_queue(queue, context.outputs).get(timeout_secs))


@operator(effect="state")
def SafeDequeueBlobs(queue: Blob, *, num_records: int = 1, context: Context) -> list[Blob]:
    """Up to `num_records` rows, concatenated, and then whether the queue had run out."""
    rows = _take(_as_queue(queue, context.outputs - 1), num_records)
    if not rows:
        return [*[UNWRITTEN] * queue.width, np.array(True)]
    joined = rows[0] if len(rows) == 1 else map(np.concatenate, zip(*rows, strict=True))
    return [*joined, np.array(False)]


@operator(effect="random")
def WeightedSampleDequeueBlobs(
    *queues: Blob, weights: Floats = (), table_idx_blob: int = -1, context: Context
) -> list[Blob]:
    """SafeDequeueBlobs on a queue drawn by weight, whose index may replace one of the blobs."""
    odds = np.array(weights or [1.0] * len(queues))
    if len(odds) != len(queues) or odds.sum() <= 0 or odds.min() < 0:
        raise ValueError("it needs a weight for each queue, none negative and not all zero")
    if table_idx_blob >= context.outputs - 1:
        raise ValueError(f"table_idx_blob is {table_idx_blob}, which is past the queue's blobs")
    choice = int(context.random.choice(len(queues), p=odds / odds.sum()))
    outputs = SafeDequeueBlobs(queues[choice], context=context)
    if table_idx_blob >= 0:
        outputs[table_idx_blob] = np.array([choice], np.int32)
    return outputs


@operator(effect="state")
def EnqueueRebatchingQueue(queue: Blob, *tensors: Tensor, enqueue_batch: bool = False) -> None:
    """Add the tensors as one row, or with `enqueue_batch` a row for each index of axis 0."""
    if enqueue_batch and len({tensor.shape[:1] for tensor in tensors}) > 1:
        raise ValueError("its tensors should all have the same first dimension")
    places: Sequence[Any] = range(len(tensors[0])) if enqueue_batch else [...]
    for place in places:
        if _as_queue(queue).closed or not queue.put(
            [np.asarray(x[place], x.dtype) for x in tensors]
        ):
            raise ValueError("the queue is closed")


@operator(effect="state")
def DequeueRebatchingQueue(queue: Blob, *, num_elements: int = 1, context: Context) -> list[Blob]:
    """That many rows, or fewer once the queue is closed, stacked along a new first axis."""
    rows = _present(_take(_as_queue(queue, context.outputs), num_elements))
    return [np.stack(column) for column in zip(*rows, strict=True)]


@operator(effect="state")
def CreateBlobsQueueDB(
    queue: Blob, *, value_blob_index: int = 0, timeout_secs: float = 0
) -> QueueReader:
    """A reader whose records are the strings that come through a queue."""
    if not 0 <= value_blob_index < _as_queue(queue).width:
        raise ValueError(f"the queue's rows have no blob {value_blob_index}")
    return QueueReader(queue, value_blob_index, timeout_secs)


set_rule(no_gradient, CreateBlobsQueue, CloseBlobsQueue, EnqueueBlobs, SafeEnqueueBlobs)
set_rule(no_gradient, DequeueBlobs, SafeDequeueBlobs, WeightedSampleDequeueBlobs)
set_rule(no_gradient, EnqueueRebatchingQueue, DequeueRebatchingQueue, CreateBlobsQueueDB)


def _as_queue(blob: Blob, width: int | None = None) -> BlobsQueue:
    if not isinstance(blob, BlobsQueue):
        raise ValueError(f"its input should be a queue, but is {describe(blob)}")
    if width not in (None, blob.width):
        raise ValueError(f"the queue gives {blob.width} blobs at a time, not {width}")
    return blob


def _take(queue: BlobsQueue, count: int) -> list[list[Blob]]:
    if count < 1:
        raise ValueError(f"it should take at least one row, not {count}")
    return list(islice(iter(queue.get, None), count))


def _present(taken: list[Blob] | None) -> list[Blob]:
    if not taken:
        raise ValueError("the queue is closed and empty")
    return taken
