"""Mapping over a stream with threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Pending(Protocol[Result_co]):
    def result(self) -> Result_co: ...


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int
) -> Iterator[Result]:
    """Like `map`, but `workers` threads work on up to `ahead` items before they are asked for."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="netbrew-data")
    try:
        yield from results_in_order((pool.submit(function, item) for item in items), ahead)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def results_in_order(futures: Iterable[Pending[Result]], ahead: int) -> Iterator[Result]:
    """The results of a lazy stream of futures, keeping `ahead` more of them under way."""
    waiting: deque[Pending[Result]] = deque()
    for future in _ending_in_its_error(futures):
        waiting.append(future)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def in_groups(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Consecutive lists of `size` items. The last may be shorter."""
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group


def _ending_in_its_error(futures: Iterable[Pending[Result]]) -> Iterator[Pending[Result]]:
    """Turn an error in the stream into a last, failed future, so earlier results come first."""
    try:
        yield from futures
    except Exception as error:
        failure: Future[Result] = Future()
        failure.set_exception(error)
        yield failure
