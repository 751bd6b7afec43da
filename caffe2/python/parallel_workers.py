"""Threads that call a function over and over, and are started and stopped together."""

import atexit
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

log = logging.getLogger("parallel_workers")

_JOIN_SECONDS = 5  # a worker may be stuck in its user's code


class WorkerCoordinator:
    """A named group of worker threads. If one of them fails, they all stop."""

    def __init__(
        self,
        worker_name: str,
        worker_ids: list[int],
        init_fun: Callable[..., object] | None,
        state: Any = None,
        shutdown_fun: Callable[[], object] | None = None,
    ) -> None:
        self._worker_name, self._worker_ids, self._state = worker_name, worker_ids, state
        self._init_fun, self._shutdown_fun = init_fun, shutdown_fun
        self._active, self._started = True, False
        self._workers: list[threading.Thread] = []

    def is_active(self) -> bool:
        return self._active

    def get_worker_ids(self) -> list[int]:
        return self._worker_ids

    def init(self, global_coordinator: "GlobalWorkerCoordinator") -> None:
        if self._init_fun and not self._started:
            self._init_fun(self, global_coordinator)

    def _add_worker(
        self, work: Callable[[], object], metric: str = "", loggers: Sequence[Any] | None = None
    ) -> None:
        def repeat() -> None:
            try:
                while self._active:
                    began = time.perf_counter()
                    work()
                    for logger in loggers or ():
                        spent = time.perf_counter() - began
                        logger.log(Counter({metric: spent, f"{metric}_count": 1}))
            except Exception:
                log.exception("a worker of %r failed, so they all stop", self._worker_name)
                self._stop()

        self._workers.append(threading.Thread(target=repeat, name=self._worker_name, daemon=True))

    def _start(self) -> None:
        if self._active and not self._started:
            self._started = True
            for worker in self._workers:
                worker.start()

    def _stop(self) -> None:
        running, self._active = self._active and self._started, False
        if self._shutdown_fun and running:
            self._shutdown_fun()

    def _wait_finish(self) -> bool:
        others = [w for w in self._workers if w.is_alive() and w is not threading.current_thread()]
        for worker in others:
            worker.join(_JOIN_SECONDS)
        return not any(worker.is_alive() for worker in others)


class GlobalWorkerCoordinator:
    """All the workers of a process. They are stopped when it exits."""

    def __init__(self) -> None:
        self._coordinators: list[WorkerCoordinator] = []
        self._fetcher_id_seq = 0
        atexit.register(self.stop)

    def add(self, coordinator: WorkerCoordinator) -> None:
        self._coordinators.append(coordinator)

    def get_new_worker_id(self) -> int:
        self._fetcher_id_seq += 1
        return self._fetcher_id_seq - 1

    def get_worker_ids(self) -> list[int]:
        return list(range(self._fetcher_id_seq))

    def start(self) -> None:
        for coordinator in self._coordinators:
            coordinator.init(self)
        for coordinator in self._coordinators:
            coordinator._start()

    def stop(self) -> bool:
        """Stop all workers, and return whether every thread ended."""
        return self._retire(self._coordinators)

    def stop_coordinator(self, worker_name: str) -> None:
        self._retire([each for each in self._coordinators if each._worker_name == worker_name])

    def _retire(self, chosen: Sequence[WorkerCoordinator]) -> bool:
        self._coordinators = [each for each in self._coordinators if each not in chosen]
        for coordinator in chosen:
            coordinator._stop()
        ended = [coordinator._wait_finish() for coordinator in chosen]
        return all(ended)


global_coordinator = GlobalWorkerCoordinator()


def init_workers(
    worker_fun: Callable[[int], object],
    num_worker_threads: int = 2,
    worker_name: str = "train",
    init_fun: Callable[..., object] | None = None,
    external_loggers: Sequence[Any] | None = None,
    shutdown_fun: Callable[[], object] | None = None,
) -> GlobalWorkerCoordinator:
    """Create threads that each repeat `worker_fun(worker_id)` once the result is started."""
    ids = [global_coordinator.get_new_worker_id() for _ in range(num_worker_threads)]
    coordinator = WorkerCoordinator(worker_name, ids, init_fun, shutdown_fun=shutdown_fun)
    for worker_id in ids:
        coordinator._add_worker(partial(worker_fun, worker_id), "worker_time", external_loggers)
    global_coordinator.add(coordinator)
    return global_coordinator
