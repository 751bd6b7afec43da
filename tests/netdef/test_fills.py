import numpy as np
import pytest

from interpreter.workspace import Workspace
from netdef.errors import InputError
from netdef.fills import fill_operators
from netdef.proto import NetDef
from netdef.tensors import Int8Tensor
from tests.support.stored import EVERY_TYPE

TENSORS = {
    **EVERY_TYPE,
    "precise": np.array([0.1, 1e300]),
    "extremes": np.array([-(2**63), 2**63 - 1]),
    "strings": np.array([b"cat", b"\xff\0"], object),
}


def refilled(blob):
    workspace = Workspace()
    workspace.run(NetDef(op=fill_operators("x", blob)).SerializeToString())
    return workspace["x"]


@pytest.mark.parametrize("name", TENSORS)
def test_fills_recreate_a_tensor_exactly(name):
    np.testing.assert_array_equal(refilled(TENSORS[name]), TENSORS[name], strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_fills_keep_a_quantised_tensor_s_grid(dtype):
    blob = refilled(Int8Tensor(np.array([1, 200], dtype), 0.25, 3))
    assert (blob.data.dtype, blob.data.tolist()) == (dtype, [1, 200])
    assert (blob.scale, blob.zero_point) == (0.25, 3)


def test_a_type_that_caffe2_lacks_is_refused():
    with pytest.raises(InputError, match=r"'x' is complex64\[1\]"):
        fill_operators("x", np.zeros(1, np.complex64))
