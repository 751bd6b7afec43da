"""Settings that hold for every dataset and transform."""

from netbrew.data import randomness
from netbrew.data.arguments import check_count

__all__ = ["get_num_parallel_workers", "get_seed", "set_num_parallel_workers", "set_seed"]

_seed: int | None = None
_workers = 1


def set_seed(seed: int | None) -> None:
    """Make shuffling and random transforms repeatable. `None` makes them random again."""
    global _seed
    if seed is not None:
        check_count("seed", seed, least=0)
    _seed = seed
    randomness.restart(seed)


def get_seed() -> int | None:
    """The seed that was set, if any."""
    return _seed


def set_num_parallel_workers(num: int) -> None:
    """Set the default number of threads for a step."""
    global _workers
    _workers = check_count("num", num)


def get_num_parallel_workers() -> int:
    """The default number of threads for a step."""
    return _workers
