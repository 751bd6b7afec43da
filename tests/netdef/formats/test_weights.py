import argparse
import collections
import datetime
import itertools
import json
import os
import pickle
from fractions import Fraction

import numpy as np
import pytest

from netdef import files
from netdef.errors import FormatError, LimitError
from netdef.formats import npz, pickles, safetensors
from netdef.formats.checkpoints import write_checkpoint
from netdef.limits import limits
from netdef.model import Model
from netdef.proto import NetDef
from netdef.proto.caffe2_pb2 import BlobProto
from tests.support.stored import (
    ANSWER,
    EVERY_TYPE,
    WEIGHTS,
    answer,
    assert_same_blobs,
    is_mapped,
    predict_net,
    weights_of,
)

ARRAYS = {**EVERY_TYPE, "fortran": EVERY_TYPE["float32"].T}
WRITERS = {
    "w.npz": lambda path, arrays: np.savez(path, **arrays),
    "w.pkl": lambda path, arrays: path.write_bytes(pickle.dumps(arrays)),
    "w.safetensors": lambda path, arrays: path.write_bytes(b"".join(safetensors.chunks(arrays))),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_is_read_and_unless_compressed_mapped(tmp_path, monkeypatch, save):
    monkeypatch.setattr(files, "WORTH_MAPPING", 0)
    save(tmp_path / "w.npz", **ARRAYS, big_endian=np.array([1.5], ">f4"))
    arrays = npz.read(tmp_path / "w.npz")
    assert_same_blobs(arrays, {**ARRAYS, "big_endian": np.array([1.5], np.float32)})
    assert is_mapped(arrays["float32"]) == (save is np.savez)


def test_an_npz_may_not_hold_pickles_or_inflate_past_the_limit(tmp_path, monkeypatch):
    np.savez(tmp_path / "objects.npz", w=np.array([{}]))
    with pytest.raises(FormatError, match="pickled objects"):
        npz.read(tmp_path / "objects.npz")["w"]
    np.savez_compressed(tmp_path / "zeros.npz", w=np.zeros(1000))
    monkeypatch.setattr(limits, "tensor_bytes", 1000)
    with pytest.raises(LimitError):
        npz.read(tmp_path / "zeros.npz")["w"]


def test_safetensors_agree_with_the_format_s_own_library(tmp_path):
    library = pytest.importorskip("safetensors.numpy")
    assert_same_blobs(library.load(b"".join(safetensors.chunks(ARRAYS))), ARRAYS)
    library.save_file(EVERY_TYPE, tmp_path / "w.safetensors", metadata={"by": "library"})
    assert_same_blobs(safetensors.read(tmp_path / "w.safetensors"), EVERY_TYPE)


def test_bfloat16_is_widened():
    table = json.dumps({"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}).encode()
    data = len(table).to_bytes(8, "little") + table + b"\xc0\xbf"
    assert_same_blobs(safetensors.parse(memoryview(data), "file"), {"w": np.float32([-1.5])})


@pytest.mark.parametrize("protocol", range(6))
def test_pickles_of_every_protocol(protocol):
    blobs = collections.OrderedDict(ARRAYS, lr=np.float32(0.5), note="text", sizes={1, 2})
    arrays = pickles.parse(pickle.dumps({"blobs": blobs, "cfg": "yaml"}, protocol), "file")
    narrowed = {"float64": ARRAYS["float32"], "lr": np.array(0.5, np.float32)}
    assert_same_blobs(arrays, {**ARRAYS, **narrowed})


def test_a_pickle_from_python_2_holds_its_bytes_as_text():
    data = (
        b"\x80\x02}U\x01wcnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01\x85cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xff"
        b"J\xff\xff\xff\xffK\x00tb\x89U\x04\x00\x00\xc0\xbftbs."
    )
    assert_same_blobs(pickles.parse(data, "file"), {"w": np.float32([-1.5])})


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in ({"blobs": {"w": MakesFolder()}}, MakesFolder()):
        with pytest.raises(FormatError, match=r"refers to '\w+\.mkdir'"):
            pickles.parse(pickle.dumps(content), "file")["w"]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x05\x96" + (1 << 50).to_bytes(8, "little"),
        b"\x80\x02Nr\xff\xff\xff\x7f.",
        b"\x80\x02}N" + b"\x85" * 50_000 + b"Ns.",
        b"\x80\x02cnumpy\nndarray\n}b.",
    ],
    ids=["huge length", "huge memo", "deep key", "state of a class"],
)
def test_a_pickle_cannot_exhaust_or_alter_the_reader(tmp_path, data):
    (tmp_path / "w.pkl").write_bytes(data)
    with pytest.raises(FormatError, match=r"w\.pkl"):
        Model(tmp_path / "w.pkl", predict_net())


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_an_array_that_was_pickled_transposed(axes):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4).transpose(axes)
    assert_same_blobs(pickles.parse(pickle.dumps({"w": array}, 5), "file"), {"w": array})


ODD_ARRAYS = {
    "objects": np.array([{}, None]),
    "complex": np.ones(2, complex),
    "dates": np.array(["2020"], "M8[D]"),
    "records": np.zeros(2, [("a", "f4"), ("b", "i2")]),
}


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_may_hold_anything_that_the_net_does_not_read(tmp_path, protocol):
    odd = {
        "arguments": argparse.Namespace(rate=0.1, when=datetime.date(2020, 1, 1)),
        "history": collections.deque([{(1, 2): Fraction(1, 3)}, {(3, 4)}]),
        "masked": np.ma.masked_array([1.0], [True]),
        "seed": np.random.default_rng(0),
        **ODD_ARRAYS,
    }
    blobs = collections.defaultdict(list, WEIGHTS | odd)
    (tmp_path / "w.pkl").write_bytes(pickle.dumps({"blobs": blobs, (0, 1): odd}, protocol))
    assert answer(Model(tmp_path / "w.pkl", predict_net())) == ANSWER


def test_so_may_the_other_containers_even_if_the_net_declares_it(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "w.npz", **WEIGHTS, **ODD_ARRAYS, large=np.zeros(999, "i1"))
    whole = b"".join(safetensors.chunks(WEIGHTS | {"objects": np.ones(2, bool)}))
    (tmp_path / "w.safetensors").write_bytes(whole.replace(b'"BOOL"', b'"F8_X"'))
    damaged = BlobProto(type="Tensor", tensor={"dims": [5]})
    write_checkpoint(tmp_path / "w.minidb", "minidb", WEIGHTS | {"objects": damaged})
    monkeypatch.setattr(limits, "tensor_bytes", 900)
    declaring, reading = predict_net(), predict_net()
    declaring.external_input.append("objects")
    reading.op[2].input[2] = "objects"
    for path in tmp_path.iterdir():
        for net in (declaring, NetDef(op=predict_net().op).SerializeToString()):
            assert answer(Model(path, net)) == ANSWER
        with pytest.raises(FormatError, match=f"{path.name}.*objects"):
            Model(path, reading)


def test_a_name_is_never_a_path_out_of_an_npz(tmp_path):
    names = ["gpu_0/y", "../up", "/root", "a/../../b", "C:x", "a\\b", "nul\0", "100%", "file"]
    arrays = {name: np.array(number) for number, name in enumerate(names)}
    npz.write(tmp_path / "y.npz", arrays)
    escaped = ["..%2Fup", "%2Froot", "a%2F..%2F..%2Fb", "C%3Ax", "a%5Cb", "nul%00"]
    assert list(np.load(tmp_path / "y.npz")) == ["gpu_0/y", *escaped, "100%", "file"]
    assert_same_blobs(npz.read(tmp_path / "y.npz"), arrays)


@pytest.mark.parametrize("name", WRITERS)
def test_only_what_the_net_reads_is_kept_whatever_its_gpu_scope(tmp_path, name):
    scoped = {f"gpu_0/{key}": array for key, array in WEIGHTS.items()}
    WRITERS[name](tmp_path / name, {**scoped, "fc_w_momentum": np.ones(2), "lr": np.ones(1)})
    undeclared = NetDef(op=predict_net().op).SerializeToString()
    model = Model(tmp_path / name, undeclared)
    assert (sorted(weights_of(model)), answer(model)) == (sorted(WEIGHTS), ANSWER)
    with pytest.raises(FormatError, match="cut short"):
        Model(tmp_path / name, NetDef(op=predict_net().op[:1]).SerializeToString())


@pytest.mark.parametrize("name", WRITERS)
def test_a_wrong_container_is_named(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, {"other": np.ones(50, np.float32)})
    whole = path.read_bytes()
    for cause, content in {
        "another model's": whole,
        "cut short": whole[:-40],
        "empty": b"",
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    }.items():
        path.write_bytes(content)
        with pytest.raises(FormatError, match=f"{name} .*{cause}"):
            Model(path, predict_net())
