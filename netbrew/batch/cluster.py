"""The same answers from the workers of a Dask cluster, which need share no files with us."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.comm.addressing import get_address_host_port

from netbrew.batch.classifier import Answer, Classifier, Setup
from netbrew.batch.samples import Sample
from netbrew.data.parallel import results_in_order
from netdef.errors import InputError, NetbrewError

_LEAST_AHEAD = 8


class _ModelOnWorker(WorkerPlugin):
    """The scheduler gives this to every worker once, also to one that joins later."""

    def __init__(self, job: Setup) -> None:
        self.job = job

    def setup(self, worker: object) -> None:
        self.classifier = Classifier(self.job)


def answers_from(
    address: str, setup: Setup, batches: Iterable[Sequence[Sample]]
) -> Iterator[list[Answer]]:
    """Answer each batch, in order. Dask gives a lost worker's batches to the others."""
    name = f"netbrew-{secrets.token_hex(8)}"
    with _connected(address) as client:
        client.register_plugin(_ModelOnWorker(setup), name=name)
        try:
            ahead = max(_LEAST_AHEAD, 2 * sum(client.nthreads().values()))
            futures = (client.submit(_Task(name, batch), pure=False) for batch in batches)
            yield from results_in_order(futures, ahead)
        except KilledWorker as error:
            raise NetbrewError(f"workers keep dying, perhaps for lack of memory: {error}") from None
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(name)


def _connected(address: str) -> Client:
    try:
        get_address_host_port(address)
        return Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (ValueError, OSError) as error:
        raise InputError(
            f"cannot use the scheduler {address!r}, which should be like tcp://HOST:8786: {error}"
        ) from None


class _Task:
    """Holds its batch, because Dask would look for keys and tasks inside an argument."""

    def __init__(self, plugin: str, batch: Sequence[Sample]) -> None:
        self.plugin, self.batch = plugin, batch

    def __call__(self) -> list[Answer]:
        classifier = cast(_ModelOnWorker, get_worker().plugins[self.plugin]).classifier
        return classifier.answer(classifier.prepare(self.batch))
