import pickle
import re

import numpy as np
import pytest

from netdef.arguments import make_operator
from netdef.errors import FormatError
from netdef.formats import safetensors
from netdef.formats.checkpoints import write_checkpoint
from netdef.formats.databases import write_records
from netdef.formats.nets import skim_net
from netdef.model import Model, explain_missing
from netdef.proto import NetDef
from tests.support.stored import ANSWER, WEIGHTS, answer, init_net, predict_net

WRONG = {name: array + 1 for name, array in WEIGHTS.items()}


def write(folder, names, weights=WEIGHTS):
    for name in names.split():
        path, lower = folder / name, name.lower()
        net = init_net(weights) if re.search("init|exec|weights|_w", lower) else predict_net()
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
        "birdsInit_0301.pb birdsPredict_0301.pb",
        "myinit_net.pb mypredict_net.pb",
        "birds_init.model birds_predict.model",
        "birds.init birds.predict",
        "first_w second",
        "a_w.txt b.txt",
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
        ("a_init.bin a.bin", "a_init.bin.old b_init.pb weights.npz"),
        ("birds_2.pb birds_2_w.pb", "birds_1_w.pb init_net.pb"),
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


def write_other(folder, names):
    """A model that shares no blob's name with the usual one."""
    scale = make_operator("Mul", ["x", "gain"], ["y"])
    nets = init_net({"gain": np.float32([3])}), NetDef(op=[scale], external_output=["y"])
    for name, net in zip(names.split(), nets, strict=False):
        (folder / name).write_bytes(net.SerializeToString())


@pytest.mark.parametrize(
    ("ours", "other"),
    [
        ("b_init.pb a.pb", "a_init.pb b.pb"),
        ("one_w.dat predict_net.pb", "init_net.pb two.dat"),
        ("init_net.pb graph.pb", "weights.pb predict_net.pb"),
        ("b.npz a.pb", "a_init.pb b.pb"),
    ],
)
def test_what_a_file_holds_counts_before_its_name(tmp_path, ours, other):
    write(tmp_path, ours)
    write_other(tmp_path, other)
    for name in ours.split():
        assert answer(Model.load(tmp_path / name)) == ANSWER
    for name in other.split():
        assert Model.load(tmp_path / name).init.outline.op[0].output == ["gain"]


def test_nets_with_each_other_s_names(tmp_path):
    (tmp_path / "init_net.pb").write_bytes(predict_net().SerializeToString())
    (tmp_path / "predict_net.pb").write_bytes(init_net().SerializeToString())
    assert answer(Model.load(tmp_path)) == ANSWER


@pytest.mark.parametrize(
    "ours", ["birdsInit_0301.pb birdsPredict_0301.pb", "birds_v2_w.pb birds_graph.pb"]
)
def test_names_part_two_trainings_of_one_net(tmp_path, ours):
    write(tmp_path, ours)
    write(tmp_path, "init_net.pb predict_net.pb fishInit_0301.pb fishPredict_0301.pb", WRONG)
    for name in ours.split():
        assert answer(Model.load(tmp_path / name)) == ANSWER


def test_a_net_never_takes_the_weights_of_the_model_beside_it(tmp_path):
    write(tmp_path, "init_net.pb predict_net.pb birds.pb as_text.pbtxt")
    write_other(tmp_path, "gone gain.pb")
    (tmp_path / "gone").unlink()
    assert not Model.load(tmp_path / "gain.pb").init.outline.op
    assert answer(Model.load(tmp_path / "as_text.pbtxt")) == ANSWER
    with pytest.raises(FormatError, match=r"birds\.pb has no weights .* with predict_net\.pb"):
        Model.load(tmp_path / "birds.pb")
    write(tmp_path, "unnamed_w.pb")
    with pytest.raises(FormatError, match="several files of weights"):
        Model.load(tmp_path / "birds.pb")


def test_weights_never_take_the_net_of_the_model_beside_them(tmp_path):
    write(tmp_path, "birds_init.pb")
    write_other(tmp_path, "init_net.pb predict_net.pb")
    with pytest.raises(FormatError, match=r"birds_init\.pb holds only weights"):
        Model.load(tmp_path / "birds_init.pb")


def test_weights_of_the_wrong_shape_or_of_a_larger_net_or_random_ones_lose(tmp_path):
    write(tmp_path, "a.pb b_w.pb")
    write(tmp_path, "c_w.pb", WRONG | {"conv_w": np.ones((2, 1, 3, 3), np.float32)})
    write(tmp_path, "d_w.pb", WRONG | {"fc2_w": np.ones(500, np.float32)})
    fills = [make_operator("XavierFill", [], [name], shape=w.shape) for name, w in WEIGHTS.items()]
    (tmp_path / "e_w.pb").write_bytes(NetDef(op=fills).SerializeToString())
    assert answer(Model.load(tmp_path)) == ANSWER


@pytest.mark.parametrize("suffix", [".pb", ".model"])
def test_damaged_weights_are_reported_and_not_replaced_by_others(tmp_path, suffix):
    write(tmp_path, f"a_predict{suffix} weights.npz")
    (tmp_path / f"a_init{suffix}").write_bytes(b"version https://git-lfs.github.com/spec/v1")
    with pytest.raises(FormatError, match=f"a_init{suffix} is a Git LFS pointer"):
        Model.load(tmp_path)


def test_other_files_in_the_folder_are_passed_over(tmp_path):
    write(tmp_path, "a_w.pb b.pb b.pb.bak")
    for name, content in {
        "__init__.py": b"import os",
        "README": b"\nop: one",
        "input_0.pb": b"\x08\x01\x10\x01",
        "labels.pkl": pickle.dumps(["cat"]),
        "noise.bin": b"\x12\xff\x01",
    }.items():
        (tmp_path / name).write_bytes(content)
    write_records(tmp_path / "train", "lmdb", [(b"0", b"\n\x02\x08\x01")])
    assert answer(Model.load(tmp_path)) == ANSWER


@pytest.mark.parametrize("name", ["a_w.pb", "a_w.pbtxt"])
def test_a_look_inside_leaves_large_values_unread(tmp_path, name):
    write(tmp_path, name, {"large": np.ones(640, np.float32)})
    [fill] = skim_net(tmp_path / name).outline.op
    assert (fill.output, fill.arg[0].ints) == (["large"], [640])
    assert not any(argument.floats for argument in fill.arg)
