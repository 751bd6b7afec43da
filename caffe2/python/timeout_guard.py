"""Ending a process that is stuck."""

import faulthandler
import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 10


def _die(timeout_secs: float) -> None:
    """Interrupt the process as Ctrl-C would, and abort it if that does not end it."""
    logging.getLogger("timeout_guard").error("a call did not finish in %s seconds", timeout_secs)
    faulthandler.dump_traceback(2)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(_GRACE_SECONDS)
    os.abort()


def _watch(timeout_secs: float) -> threading.Timer:
    timer = threading.Timer(timeout_secs, _die, [timeout_secs])
    timer.daemon = True
    timer.start()
    return timer


@contextmanager
def CompleteInTimeOrDie(timeout_secs: float) -> Iterator[None]:
    timer = _watch(timeout_secs)
    try:
        yield
    finally:
        timer.cancel()


def EuthanizeIfNecessary(timeout_secs: float = 120) -> None:
    """End the process if it is still running after that time."""
    _watch(timeout_secs)
