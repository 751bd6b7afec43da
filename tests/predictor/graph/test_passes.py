import gc
import weakref

import numpy as np
import pytest

from interpreter.executor import Step
from interpreter.shapes import phantom
from netdef.errors import OperatorError
from predictor.graph import kinds
from predictor.graph.optimise import static_graph
from predictor.graph.sharing import shared
from predictor.graph.tracing import NotStatic
from tests.support.nets import normal, op

WEIGHTS = {
    "w": normal(4, 4, 3, 3),
    "b": normal(4),
    "s": normal(4, seed=1),
    "v": np.abs(normal(4, seed=2)),
    "endless": np.full(4, np.inf, np.float32),
}


def graph_of(*ops, outputs=("y",), shape=(1, 4, 6, 6), dtype=np.float32):
    return static_graph(map(Step, ops), WEIGHTS, {"x": phantom(shape, dtype)}, outputs)


def names(graph):
    """The kinds of the nodes, less the changes of layout at the edges."""
    found = [type(node.kind).__name__ for node in graph.nodes]
    return " ".join(found).removeprefix("Transpose ").removesuffix(" Transpose")


def conv(x="x", y="y"):
    return op("Conv", f"{x} w b", y, kernel=3, pad=1)


def batch_norm(x="y", y="y"):
    return op("SpatialBN", f"{x} s b b v", y, is_test=1)


def test_dead_code_goes():
    assert names(graph_of(op("Tanh", "x", "unread"), op("Relu", "x", "y"))) == "Clamp"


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
    np.testing.assert_array_equal(graph.nodes[1].kind.weight, WEIGHTS["w"] ** 2)
    np.testing.assert_array_equal(graph.outputs[1].constant, WEIGHTS["b"] ** 2)


def test_what_follows_from_shapes_is_a_constant():
    graph = graph_of(
        op("Shape", "x", "sizes"), op("Flatten", "x", "t"), op("Reshape", "t sizes", "y")
    )
    assert set(names(graph).split()) == {"Reshape"}


def test_scaling_folds_into_a_convolution_without_a_copy_of_its_weight():
    scalings = [op(kind, "y s", "y", broadcast=1, axis=1) for kind in ("Mul", "Add", "Sub", "Div")]
    graph = graph_of(conv(), batch_norm(), op("AffineChannel", "y s b", "y"), *scalings)
    assert names(graph) == "Conv"
    assert graph.nodes[1].kind.weight is WEIGHTS["w"]


def test_an_infinite_scale_is_not_folded():
    assert names(graph_of(conv(), op("AffineChannel", "y endless b", "y"))) == "Conv Affine"


def test_a_residual_and_an_activation_are_fused():
    graph = graph_of(conv(), batch_norm(), op("Sum", "x y", "y"), op("Relu", "y", "y"))
    assert names(graph) == "Conv"
    fused = graph.nodes[1]
    assert (len(fused.inputs), fused.kind.clamp) == (2, kinds.RELU.clamp)
    assert [step.op.type for step in fused.steps] == ["Conv", "SpatialBN", "Sum", "Relu"]


def test_nothing_is_fused_past_an_activation():
    graph = graph_of(conv(), op("Relu", "y", "y"), batch_norm(), batch_norm(), op("Relu", "y", "y"))
    assert names(graph) == "Conv Affine"


def test_a_value_that_is_read_twice_is_kept():
    graph = graph_of(conv(y="t"), op("Relu", "t", "y"), outputs=["y", "t"])
    assert names(graph) == "Conv Transpose Clamp"


def test_the_layout_changes_only_at_the_edges():
    graph = graph_of(
        conv(),
        op("Split", "y", "left right"),
        op("Sigmoid", "left", "left"),
        op("Concat", "right left", "y sizes"),
        op("Mul", "y x", "y"),
        op("MaxPool", "y", "y", kernel=2),
    )
    assert names(graph) == "Conv Slice Slice Unary Concat Binary MaxPool"
    assert graph.nodes[5].kind == kinds.Concat(3)


def test_other_types_are_left_to_the_reference():
    assert names(graph_of(op("Relu", "x", "y"), dtype=np.float64)) == "Reference"


def test_graphs_for_other_shapes_have_the_same_arrays():
    small, large = (graph_of(conv(), batch_norm(), shape=(n, 4, 6, 6)) for n in (1, 2))
    assert small.nodes[1].kind.scale is large.nodes[1].kind.scale
    assert small.nodes[1].kind.bias is large.nodes[1].kind.bias


def test_a_shared_result_goes_with_its_last_holder():
    array = np.ones(3)
    result = shared(np.negative, array)
    assert shared(np.negative, array) is result
    assert shared(np.negative, array.copy()) is not result
    watched = weakref.ref(array)
    del array, result
    gc.collect()
    assert watched() is None


def test_shapes_that_depend_on_data_are_refused():
    with pytest.raises(NotStatic, match=r"Unique.*depend on the data"):
        graph_of(op("Unique", "x", "y"), shape=(5,), dtype=np.int32)


def test_a_wrong_shape_gets_the_operator_s_error():
    with pytest.raises(OperatorError, match="need 4 channels"):
        graph_of(conv(), shape=(1, 3, 6, 6))
