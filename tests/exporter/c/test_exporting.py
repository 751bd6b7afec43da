"""What is written, and what is refused. Nothing here is compiled."""

import json
import re

import pytest
from typer.testing import CliRunner

import netbrew
from exporter.c import kernels
from exporter.c.contents import TEMPLATE
from netbrew.cli.main import app
from netdef import extras
from tests.support.nets import model_of, normal, op
from tests.support.standalone import manifest

RELU = model_of([op("Relu", "x", "y")])
CONV = model_of([op("Conv", "x w", "y", kernel=1)], {"w": normal(2, 3, 1, 1)})
IMAGE = {"x": [1, 3, 4, 4]}


def files_in(folder):
    paths = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def refusal(model, folder, **options):
    with pytest.raises(netbrew.NetbrewError) as caught:
        netbrew.export_c(model, folder / "out", **options)
    assert not list(folder.iterdir())
    return str(caught.value)


def test_every_kernel_of_the_catalog_stands_under_its_file():
    for name, kernel in kernels.kernels().items():
        assert re.search(rf"\b{name}\b", kernels.source(kernel.file)), name


def test_the_runtime_chooses_among_every_variant():
    runtime = (TEMPLATE / "src" / "runtime.c").read_text()
    chosen = re.findall(r"model_(\w+)\(j->kernels\)", runtime)
    assert sorted(f"variant_{name}.c" for name in chosen) == kernels.variants()


def test_only_the_kernels_in_use_are_copied_and_unchanged(tmp_path):
    netbrew.export_c(CONV, tmp_path, shapes=IMAGE)
    copied = tmp_path / "src" / "kernels"
    [used], [unused] = kernels.files_defining(["conv"]), kernels.files_defining(["softmax"])
    assert (copied / used).read_text() == kernels.source(used)
    assert not (copied / unused).exists()


@pytest.mark.parametrize(
    "blocker",
    [op("NanCheck", "h", "i"), op("Unique", "h", "i"), op("Mystery", "h", "i")],
    ids=["without a kernel", "of no fixed shape", "unknown"],
)
def test_operators_without_kernels_are_listed_at_once(tmp_path, blocker):
    ops = [op("NormalizeL1", "x", "a"), op("Relu", "a", "b"), op("NormalizeL1", "b", "c")]
    ops += [op("Cast", "c", "h", to=2 if blocker.type == "Unique" else 1), blocker]
    ops += [op("Negative", "i", "y"), op("NanCheck", "x", "unused")]
    message = refusal(model_of(ops), tmp_path, shapes={"x": [4]})
    assert sorted(re.findall(r"^  (\w+) ", message, re.M)) == sorted(["NormalizeL1", blocker.type])
    assert "NormalizeL1 writing 'a', and 1 like it: it has no kernel" in message


def test_by_products_are_left_out(tmp_path):
    model = model_of([op("LRN", "x", "y scale", size=3, alpha=1.0, beta=0.5)], None, ["y", "scale"])
    with pytest.warns(UserWarning, match="leave out the by-products 'scale'"):
        netbrew.export_c(model, tmp_path, shapes=IMAGE)
    assert [port["name"] for port in manifest(tmp_path)["outputs"]] == ["y"]


def test_where_shapes_come_from(tmp_path):
    def shape(model, **options):
        netbrew.export_c(model, tmp_path, **options)
        return manifest(tmp_path)["inputs"][0]["shape"]

    with pytest.warns(UserWarning, match=r"'x' is taken to be \[1, 3, 224, 224\]"):
        assert shape(CONV) == [1, 3, 224, 224]
    bundled = netbrew.bundle_inputs(CONV, [(normal(1, 3, 2, 2),)])
    assert shape(bundled) == [1, 3, 2, 2]
    extras.set_input_shapes(bundled.predict_net, {"x": [2, 3, 1, 1]})
    with pytest.warns(UserWarning, match="leaves out 1 of the 1 bundled inputs"):
        assert shape(bundled) == [2, 3, 1, 1]
        assert shape(bundled, shapes=IMAGE) == IMAGE["x"]


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (RELU, {}, "needs the shape of 'x': give it like --shape x="),
        (RELU, {"shapes": {"z": [1]}}, "no input 'z'; it takes 'x'"),
        (RELU, {"shapes": {"x": [0, 3]}}, "sizes above 0"),
        (RELU, {"shapes": {"x": [1 << 20, 1 << 20]}}, "past the limit"),
        (RELU, {"shapes": {"x": [1 << 30]}}, "4,294,967,296 bytes in one block"),
        (CONV, {"shapes": {"x": [1, 4, 4, 3]}}, "channels seem to be last"),
        (CONV, {"shapes": IMAGE, "prefix": "my-net"}, "not 'my-net'"),
        (CONV, {"shapes": IMAGE, "threads": 0}, "threads should be from 1"),
    ],
)
def test_refusals(tmp_path, model, options, words):
    assert words in refusal(model, tmp_path, **options)


def test_exporting_again_replaces_only_the_earlier_export(tmp_path):
    netbrew.export_c(CONV, tmp_path / "twice", shapes=IMAGE, prefix="first")
    (tmp_path / "twice" / "src" / "mine.c").write_bytes(b"mine")
    for folder in "twice", "once":
        netbrew.export_c(RELU, tmp_path / folder, shapes=IMAGE)
    assert files_in(tmp_path / "twice") == files_in(tmp_path / "once") | {"src/mine.c": b"mine"}


def test_a_failed_write_leaves_the_earlier_export(tmp_path):
    netbrew.export_c(RELU, tmp_path, shapes=IMAGE)
    (tmp_path / "samples.bin").unlink()
    (tmp_path / "samples.bin").mkdir()
    before = files_in(tmp_path)
    with pytest.raises(OSError):
        netbrew.export_c(CONV, tmp_path, shapes=IMAGE)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("name", ["Makefile", "model.json", "model.h"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_bytes(b'{"files": []}')
    with pytest.raises(netbrew.InputError, match=f"has '{name}', which netbrew did not write"):
        netbrew.export_c(RELU, tmp_path, shapes=IMAGE)
    with pytest.raises(netbrew.InputError, match="is a file"):
        netbrew.export_c(RELU, tmp_path / name, shapes=IMAGE)
    assert files_in(tmp_path) == {name: b'{"files": []}'}


def test_an_edited_manifest_cannot_remove_files_elsewhere(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "model.json").write_text(json.dumps({"netbrew_c": 1, "files": ["../kept"]}))
    (tmp_path / "kept").touch()
    with pytest.raises(netbrew.FormatError, match="outside"):
        netbrew.export_c(RELU, tmp_path / "out", shapes=IMAGE)
    assert (tmp_path / "kept").exists()


def test_the_command(tmp_path):
    CONV.save(tmp_path / "net")
    command = ["export", str(tmp_path / "net"), str(tmp_path / "out"), "--shape", "x=2,3,5,5"]
    assert CliRunner().invoke(app, [*command, "--prefix", "faces"]).exit_code == 2
    result = CliRunner().invoke(app, [*command, "--to", "c", "--prefix", "faces", "--threads", "2"])
    assert result.exit_code == 0, result.output
    header = (tmp_path / "out" / "faces.h").read_text()
    assert "#define FACES_OUTPUT_0_SHAPE {2, 2, 5, 5}\n" in header
    assert "#define FACES_MAX_THREADS 2\n" in header
