import numpy as np
import pytest

from interpreter.shapes import phantom
from netdef.errors import OperatorError
from predictor.ir import kinds
from tests.support import kernels
from tests.support.kernels import Case, names
from tests.support.nets import normal, op

WEIGHTS = {
    "w": normal(4, 4, 3, 3),
    "b": normal(4),
    "s": normal(4, seed=1),
    "v": np.abs(normal(4, seed=2)),
    "endless": np.full(4, np.inf, np.float32),
}


def graph_of(*ops, outputs=("y",), shape=(1, 4, 6, 6), dtype=np.float32):
    return kernels.graph_of(ops, {"x": phantom(shape, dtype)}, WEIGHTS, outputs)


def conv(x="x", y="y"):
    return op("Conv", f"{x} w b", y, kernel=3, pad=1)


def batch_norm(x="y", y="y"):
    return op("SpatialBN", f"{x} s b b v", y, is_test=1)


def test_dead_code_goes():
    assert names(graph_of(op("Tanh", "x", "unread"), op("Relu", "x", "y"))) == "clamp"


@pytest.mark.parametrize("kind", ["Dropout", "Copy", "Alias", "StopGradient"])
def test_an_identity_leaves_no_node(kind):
    graph = graph_of(op(kind, "x", "y", is_test=1))
    assert (graph.nodes, graph.outputs) == ([], graph.inputs)


def test_a_by_product_is_computed_only_if_it_is_wanted():
    lrn = op("LRN", "x", "y base", size=3, alpha=1.0, beta=1.0)
    assert names(graph_of(lrn)) == "LRN"
    assert names(graph_of(lrn, outputs=["base"])) == "Reference"


def test_what_follows_from_weights_is_a_constant():
    graph = graph_of(op("Sqr", "w", "w"), conv(), op("Sqr", "b", "z"), outputs=["y", "z"])
    assert names(graph) == "Conv"
    np.testing.assert_array_equal(graph.nodes[1].inputs[1].constant, WEIGHTS["w"] ** 2)
    np.testing.assert_array_equal(graph.outputs[1].constant, WEIGHTS["b"] ** 2)


def test_what_follows_from_shapes_leaves_no_node():
    graph = graph_of(
        op("Shape", "x", "sizes"), op("Flatten", "x", "t"), op("Reshape", "t sizes", "y")
    )
    assert not graph.nodes


def test_scaling_folds_into_a_convolution_without_a_copy_of_its_weight():
    scalings = [op(kind, "y s", "y", broadcast=1, axis=1) for kind in ("Mul", "Add", "Sub", "Div")]
    graph = graph_of(conv(), batch_norm(), op("AffineChannel", "y s b", "y"), *scalings)
    assert names(graph) == "Conv"
    assert graph.nodes[1].inputs[1].constant is WEIGHTS["w"]


def test_an_infinite_scale_is_not_folded():
    assert names(graph_of(conv(), op("AffineChannel", "y endless b", "y"))) == "Conv Affine"


def test_a_residual_and_an_activation_are_fused():
    graph = graph_of(conv(), batch_norm(), op("Sum", "x y", "y"), op("Relu", "y", "y"))
    assert names(graph) == "Conv"
    fused = graph.nodes[1]
    assert kinds.LinearOperands(*fused.operands).residual
    assert fused.kind.activation == ("clamp", 0, np.inf)
    assert [step.op.type for step in fused.steps] == ["Conv", "SpatialBN", "Sum", "Relu"]


def test_nothing_is_fused_past_an_activation():
    graph = graph_of(conv(), op("Relu", "y", "y"), batch_norm(), batch_norm(), op("Relu", "y", "y"))
    assert names(graph) == "Conv Affine"


def test_a_value_that_is_read_twice_is_kept():
    graph = graph_of(conv(y="t"), op("Relu", "t", "y"), outputs=["y", "t"])
    assert names(graph) == "Conv clamp Transpose"


def test_the_layout_changes_only_at_the_edges():
    graph = graph_of(
        conv(),
        op("Split", "y", "left right"),
        op("Sigmoid", "left", "left"),
        op("Concat", "right left", "y sizes"),
        op("Mul", "y x", "y"),
        op("MaxPool", "y", "y", kernel=2),
    )
    assert names(graph) == "Conv Slice Slice sigmoid Concat mul Pool"
    assert graph.nodes[5].kind == kinds.Concat(3)


def test_other_types_are_left_to_the_reference():
    assert names(graph_of(op("Relu", "x", "y"), dtype=np.float64)) == "Reference"


def test_a_wrong_shape_gets_the_operator_s_error():
    with pytest.raises(OperatorError, match="need 4 channels"):
        graph_of(conv(), shape=(1, 3, 6, 6))


def test_an_activation_and_then_a_residual_are_fused_into_a_dense_layer():
    ops = [op("FC", "x w b"), op("Gelu", "y"), op("Add", "y x")]
    case = Case(ops, {"x": normal(5, 70)}, {"w": normal(70, 70) / 8, "b": normal(70)})
    [node] = case.graph.nodes
    assert (node.kind.activation.name, node.kind.residual_last) == ("gelu", True)
    case.check()


def test_squeeze_and_excite_scales_inside_the_convolution_after_it():
    ops = [
        op("Conv", "x w", "t", kernel=1),
        op("AveragePool", "t", "gate", global_pooling=1),
        op("Conv", "gate w", "gate", kernel=1),
        op("Sigmoid", "gate", "gate"),
        op("Mul", "t gate", "t"),
        op("Conv", "t w", kernel=1),
    ]
    case = Case(ops, {"x": normal(2, 20, 5, 7)}, {"w": normal(20, 20, 1, 1) / 4})
    assert names(case.graph) == "Conv reduce_mean Conv Conv"
    case.check()


@pytest.mark.parametrize(("value", "expected"), [(0.0, "Conv Conv"), (1.0, "Conv Pad Conv")])
def test_zeros_around_an_image_become_the_convolution_s_padding(value, expected):
    ops = [conv(), op("PadImage", "y", pads=[0, 1, 2, 1], value=value), conv("y")]
    case = Case(ops, {"x": normal(1, 4, 6, 6)}, WEIGHTS | {"w": WEIGHTS["w"] / 6})
    assert names(case.graph) == expected
    case.check()
