"""Pictures of the zoo's detectors and style net, through the commands."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from netbrew.cli.main import app


def netbrew_says(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_detectrons_graph_has_no_unsupported_operator(shared, tmp_path):
    picture = tmp_path / "net.svg"
    found = json.loads(
        netbrew_says("inspect", shared / "zoo/faster_rcnn", "--json", "--draw", picture)
    )
    assert found["unsupported"] == []
    texts = [text.text for text in ElementTree.parse(picture).findall(".//{*}text")]
    assert texts.count("Conv") == 56


@pytest.mark.parametrize(
    ("name", "says"), [("mask_rcnn2go_fp32", "7 of 17 detections"), ("style_crayon", "styled")]
)
def test_results_are_plotted(zoo, tmp_path, name, says):
    folder, picture = zoo(name), tmp_path / "out.png"
    inputs = json.loads((folder / "inputs.json").read_text())
    feeds = [f"{blob}={folder / file}" for blob, file in inputs.items()]
    assert says in netbrew_says("run", folder, *feeds, "--plot", picture).splitlines()[-1]
    with Image.open(picture) as image:
        assert np.asarray(image).std() > 30
