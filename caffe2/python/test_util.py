"""A base class and random data for tests."""

import os
import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from caffe2.python import workspace
from netdef.tensors import Tensor


class TestCase(unittest.TestCase):
    """Starts and ends each test with an empty workspace."""

    def setUp(self) -> None:
        self.ws = workspace.Workspace()
        workspace.ResetWorkspace()

    def tearDown(self) -> None:
        workspace.ResetWorkspace()

    def make_tempdir(self) -> Path:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)


def caffe2_flaky(test_method: Any) -> Any:
    """Marks a test that runs only if the environment has CAFFE2_RUN_FLAKY_TESTS=1."""
    wanted = os.environ.get("CAFFE2_RUN_FLAKY_TESTS") == "1"
    return unittest.skipUnless(wanted, "it is marked as flaky")(test_method)


def randBlob(name: object, type: DTypeLike, *dims: int, offset: float = 0.0) -> None:
    workspace.FeedBlob(name, np.asarray(np.random.rand(*dims) + offset, type))


def randBlobFloat32(name: object, *dims: int, offset: float = 0.0) -> None:
    randBlob(name, np.float32, *dims, offset=offset)


def randBlobsFloat32(names: Iterable[object], *dims: int, offset: float = 0.0) -> None:
    for name in names:
        randBlobFloat32(name, *dims, offset=offset)


def numOps(net: Any) -> int:
    return len(net.Proto().op)


def str_compare(a: str | bytes, b: str | bytes, encoding: str = "utf8") -> bool:
    first, second = (text.decode(encoding) if isinstance(text, bytes) else text for text in (a, b))
    return first == second


def rand_array(*dims: int) -> Tensor:
    """Uniform float32 values around zero, from numpy's global generator."""
    return np.asarray(np.random.rand(*dims) - 0.5, np.float32)
