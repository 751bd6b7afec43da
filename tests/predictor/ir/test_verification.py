import pytest

from predictor.ir.verification import verify
from tests.support.kernels import graph_of
from tests.support.nets import normal, op


def swap_order(graph):
    graph.nodes.reverse()


def change_shape(graph):
    graph.nodes[0].output.shape = (7, 7)


def write_twice(graph):
    graph.nodes.append(graph.nodes[-1])


@pytest.mark.parametrize("damage", [swap_order, change_shape, write_twice])
def test_a_damaged_graph_is_caught_and_the_pass_named(damage):
    graph = graph_of([op("Tanh", "x"), op("Softmax", "y")], {"x": normal(2, 3)})
    damage(graph)
    with pytest.raises(Exception, match="folding"):
        verify(graph, after="folding")
