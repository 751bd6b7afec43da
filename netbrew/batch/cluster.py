"""Classifying on the workers of a Dask cluster, which need no shared file system."""

import logging
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.comm.addressing import get_address_host_port
from distributed.utils import silence_logging_cmgr

from netbrew.batch.classifier import Answer, Classifier, Setup
from netbrew.batch.samples import Sample
from netbrew.data.parallel import results_in_order
from netdef.errors import InputError, NetbrewError

_LEAST_AHEAD = 8
_MOST_SENDINGS = 4  # attempts for one batch, which is lost if its worker dies
_LOOK_EVERY = 0.25  # seconds
_HOW_TO_RESUME = "Once that is mended, run the same command again to go on"


class _ModelOnWorker(WorkerPlugin):
    """Loads the model once on every worker, including those that join later."""

    def __init__(self, job: Setup) -> None:
        self.job = job

    def setup(self, worker: object) -> None:
        self.classifier = Classifier(self.job)


def answers_from(
    address: str, setup: Setup, batches: Iterable[Sequence[Sample]]
) -> Iterator[list[Answer]]:
    """Answer each batch, in order. A lost worker's batches go to the others."""
    # Dask logs a traceback for each lost connection. We report failures in one line.
    with silence_logging_cmgr(logging.CRITICAL), _connected(address) as client:
        cluster = _Cluster(client, address)
        with cluster.holding(setup):
            ahead = max(_LEAST_AHEAD, 2 * cluster.wait_for_threads())
            yield from results_in_order((_Pending(cluster, batch) for batch in batches), ahead)


def _connected(address: str) -> Client:
    try:
        get_address_host_port(address)
        return Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (ValueError, OSError) as error:
        raise InputError(
            f"cannot use the scheduler {address!r}, which should be like tcp://HOST:8786: {error}"
        ) from None


class _Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self._client: Any = client
        self.address, self._plugin = address, f"netbrew-{secrets.token_hex(8)}"
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))

    @contextmanager
    def holding(self, setup: Setup) -> Iterator[None]:
        """Within the block, every worker has the model."""
        try:
            self._client.register_plugin(_ModelOnWorker(setup), name=self._plugin)
            yield
        except OSError:
            self._count_threads()  # if the scheduler is gone, report that instead
            raise
        finally:
            if self._client.status == "running":
                with suppress(OSError):
                    self._client.unregister_worker_plugin(self._plugin)

    def send(self, batch: Sequence[Sample]) -> Any:
        """Submit a batch as scattered data, which the scheduler does not keep. None on failure."""
        if self._client.status != "running":
            return None
        try:
            data = self._client.scatter(_Parcel(batch), hash=False, timeout=_LOOK_EVERY)
            return self._client.submit(_answer, self._plugin, data, pure=False)
        except Exception:  # Dask raises many types if a worker or the scheduler dies here
            self.wait_for_threads()
            return None

    def wait_for_threads(self) -> int:
        """The workers' total number of threads. If there are no workers, wait for one."""
        deadline = time.monotonic() + self._patience
        while not (threads := self._count_threads()):
            if time.monotonic() > deadline:
                raise NetbrewError(
                    f"the Dask scheduler at {self.address} has had no workers for "
                    f"{self._patience:g} s. {_HOW_TO_RESUME}"
                )
            time.sleep(_LOOK_EVERY)
        return threads

    def _count_threads(self) -> int:
        if self._client.status == "running":
            with suppress(Exception):
                return sum(self._client.nthreads(callback_timeout=self._patience).values())
        raise NetbrewError(f"the Dask scheduler at {self.address} is gone. {_HOW_TO_RESUME}")


class _Pending:
    """A submitted batch. It is kept for resending, since Dask cannot recompute scattered data."""

    def __init__(self, cluster: _Cluster, batch: Sequence[Sample]) -> None:
        self._cluster, self._batch = cluster, batch
        self._future = cluster.send(batch)

    def result(self) -> list[Answer]:
        for _ in range(_MOST_SENDINGS):
            if self._future is not None:
                with suppress(CancelledError, KilledWorker, OSError):
                    return self._awaited()
            self._cluster.wait_for_threads()
            self._future = self._cluster.send(self._batch)
        raise NetbrewError(
            f"the workers of {self._cluster.address} keep dying, perhaps for lack of memory. "
            + _HOW_TO_RESUME
        )

    def _awaited(self) -> list[Answer]:
        done = threading.Event()
        self._future.add_done_callback(lambda _: done.set())
        while not done.wait(_LOOK_EVERY):
            self._cluster.wait_for_threads()
        return cast(list[Answer], self._future.result())


@dataclass
class _Parcel:
    """Wraps a batch, because Dask would scatter a list item by item."""

    batch: Sequence[Sample]


def _answer(plugin: str, parcel: _Parcel) -> list[Answer]:
    classifier = cast(_ModelOnWorker, get_worker().plugins[plugin]).classifier
    return classifier.answer(classifier.prepare(parcel.batch))
