"""Threads that fetch arrays, cut them into batches, and queue those for a net."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from caffe2.python import core, scope, workspace
from caffe2.python.parallel_workers import GlobalWorkerCoordinator, WorkerCoordinator
from interpreter.ops.queues import BlobsQueue
from netdef.errors import InputError
from netdef.tensors import Tensor, as_tensor

_READY_BATCHES = 4


class BatchFeeder:
    """Takes chunks of any size from its source's buffer, and fills the queue that a net reads."""

    def __init__(
        self,
        names: Sequence[str],
        source: str,
        chunks: BlobsQueue,
        batch_size: int,
        batch_axes: Sequence[int] | None,
        timeout: float,
    ) -> None:
        self._names, self._chunks, self._timeout = list(names), chunks, timeout
        self._batch_size, self._axes = batch_size, batch_axes
        self._namescope = scope.CurrentNameScope()
        self._queue_name = core.ScopedBlobReference(f"{names[0]}_c2queue_{source}")
        self._batches = BlobsQueue(_READY_BATCHES, len(names))
        self._held: list[Sequence[Tensor]] = []
        self._inputs = 0
        workspace.FeedBlob(self._queue_name, self._batches)

    def connect(self, net: Any) -> None:
        net.DequeueBlobs(self._queue_name, self._names, timeout_secs=float(self._timeout))

    def fetch(self, fetch_fun: Callable[[int, int], Any], worker_id: int) -> None:
        if (fetched := fetch_fun(worker_id, self._batch_size)) is None:
            return
        chunk = list(map(as_tensor, fetched))
        if len(chunk) != len(self._names):
            raise InputError(f"the fetcher gave {len(chunk)} arrays for the blobs {self._names}")
        if self._axes and len(set(map(np.size, chunk, self._axes))) > 1:
            raise InputError("the fetcher's arrays should all hold the same number of examples")
        self._chunks.put(chunk, give_up=self._stopped)
        self._inputs += len(chunk[0])

    def enqueue(self) -> None:
        if not self._axes:
            if chunk := self._chunks.get(give_up=self._stopped):
                self._batches.put(chunk)
            return
        size, axes = self._batch_size, self._axes
        while sum(chunk[0].shape[axes[0]] for chunk in self._held) < size:
            if not (chunk := self._chunks.get(give_up=self._stopped)):
                return
            self._held.append(chunk)
        columns = zip(zip(*self._held, strict=True), axes, strict=True)
        cut = [np.split(np.concatenate(parts, axis), [size], axis) for parts, axis in columns]
        self._held = [[rest for _, rest in cut]]
        self._batches.put([batch for batch, _ in cut])

    def stop(self) -> None:
        self._batches.close()

    def _stopped(self) -> bool:
        return self._batches.closed


class GlobalCoordinator(GlobalWorkerCoordinator):
    def get_queue(self, queue_name: str, max_buffered_batches: int, width: int) -> BlobsQueue:
        """A source's queue of chunks, shared by all the replicas that name the same source."""
        for each in self._coordinators:
            if each._worker_name == queue_name and each._state._chunks.width == width:
                shared: BlobsQueue = each._state._chunks
                return shared
        return BlobsQueue(max_buffered_batches, width)

    def reset_data_input(self, namescope: str, name: str, net: Any, batch_size: int) -> None:
        """Let another net read from a source, in batches of another size."""
        for each in self._coordinators:
            if (each._worker_name, each._state._namescope) == (name, namescope):
                each._state._batch_size = batch_size
                each._state.connect(net)


global_coordinator = GlobalCoordinator()


def get_worker_ids(num_workers: int) -> list[int]:
    return list(range(num_workers))


def init_data_input_workers(
    net: Any,
    input_blob_names: Sequence[str],
    fetch_fun: Callable[[int, int], Any],
    batch_size: int,
    num_worker_threads: int = 2,
    input_source_name: str = "train",
    max_buffered_batches: int = 800,
    init_fun: Callable[..., object] | None = None,
    external_loggers: Sequence[Any] | None = None,
    dont_rebatch: bool = False,
    batch_columns: Sequence[int] | None = None,
    timeout: float = 600,
) -> GlobalCoordinator:
    """Make the net dequeue a batch. Threads call `fetch_fun(worker_id, batch_size)` for arrays."""
    name, width = input_source_name, len(input_blob_names)
    chunks = global_coordinator.get_queue(name, max_buffered_batches, width)
    axes = None if dont_rebatch else batch_columns or [0] * width
    feeder = BatchFeeder(input_blob_names, name, chunks, batch_size, axes, timeout)
    feeder.connect(net)
    ids = [global_coordinator.get_new_worker_id() for _ in range(num_worker_threads)]
    coordinator = WorkerCoordinator(name, ids, init_fun, feeder, feeder.stop)
    for worker_id in ids:
        fetch = partial(feeder.fetch, fetch_fun, worker_id)
        coordinator._add_worker(fetch, "fetcher_time", external_loggers)
    coordinator._add_worker(feeder.enqueue)
    global_coordinator.add(coordinator)
    return global_coordinator
