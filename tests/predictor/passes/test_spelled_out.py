"""Layers as exporters spell them out become one node, and their near misses do not."""

import math

import numpy as np
import pytest

from tests.support.kernels import Case, names
from tests.support.nets import normal, op


class Net:
    """Writes operators: `n.Add(x, 1)`. Numbers and arrays become weights."""

    def __init__(self):
        self.ops, self.weights = [], {}

    def __getattr__(self, kind):
        def add(*inputs, **arguments):
            self.ops.append(
                op(kind, " ".join(map(self.blob, inputs)), f"t{len(self.ops)}", **arguments)
            )
            return self.ops[-1].output[0]

        return add

    def blob(self, x):
        if isinstance(x, str):
            return x
        self.weights[name := f"w{len(self.weights)}"] = np.asarray(x, np.float32)
        return name


def case_of(write, **feeds):
    n, feeds = Net(), feeds or {"x": normal(2, 5, 24) * 3}
    result = write(n, *feeds)
    return Case(n.ops, feeds, n.weights, outputs=[result])


def gelu(n, x, half=0.5):
    return n.Mul(n.Mul(x, n.Add(n.Erf(n.Div(x, math.sqrt(2))), 1)), half)


def gelu_by_tanh(n, x, exponent=3.0):
    cubic = n.Mul(n.Add(x, n.Mul(n.Pow(x, exponent=exponent), 0.044715)), 0.7978846)
    return n.Mul(n.Mul(0.5, x), n.Add(1, n.Tanh(cubic)))


def hard_swish(n, x, top=6.0):
    return n.Div(n.Mul(x, n.Clip(n.Add(x, 3), min=0.0, max=top)), 6)


def layer_norm(n, x, axis=2):
    centred = n.Sub(x, n.ReduceMean(x, axes=[axis]))
    spread = n.Sqrt(n.Add(n.ReduceMean(n.Pow(centred, exponent=2.0), axes=[axis]), 1e-5))
    return n.Add(n.Mul(n.Div(centred, spread), normal(24)), normal(24, seed=1))


def rms_norm(n, x):
    return n.Mul(x, n.Rsqrt(n.Add(n.ReduceMean(n.Mul(x, x), axes=[2]), 1e-6)))


def softmax(n, x, axis=1):
    weights = n.Exp(n.Sub(x, n.ReduceMax(x, axes=[1])))
    return n.Div(weights, n.ReduceSum(weights, axes=[axis]))


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (gelu, "gelu"),
        (gelu_by_tanh, "gelu_tanh"),
        (hard_swish, "hard_swish"),
        (lambda n, x: n.Mul(n.HardSigmoid(x, alpha=0.25), x), "hard_swish"),
        (lambda n, x: n.Mul(n.Sigmoid(x), x), "silu"),
        (lambda n, x: n.Mul(x, n.Sigmoid(n.Mul(1.702, x))), "silu"),
        (lambda n, x: n.Mul(x, n.Tanh(n.Softplus(x))), "mish"),
        (lambda n, x: n.Relu(n.Clip(x, min=-1.0, max=2.0)), "clamp"),
        (layer_norm, "LayerNorm"),
        (rms_norm, "LayerNorm"),
        (softmax, "Softmax"),
    ],
)
def test_it_is_one_node(write, name):
    case = case_of(write)
    assert names(case.graph) == name
    case.check()


@pytest.mark.parametrize(
    "write",
    [
        lambda n, x: gelu(n, x, half=0.51),
        lambda n, x: gelu_by_tanh(n, x, exponent=5.0),
        lambda n, x: hard_swish(n, x, top=5.0),
        lambda n, x: n.Mul(x, n.Sigmoid(n.Tanh(x))),
        lambda n, x: layer_norm(n, x, axis=1),
        lambda n, x: softmax(n, x, axis=2),
    ],
)
def test_a_near_miss_keeps_its_meaning(write):
    case = case_of(write)
    assert len(case.graph.nodes) > 1
    case.check()


def test_a_part_that_is_read_elsewhere_is_kept():
    case = case_of(lambda n, x: n.Add(n.Mul(x, gate := n.Sigmoid(x)), gate))
    assert names(case.graph) == "sigmoid mul add"


def attention(n, queries, keys, values, bias=None, mask=None):
    scores = n.Div(n.BatchMatMul(queries, keys, trans_b=1), 3)
    if mask:
        scores = n.Where(mask, scores, n.Expand(-1e4, n.Shape(scores)))
    return n.BatchMatMul(n.Softmax(n.Add(scores, bias) if bias else scores, axis=3), values)


@pytest.mark.parametrize("seed", range(12))
def test_attention_never_stores_its_scores(seed):
    rng = np.random.default_rng(seed)
    rows, length, depth, width = rng.integers(1, [90, 300, 40, 40]).tolist()
    feeds = {
        "queries": normal(2, 3, rows, depth),
        "keys": normal(2, 3, length, depth, seed=1),
        "values": normal(2, 3, length, width, seed=2),
        "bias": normal(2, 1, [1, rows][seed % 2], length),
        "mask": rng.random((2, 3, rows, length)) < 0.6,
    }
    feeds["bias"][0, ..., 1::2] = -np.inf
    case = case_of(attention, **dict(list(feeds.items())[: 3 + seed % 3]))
    assert names(case.graph) == "Attention"
    case.check("attention")
