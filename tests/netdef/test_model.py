import numpy as np
import pytest

from netdef import extras, files
from netdef.errors import FormatError
from netdef.formats import pair
from netdef.formats.checkpoints import read_checkpoint
from netdef.formats.safetensors import chunks
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef
from tests.support.stored import (
    ANSWER,
    EVERY_TYPE,
    STORED,
    WEIGHTS,
    answer,
    assert_same_blobs,
    init_net,
    is_mapped,
    predict_net,
    weights_of,
)


def save_apart(model, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pair, "PROTOBUF_LIMIT", 2000)
        model.save(folder)


@pytest.mark.parametrize("name", ["pair", "weights_apart", "predictor.minidb", "predictor_lmdb"])
def test_models_that_were_saved_earlier_still_open(name):
    assert answer(Model.load(STORED / name)) == ANSWER


def test_a_checkpoint_that_was_saved_earlier_still_opens():
    assert_same_blobs(read_checkpoint(STORED / "checkpoint.minidb", "minidb"), EVERY_TYPE)


def test_messages_are_copied_and_the_model_s_own_can_be_edited():
    init, predict = init_net(), predict_net()
    model = Model(init, predict)
    init.Clear(), predict.Clear()
    assert answer(model) == ANSWER
    model.init_net.op[3].arg[1].floats[1] = 1
    assert answer(model) == [[7.5, -20]]


def test_a_model_without_weights_saves_no_empty_file(tmp_path):
    Model(NetDef(), predict_net()).save(tmp_path)
    assert Model.load(tmp_path).missing_weights() == list(WEIGHTS)


def test_weights_past_protobuf_s_limit_are_saved_apart_and_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "WORTH_MAPPING", 0)
    init = InitNet.from_blobs({**WEIGHTS, **EVERY_TYPE, "words": np.array([b"a"], object)})
    save_apart(Model(init, predict_net()), tmp_path)
    model = Model.load(tmp_path)
    assert_same_blobs(weights_of(model), {**WEIGHTS, **EVERY_TYPE})
    assert all(is_mapped(w) and w.flags.aligned for w in weights_of(model).values())
    assert model.init.outline.op == init.outline.op


def test_no_earlier_save_shadows_a_later_one(tmp_path):
    doubled = {**WEIGHTS, "fc_w": 2 * WEIGHTS["fc_w"]}
    np.savez(tmp_path / "predict_net.npz", **doubled)
    Model(InitNet.from_blobs(doubled), predict_net()).save(tmp_path)
    save_apart(Model(InitNet.from_blobs(WEIGHTS), predict_net()), tmp_path)
    mapped = Model.load(tmp_path)
    assert answer(mapped) == ANSWER
    save_apart(Model(InitNet.from_blobs(doubled), predict_net()), tmp_path)
    mapped.save(tmp_path)
    assert answer(Model.load(tmp_path)) == ANSWER


def test_weights_saved_apart_must_be_the_net_s_own(tmp_path):
    save_apart(Model(InitNet.from_blobs(WEIGHTS), predict_net()), tmp_path)
    with pytest.raises(FormatError, match=r"keeps its weights in weights\.safetensors"):
        Model((tmp_path / "init_net.pb").read_bytes(), predict_net())
    (tmp_path / "weights.safetensors").write_bytes(b"".join(chunks(EVERY_TYPE)))
    with pytest.raises(FormatError, match="belongs to another model: it lacks the 'conv_w'"):
        Model.load(tmp_path)


def test_a_database_gives_its_input_s_shape_but_not_its_zeros():
    model = Model.load(STORED / "predictor.minidb")
    assert [op.output[0] for op in model.init.outline.op] == list(WEIGHTS)
    assert extras.input_shapes(model.predict_net) == {"data": (1, 1, 2, 2)}


def test_a_database_with_a_damaged_net_is_refused(tmp_path):
    damaged = (STORED / "predictor.minidb").read_bytes().replace(b"Load", b"Loa\xff")
    (tmp_path / "model.db").write_bytes(damaged)
    with pytest.raises(FormatError, match=r"model\.db is damaged"):
        Model.load(tmp_path)


def test_a_database_that_is_cut_anywhere_is_refused(tmp_path):
    whole, path = (STORED / "predictor.minidb").read_bytes(), tmp_path / "cut.minidb"
    for size in [0, 5, 100, *range(len(whole) - 150, len(whole))]:
        path.write_bytes(whole[:size])
        with pytest.raises(FormatError, match=r"cut\.minidb"):
            Model.load(path)
