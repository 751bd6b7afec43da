"""What ONNX's IR says of functions, defaults, declared shapes and old opsets."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import netbrew
from tests.support.onnx_models import agrees, normal

FUNCTION = '<domain: "own", opset_import: ["": 13, "own": 1]>'


def test_a_function_has_defaults_an_opset_optional_inputs_and_names_of_its_own(write):
    text = f"""(float[2, 3] x) => (t, y, z) {{
        t = own.F(x)  y = own.F <slope = 0.25> (t, low)  z = own.G(x) }}
    {FUNCTION} F <slope: float = 0.5> (p, least) => (q) {{
        y = LeakyRelu <alpha: float = @slope> (p)
        t = Clip(y, least)
        q = ReduceMean <axes = [0]> (t) }}
    {FUNCTION} G <slope> (p) => (q) {{ t = Neg(p) q = Elu <alpha: float = @slope> (t) }}"""
    x = -np.abs(normal(2, 3))
    t, y, z = netbrew.Predictor(write(text, 18, low=np.float32(-0.05))).run([x])
    np.testing.assert_allclose(t, x.mean(0, keepdims=True) / 2, 1e-6)
    np.testing.assert_allclose(y, np.maximum(t / 4, -0.05), 1e-6)
    np.testing.assert_array_equal(z, -x)


def test_functions_obey_the_limits(write):
    start = "(float[1] x) => (y) { y = own.F25(x) }"
    with pytest.raises(netbrew.FormatError, match="'F25' calls itself"):
        netbrew.Model.load(write(f"{start} {FUNCTION} F25 (a) => (b) {{ b = own.F25(a) }}"))
    twice = "{} F{} (a) => (b) {{ t = own.F{k}(a) b = own.F{k}(t) }}"
    functions = [twice.format(FUNCTION, i + 1, k=i) for i in range(25)]
    with pytest.raises(netbrew.LimitError, match="functions"):
        netbrew.Model.load(write(" ".join([start, *functions])))


def test_an_initialiser_that_is_an_input_is_replaced_everywhere(write):
    text = "(float[2] x, float[1] t) => (y) { a = Mul(x, t) b = Sqrt(t) y = Add(a, b) }"
    predictor = netbrew.Predictor(write(text, t=np.float32([4])))
    assert predictor.inputs == ["x"]
    assert predictor.run([[1, 2]])[0].tolist() == [6, 10]
    assert predictor.run({"x": [1, 2], "t": [9]})[0].tolist() == [12, 21]


@pytest.mark.parametrize("inputs", ["float[2] x", "float[2] x, float[1] t"])
def test_a_weight_that_went_into_other_constants_cannot_be_replaced(write, inputs):
    text = f"""({inputs}) => (y, m) {{ a = Mul(x, t) b = Sqrt(t) y = Add(a, b)
        m = MelWeightMatrix(n, n, n, t, t) }}"""
    predictor = netbrew.Predictor(write(text, t=np.float32([4]), n=np.array(16)))
    assert predictor.run([[1, 2]])[0].tolist() == [6, 10]
    with pytest.raises(netbrew.InputError, match="no input 't'"):
        predictor.run({"x": [1, 2], "t": [9]})


@pytest.mark.parametrize("backend", ["reference", "numpy", "auto"])
def test_an_input_of_another_rank_is_refused(write, backend):
    path = write("(float[n, 10] x) => (y) { y = ReduceMean <axes = [-1]> (x) }")
    with pytest.raises(netbrew.InputError, match="number of axes is wrong"):
        netbrew.Predictor(path, backend=backend).run([normal(2, 5, 10)])


def test_sizes_of_one_name_may_differ(write):
    text = """(float[1, 1, n, n] x, float[1, 1, n, n] like) => (y) {
        s = Shape(like) y = Resize(x, , , s) }"""
    agrees(write(text), normal(1, 1, 2, 3), normal(1, 1, 4, 6))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initialiser(write, indices):
    model = onnx.load(path := write("(float[2, 3] x) => (y) { y = Add(x, w) }"))
    parts = (
        numpy_helper.from_array(np.float32([5, 7]), "w"),
        numpy_helper.from_array(np.int64(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    onnx.save(model, path)
    assert netbrew.Predictor(path).run([np.zeros((2, 3))])[0].tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Expand(row, shape)",
        "y = Reshape(x, keep)",
        "y = ReduceMax <axes = [1]> (x)",
        "y = ReduceProd <axes = [1]> (x)",
        "p = Greater(x, row) y = Where(p, x, row)",
        "y = Max(x, row)",
        "i = NonZero(x) j = Sub(i, i) y = Gather <axis = 1> (x, j)",
        "k = Shape <start = 1, end = 2> (x) y, i = TopK <axis = 1> (x, k)",
        "y = Tile(x, twice)",
    ],
)
def test_tensors_that_turn_out_to_be_empty(write, nodes):
    path = write(
        f"(float[n, m, 3] x) => (y) {{ shape = Shape(x) {nodes} }}",
        row=normal(3),
        keep=np.int64([0, -1]),
        twice=np.int64([2, 2, 2]),
    )
    for rows in (0, 2):
        agrees(path, normal(2, rows, 3))


@pytest.mark.parametrize(
    ("opset", "nodes", "expected"),
    [
        (6, "y = Add <broadcast = 1, axis = 1> (x, c)", lambda x, c: x + c),
        (6, "y = Pow <broadcast = 1, axis = 1> (x, c)", lambda x, c: x**c),
        (1, "y = Mul <broadcast = 1, axis = 1, consumed_inputs = [0]> (x, c)", lambda x, c: x * c),
        (6, "n = Neg(x) y = PRelu(n, c)", lambda x, c: -x * c),
        (6, "y = Dropout <is_test = 1> (x)", lambda x, c: x),
        (
            6,
            "y = BatchNormalization <is_test = 1, epsilon = 0.0> (x, c, c, c, c)",
            lambda x, c: (x - c) * c**0.5 + c,
        ),
        (4, "y = Reshape <shape = [0, -1]> (x)", lambda x, c: x.reshape(2, -1)),
        (1, 'y = Cast <to = "INT32"> (x)', lambda x, c: x.astype(int)),
        (3, "y = Concat(x, x)", lambda x, c: np.concatenate([x, x], 1)),
        (
            6,
            "y = Upsample <height_scale = 2.0, width_scale = 1.0> (x)",
            lambda x, c: x.repeat(2, 2),
        ),
        (7, "y = Affine <alpha = 2.0, beta = 1.0> (x)", lambda x, c: 2 * x + 1),
        (8, "y = ImageScaler <scale = 2.0, bias = [1.0, 2.0, 3.0]> (x)", lambda x, c: 2 * x + c),
        (8, "y = Crop <border = [1, 0, 0, 2]> (x)", lambda x, c: x[..., :-2, 1:]),
        (8, "y = Crop <border = [1, 0, 0, 0], scale = [2, 1]> (x)", lambda x, c: x[..., :2, 1:2]),
        (8, "y = ThresholdedRelu(x)", lambda x, c: x * (x > 1)),
        (8, "y = ConstantFill <value = 2.0> (x)", lambda x, c: 2 + 0 * x),
        (
            8,
            "y = ParametricSoftplus <alpha = 2.0, beta = 3.0> (x)",
            lambda x, c: 2 * np.logaddexp(0, 3 * x),
        ),
    ],
)
def test_old_opsets_and_retired_operators(write, opset, nodes, expected):
    x, c = np.abs(normal(2, 3, 3, 3)), np.float32([1, 2, 3])
    [y] = netbrew.Predictor(write(f"(float[2, 3, 3, 3] x) => (y) {{ {nodes} }}", opset, c=c)).run(
        [x]
    )
    np.testing.assert_allclose(y, expected(x, c[:, None, None]), 1e-5, 1e-6)
    assert y.shape == expected(x, c[:, None, None]).shape
