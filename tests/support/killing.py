"""Killing a process at each of its file operations in turn."""

import os
import shutil
import signal
import sys
import warnings
from itertools import count

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

_OPERATIONS = {
    *("open", "mkdir", "write", "writelines", "flush", "fsync", "truncate"),
    *("chmod", "replace", "rename", "unlink", "flock"),
}


def killed_at_each_step(action, folder):
    """Yield after each kill of `action`, which starts every time from `folder` as it is now."""
    before = shutil.copytree(folder, folder.with_name(f"{folder.name}.before"))
    for step in count():
        shutil.rmtree(folder)
        shutil.copytree(before, folder)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # the child needs no thread of ours
            child = os.fork()
        if not child:
            _run_until(step, action)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == 0:
            assert step > 5, "the action's file operations were not seen"
            return
        assert status == -signal.SIGKILL
        yield step


def contents(folder):
    """All files, hidden ones too."""
    files = filter(os.path.isfile, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _run_until(step, action):
    steps = count()

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in _OPERATIONS:
            in_memory = type(function.__self__).__name__ in ("str", "bytes", "BytesIO", "StringIO")
            if not in_memory and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.setprofile(watch)
        action()
        os._exit(0)
    finally:
        os._exit(1)
