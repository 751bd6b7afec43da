"""A base class and random data for tests."""

import tempfile
import unittest
from pathlib import Path

import numpy as np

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


def rand_array(*dims: int) -> Tensor:
    """Uniform float32 values around zero, from numpy's global generator."""
    return np.asarray(np.random.rand(*dims) - 0.5, np.float32)
