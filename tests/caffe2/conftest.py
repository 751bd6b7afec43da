import pytest

from caffe2.python import workspace


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.ResetWorkspace()
