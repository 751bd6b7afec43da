import pickle
import re

import numpy as np
import pytest

from netdef.errors import FormatError
from netdef.formats import safetensors
from netdef.formats.checkpoints import write_checkpoint
from netdef.model import Model, explain_missing
from tests.support.stored import ANSWER, WEIGHTS, answer, init_net, predict_net

WRONG = {name: array + 1 for name, array in WEIGHTS.items()}


def write(folder, names, weights=WEIGHTS):
    for name in names.split():
        path, lower = folder / name, name.lower()
        net = init_net(weights) if re.search("init|exec|weights", lower) else predict_net()
        if lower.endswith(".npz"):
            with path.open("wb") as file:
                np.savez(file, **weights)
        elif lower.endswith(".pkl"):
            path.write_bytes(pickle.dumps({"blobs": weights}))
        elif lower.endswith(".safetensors"):
            path.write_bytes(b"".join(safetensors.chunks(weights)))
        elif lower.endswith(("db", ".mdl")):
            write_checkpoint(path, "lmdb" if lower.endswith("lmdb") else "minidb", weights)
        else:
            path.write_bytes(str(net).encode() if "txt" in lower else net.SerializeToString())


@pytest.mark.parametrize(
    "names",
    [
        "init_net.pb predict_net.pb",
        "exec_net.pb predict_net.pb",
        "exec_net.pb model.pb",
        "model_init.pb model.pb",
        "model_init.pb model.pbtxt",
        "MODEL_INIT.PB Model.PB",
        "init_net.pbtxt predict_net.prototxt",
        "squeeze_init_net.pb squeeze_predict_net.pb",
        "init.pb lenet.pb",
        "weights.pb graph.pb",
        "model_final.pkl net.pbtxt",
        "R-50.PKL model.pbtxt",
        "anything.npz predict_net.pb",
        "weights.safetensors predict_net.pb",
        "epoch_3.mdl predict_net.pb",
        "checkpoint_lmdb predict_net.pb",
    ],
)
def test_a_model_loads_from_its_folder_either_file_or_both(tmp_path, names):
    write(tmp_path, names)
    weights, net = (tmp_path / name for name in names.split())
    for sources in ([tmp_path], [weights], [str(net)], [weights, net]):
        model = Model.load(*sources)
        assert (answer(model), model.folder) == (ANSWER, tmp_path)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("model_init.pb model.pb model.pbtxt", "model_init.pbtxt model.npz ._model.pb"),
        ("model_final.pkl net.pbtxt", "param_init_net.pbtxt model_iter999.pkl"),
        ("init_net.pb predict_net.pb", "model_init.pb model.pb weights.safetensors"),
    ],
)
def test_the_right_weights_are_chosen(tmp_path, right, wrong):
    write(tmp_path, right)
    write(tmp_path, wrong, WRONG)
    assert answer(Model.load(tmp_path)) == ANSWER


def test_samples_are_not_taken_for_weights(tmp_path):
    write(tmp_path, "predict_net.pb trained.npz")
    np.savez(tmp_path / "input.npz", data=np.ones(1))
    assert answer(Model.load(tmp_path)) == ANSWER


def test_of_two_models_one_is_named_by_either_of_its_files(tmp_path):
    write(tmp_path, "a.pb a_init.pb b.pb")
    write(tmp_path, "b_init.pb", WRONG)
    assert answer(Model.load(tmp_path / "a.pb")) == ANSWER
    assert answer(Model.load(tmp_path / "a_init.pb")) == ANSWER


def test_a_container_may_be_given_second(tmp_path):
    write(tmp_path, "model.pb model.npz")
    assert answer(Model.load(tmp_path / "model.pb", tmp_path / "model.npz")) == ANSWER


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "no predict net"),
        ("init_net.pb", "no predict net.*holds 'init_net.pb'"),
        ("predict_net.pb", "no init_net.pb"),
        ("a.pb b.pb init_net.pb", "several predict nets, 'a.pb', 'b.pb'"),
        ("predict_net.pb a.pkl b.npz", "several files of weights, 'a.pkl', 'b.npz'"),
    ],
)
def test_a_folder_with_too_few_or_too_many_files(tmp_path, names, message):
    write(tmp_path, names)
    with pytest.raises(FormatError, match=message):
        Model.load(tmp_path)


def test_a_net_loads_alone_to_be_inspected(tmp_path):
    write(tmp_path, "predict_net.pbtxt")
    assert "init_net.pb (not found) lacks the weights" in explain_missing(Model.load(tmp_path))


def test_a_mistyped_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="lenet"):
        Model.load(tmp_path / "lenet")
