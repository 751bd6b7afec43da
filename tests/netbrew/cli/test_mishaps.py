"""The commands, given untidy inputs and wrong files."""

import io
import os
import sys
import warnings

import numpy as np
import pytest

from netbrew import Model, __version__, bundle_inputs
from netbrew.cli.main import main
from netdef.arguments import make_operator
from netdef.limits import limits
from tests.support.colours import colour_model, plain
from tests.support.nets import BACKENDS
from tests.support.photos import encoded, write_folder
from tests.support.stored import ANSWER, WEIGHTS, answer, init_net, predict_net

every_backend = pytest.mark.parametrize("backend", BACKENDS)

ONES = np.ones((1, 1, 2, 2), np.float32)


@pytest.fixture
def netbrew(tmp_path, monkeypatch):
    """Runs a command beside `model` and `x.npy`, and returns 0 or the reason for its failure."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    monkeypatch.setattr(limits, "tensor_bytes", limits.tensor_bytes)
    Model(init_net(), predict_net()).save("model")
    np.save("x.npy", ONES)

    def netbrew(command):
        monkeypatch.setattr(sys, "argv", ["netbrew", *command.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code

    return netbrew


@every_backend
def test_every_form_of_an_array_gives_one_answer(netbrew, backend):
    for x in (
        ONES.astype(float),
        ONES.astype(np.uint8),
        ONES.astype(">f4"),
        ONES.T.copy().T,
        ONES[:0],
    ):
        np.save("x.npy", x)
        assert netbrew(f"run model x.npy -o y.npz --backend {backend}") == 0
        with np.load("y.npz") as outputs:
            assert outputs["out"].tolist() == ANSWER[: len(x)]


@every_backend
@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize(
    ("inputs", "shape", "cause"),
    [
        ("x.npy", (1, 2, 2, 1), "transpose(0, 3, 1, 2)"),
        ("x.npy", (1, 2, 2), "batch axis"),
        ("x.npy", (1, 3, 2, 2), "3 channels"),
        ("x.npy", (1, 1, 4, 4), "size is wrong"),
        ("image=x.npy", (1, 1, 2, 2), "no input 'image'"),
        ("x.npy x.npy", (1, 1, 2, 2), "too many inputs"),
        ("x.npy " * 6, (1, 1, 2, 2), "6 inputs were given"),
    ],
)
def test_a_wrong_input(netbrew, backend, command, inputs, shape, cause):
    np.save("x.npy", np.ones(shape))
    message = netbrew(f"{command} model {inputs} --backend {backend}")
    assert cause in message and "[1, 1, 2, 2]" in message


@pytest.mark.parametrize("command", ["run model x.npy", "inspect model", "bench model"])
@pytest.mark.parametrize("file", ["init_net.pb", "predict_net.pb"])
def test_a_file_cut_short(netbrew, tmp_path, command, file):
    path = tmp_path / "model" / file
    path.write_bytes(path.read_bytes()[:-2])
    message = netbrew(command)
    assert file in message and "cut short" in message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-3], "not a whole .npy"),
        (lambda data: data.replace(b"}", b"("), "not a whole .npy"),
        (lambda data: b"PK\3\4" + data, "not an .npz"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
)
def test_a_damaged_input_file(netbrew, tmp_path, damage, cause):
    path = tmp_path / "x.npy"
    path.write_bytes(damage(path.read_bytes()))
    message = netbrew("run model x.npy")
    assert "x.npy" in message and cause in message


def test_a_dataset_with_a_damaged_header(netbrew, tmp_path):
    path = tmp_path / "x.npy"
    path.write_bytes(path.read_bytes().replace(b"}", b"("))
    assert "x.npy: not a whole .npy" in netbrew("predict model x.npy -o y.csv")


def test_an_input_replaces_one_that_the_init_net_fills(netbrew, capsys):
    Model(init_net(WEIGHTS | {"data": ONES * 9}), predict_net()).save("model")
    assert netbrew("run model x.npy") == 0
    assert "7.5" in capsys.readouterr().out


def test_a_limit_is_changed_as_its_message_says(netbrew):
    message = netbrew("--limit tensor_bytes=7 run model x.npy")
    assert "netbrew --limit tensor_bytes=N" in message
    assert netbrew("--limit tensor_bytes=1000 run model x.npy") == 0


def test_one_output_is_saved_as_npy(netbrew):
    assert netbrew("run model x.npy -o y.npy") == 0
    assert np.load("y.npy").tolist() == ANSWER


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run model x.npy --blob data --blob out -o y.npy", "can hold only one of"),
        ("run model x.npy -o y.png", "should end in .npz or .npy"),
        ("run model x.npy --channels rgb --scale 1/255", "no input is an image"),
        ("run model x.npy model/predict_net.pb", "A model's files come first"),
        ("export model y.pb", "y.pb names a file: give a folder"),
        ("export model x.npy", "x.npy names a file: give a folder"),
    ],
)
def test_a_mistaken_command_writes_nothing(netbrew, tmp_path, command, cause):
    assert cause in netbrew(command)
    assert not list(tmp_path.glob("y.*"))


def test_names_that_the_terminal_cannot_show_are_escaped(netbrew, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert netbrew("export model 猫") == 0
    assert sys.stdout.buffer.getvalue().strip() == rb"Wrote \u732b"


def test_the_version(netbrew, capsys):
    assert netbrew("--version") == 0
    assert capsys.readouterr().out == f"netbrew {__version__}\n"


def test_a_guessed_shape_is_called_one(netbrew, capsys):
    assert netbrew("inspect model") == 0
    assert "is a guess" in capsys.readouterr().out
    assert netbrew("inspect model --shape data=1,1,2,2") == 0
    assert "is a guess" not in capsys.readouterr().out


@pytest.mark.parametrize("files", ["b.pb net.pb", "net.pb b.pb", "net.pb b.npz", "b.npz net.pb"])
def test_every_command_takes_two_files(netbrew, tmp_path, capsys, files):
    bundle_inputs(Model.load("model"), [(ONES,)]).save("model")
    os.rename("model/predict_net.pb", "net.pb")
    os.rename("model/init_net.pb", "b.pb")
    np.savez("b.npz", **WEIGHTS, old_w=np.ones(2))
    np.savez("net.npz", **{name: -weight for name, weight in WEIGHTS.items()})
    for command in (
        f"run -o y.npy {files} x.npy",
        f"predict {files} x.npy -o y.csv",
        f"export {files} out",
        f"check {files}",
        f"inspect {files}",
        f"bench {files} --seconds 0 --backend reference",
    ):
        assert netbrew(command) == 0
    assert np.load("y.npy").tolist() == answer(Model.load("out")) == ANSWER
    assert "0,0,,7.5," in (tmp_path / "y.csv").read_text()


def test_an_npz_of_inputs_after_a_net_is_not_its_weights(netbrew):
    np.savez("x.npz", data=ONES, fc_b=np.float32([1.5, 1]))
    assert netbrew("run model/predict_net.pb x.npz -o y.npy") == 0
    assert np.load("y.npy").tolist() == [[8.5, -20]]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export model", "Missing argument 'OUT'"),
        ("inspect --json", "Missing argument 'MODEL'"),
        ("predict model a.png b.png -o y.csv", "in quotes"),
        ("export model/init_net.pb model/predict_net.pb --to onnx", "OUT: it is missing"),
    ],
)
def test_too_many_or_too_few_paths(netbrew, capsys, command, cause):
    assert netbrew(command) == 2
    assert cause in " ".join(capsys.readouterr().err.replace("│", " ").split())
    assert answer(Model.load("model")) == ANSWER


def test_control_characters_in_a_model_never_reach_the_terminal(netbrew, capsys):
    name, net = "a\x1b[2J\n\x9b\u202e", predict_net()
    net.name = net.op[2].output[0] = net.external_output[0] = name
    net.op.append(make_operator("Print", [name], []))
    model = Model(init_net(), net)
    model.labels = [name, "b"]
    model.save("model")
    for command in ("run model x.npy", "inspect model", "bench model --seconds 0"):
        assert netbrew(command) == 0
        shown = "".join(capsys.readouterr())
        assert r"a\x1b[2J\n\x9b\u202e" in shown and shown.replace("\n", "").isprintable()
    model.predict_net.op[1].type = name
    model.save("model")
    shown = f"{netbrew('inspect model')} {netbrew('run model x.npy')} {capsys.readouterr().out}"
    assert shown.replace("\n", "").isprintable()


def test_a_photo_that_starts_as_a_net_may_is_an_input(netbrew, tmp_path, capsys):
    colour_model().save("model")
    (tmp_path / "a.bmp").write_bytes(encoded(plain("red"), "BMP"))
    assert netbrew("run model/predict_net.pb a.bmp") == 0
    assert capsys.readouterr().out.splitlines()[3].endswith("red")


def test_folders_that_match_no_label_are_named(netbrew, tmp_path, capsys):
    colour_model().save("model")
    write_folder(tmp_path / "photos", {f"{name}/a.png": plain("red") for name in ("red", "rouge")})
    assert netbrew("predict model photos -o y.csv") == 0
    assert capsys.readouterr().out.splitlines()[1:] == [
        "Accuracy: 100.00% (1 of 1), by folders that are named like labels",
        "Left out of the accuracy: folders that match no label: 'rouge'",
    ]
