import pytest

from caffe2.python import core, net_drawer

PNG = b"\x89PNG"


@pytest.fixture
def net():
    net = core.Net("residual")
    net.Relu("x", "a")
    net.Tanh("a", "b")
    net.Add(["a", "b"], "a")
    return net


def arrows(graph):
    return [(edge.get_source(), edge.get_destination()) for edge in graph.get_edges()]


def test_each_value_of_a_blob_is_a_node(net):
    graph = net_drawer.GetPydotGraph(net.Proto().op, "mine", rankdir="TB")
    assert [node.get_label() for node in graph.get_nodes() if node.get_label()] == list("xaba")
    assert arrows(graph)[-3:] == [("a0", "Add (op#2)"), ("b0", "Add (op#2)"), ("Add (op#2)", "a1")]
    assert graph.to_string().startswith('digraph "mine" {\nrankdir=TB;')


def test_minimal_dependency_drops_implied_arrows(net):
    chain = [("Relu (op#0)", "Tanh (op#1)"), ("Tanh (op#1)", "Add (op#2)")]
    assert arrows(net_drawer.GetPydotGraphMinimal(net, minimal_dependency=True)) == chain
    assert set(arrows(net_drawer.GetPydotGraphMinimal(net))) == {
        *chain,
        ("Relu (op#0)", "Add (op#2)"),
    }


def test_graphs_are_created_and_written_in_each_format(net, tmp_path):
    producer = net_drawer.GetOpNodeProducer(True, color="red")
    graph = net_drawer.GetPydotGraph(net.Proto(), op_node_producer=producer)
    assert graph.create_png().startswith(PNG)
    assert b'stroke="red"' in graph.create_svg()
    for form, start in {"png": PNG, "pdf": b"%PDF", "svg": b"<svg", "dot": b"digraph"}.items():
        getattr(graph, f"write_{form}")(tmp_path / "net")
        assert (tmp_path / "net").read_bytes().startswith(start)


def test_the_safe_way_always_gives_a_picture(caplog):
    assert net_drawer.GetGraphPngSafe(net_drawer.GetPydotGraph, 5).startswith(PNG)
    assert "Failed to draw" in caplog.text
