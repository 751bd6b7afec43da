"""What PyTorch exported for Caffe2, and ONNX does not allow."""

import numpy as np
import pytest

import netbrew
from tests.support.onnx_models import normal

X = normal(2, 4, 3)
WEIGHTS = {
    "s": np.float32([1, 2, 3]),
    "c": np.float32([1, 2, 3, 4]),
    "i": np.int64([1, 1, 0]),
    "j": np.int64([3, -1, 0]),
    "twice": np.int64([2, -1, 4, -1]),
    "one": np.array(1, np.int64),
    "zero": np.array(0, np.float32),
}
S, C, I, J = (WEIGHTS[name] for name in "scij")  # noqa: E741


def standard(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.5)


def added():
    np.add.at(y := X.copy(), (I, J), S)
    return y


def aten(operator, inputs, attributes=""):
    return f'y = ATen <operator = "{operator}"{attributes}> ({inputs})'


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("r = Relu(x) y = Equal(x, r)", X >= 0),
        ("y = Expand(x, twice)", np.stack([X, X])),
        (aten("cumsum", "x", ", dim = 1"), X.cumsum(1)),
        (aten("transpose", "x", ", dim0 = 0, dim1 = -1"), X.T),
        (aten("type_as", "x, i"), X.astype(int)),
        (aten("_unique2", "x", ", sorted = 1, return_counts = 0"), np.unique(X)),
        (aten("index", "x, i, j"), X[I, J]),
        (aten("index_put", "x, i, j, s, one"), added()),
        ("m = Less(x, zero) " + aten("index_put", "x, m, zero, zero"), X.clip(0)),
        (
            aten("layer_norm", "x, s, s", ", normalized_shape = [3], eps = 0.5, cudnn_enable = 1"),
            standard(X) * S + S,
        ),
        (
            aten("group_norm", "x, c, c", ", num_groups = 4, eps = 0.5"),
            (standard(X) + 1) * C[:, None],
        ),
    ],
)
def test_it_is_imported(write, nodes, expected):
    path = write(f"(float[N, 4, 3] x) => (y) {{ {nodes} }}", 9, **WEIGHTS)
    np.testing.assert_allclose(netbrew.Predictor(path).run([X])[0], expected, 1e-5, 1e-6)


def test_another_operator_is_refused_by_its_name(write):
    with pytest.raises(netbrew.OperatorError, match="'_sample_dirichlet'"):
        netbrew.Model.load(write(f"(float[2] x) => (y) {{ {aten('_sample_dirichlet', 'x')} }}", 9))
