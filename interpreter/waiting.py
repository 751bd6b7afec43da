"""Waiting for another thread, in a way that a failure elsewhere or Ctrl-C can end."""

import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar

from netdef.errors import OperatorError

POLL_SECONDS = 0.05

cancellation: ContextVar[Sequence[BaseException]] = ContextVar("cancellation", default=())
"""The errors so far in the plan that this thread belongs to."""


def check_cancelled() -> None:
    # Python would wait at exit for a thread that nothing will wake any more.
    crashed = hasattr(sys, "last_value") and not threading.main_thread().is_alive()
    if crashed or cancellation.get():
        raise OperatorError("it was cancelled")


def wait_until(
    condition: threading.Condition, ready: Callable[[], object], timeout: float = 0
) -> bool:
    """Whether `ready` came true in time. The caller holds `condition`. Timeout 0 waits forever."""
    deadline = time.monotonic() + timeout if timeout > 0 else math.inf
    while not ready():
        check_cancelled()
        if (left := deadline - time.monotonic()) <= 0:
            return False
        condition.wait(min(left, POLL_SECONDS))
    return True
