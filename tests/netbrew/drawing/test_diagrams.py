import io
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from netbrew.cli.main import app
from netbrew.drawing.diagram import Diagram, Node
from netbrew.drawing.layout import lay_out
from netbrew.drawing.render import render, save
from netdef.errors import InputError
from netdef.proto import NetDef
from tests.support.nets import model_of, normal, op

HOSTILE = '</text><script>alert("&")</script>\\'


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def tangle(direction, size=30):
    rng, diagram = np.random.default_rng(0), Diagram(direction=direction)
    for target in range(size):
        diagram.add(Node(str(target), {"label": "x" * rng.integers(1, 20)}))
        for source in rng.integers(0, target, 2) if target else ():
            diagram.connect(str(source), str(target))
    return diagram


@pytest.mark.parametrize(
    ("direction", "axis", "sign"), [("TB", 1, 1), ("BT", 1, -1), ("LR", 0, 1), ("RL", 0, -1)]
)
def test_nodes_are_apart_and_in_the_picture_and_arrows_follow_the_flow(direction, axis, sign):
    layout = lay_out(tangle(direction))
    for a, b in combinations(layout.boxes, 2):
        assert (2 * np.abs(np.subtract(a.centre, b.centre)) > np.add(a.size, b.size)).any()
    for box in layout.boxes:
        reach = np.divide(box.size, 2)
        assert (reach < box.centre).all() and (box.centre + reach < layout.size).all()
    for arrow in layout.arrows:
        assert (sign * np.diff(np.array(arrow.points)[:, axis]) >= -1e-9).all()


def test_long_arrows_do_not_make_the_work_quadratic():
    diagram, size = Diagram(), 300
    for index in range(size):
        diagram.connect(str(index), str(index + 1))
    for index in range(size // 2):  # as in a net with its gradients
        diagram.connect(str(index), str(size - index))
    assert sum(len(arrow.points) for arrow in lay_out(diagram).arrows) < 150 * size


def test_names_stay_text():
    diagram = Diagram(HOSTILE)
    diagram.connect(HOSTILE, "bell\a")
    diagram.add(Node("styled", {"color": '"><script/>'}))
    svg = render(diagram, "svg")
    assert texts(svg) == [HOSTILE, "bell?", "styled"]
    assert b"<script" not in svg
    assert '"</text><script>alert(\\"&\\")</script>\\\\" ->' in diagram.to_dot()


def test_empty_and_circular_diagrams_can_be_drawn():
    circle = Diagram()
    for source, target in ("ab", "bc", "ca", "aa"):
        circle.connect(source, target)
    for diagram in (Diagram(), circle):
        assert Image.open(io.BytesIO(render(diagram, "PNG"))).format == "PNG"


def test_an_unknown_format_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match=r"\.svg"):
        save(Diagram(), tmp_path / "net.txt")
    assert not list(tmp_path.iterdir())


def drawn(model, folder, *options):
    model.save(folder)
    arguments = ["inspect", str(folder), "--draw", str(folder / "net.svg"), *options]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    return texts((folder / "net.svg").read_text())


def test_inspect_draws_weights_in_operators_and_shapes_on_arrows(tmp_path):
    ops = [op("FC", "x w b", "y"), op("Relu", "y", "y"), op("Mystery", "y", "y")]
    assert drawn(model_of(ops, {"w": normal(4, 5), "b": normal(4)}), tmp_path) == [
        *("x", "float32[1, 5]", "FC", "w float32[4, 5]", "b float32[4]"),
        *("y", "float32[1, 4]", "Relu", "y", "float32[1, 4]", "Mystery", "y"),
    ]


def test_shapes_go_on_past_a_detectors_proposals(tmp_path):
    ops = [
        op("GenerateProposals", "scores deltas info anchors", "rois probabilities"),
        op("RoIAlign", "x rois", "y", pooled_h=7, pooled_w=7),
    ]
    shown = drawn(model_of(ops, {"anchors": normal(3, 4)}), tmp_path, "--shape=x=1,3,9,9")
    assert {"float32[?, 5]", "float32[?, 3, 7, 7]"} <= set(shown)


def test_a_blob_that_a_branch_may_overwrite_keeps_only_the_sizes_that_are_sure(tmp_path):
    branch = NetDef(op=[op("Slice", "y", "y", starts=[0, 0], ends=[1, -1])])
    ops = [op("Relu", "x", "y"), op("If", "flag", "", then_net=branch)]
    assert drawn(model_of(ops), tmp_path, "--shape=x=4,3")[-1] == "float32[?, 3]"
