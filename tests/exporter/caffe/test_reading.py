import re

import numpy as np
import pytest

import netbrew
from exporter.caffe.caffe_pb2 import BlobProto
from netbrew import FormatError, InputError, LimitError, Model, OperatorError, Predictor
from netdef.extras import input_shapes
from tests.support.caffe import Net, caffemodel, field, small_classifier
from tests.support.onnx_runtime import assert_same

NET = small_classifier()
HEAD, *LAYERS = NET.lines
BODY = "\n".join(LAYERS)
DIMS = "input_dim: 1 input_dim: 3 input_dim: 12 input_dim: 12"
OLD_TEXT = f"""name: "old" input: "data" {DIMS}
layers {{ name: "conv" type: CONVOLUTION bottom: "data" top: "conv" blobs_lr: 1 weight_decay: 0
  param: "shared" convolution_param {{ num_output: 4 kernel_size: 3 engine: MKL2017 }} }}
layers: {{ name: "relu" type: RELU bottom: "conv" top: "conv" }}
layers # a comment, with a {{ and a "
< name: 'pool' type: POOLING bottom: 'conv', top: 'pool';
  pooling_param {{ pool: AVE kernel_size: 10 }} >
layers {{ name: "fc" type: INNER_PRODUCT bottom: "pool" top: "fc"
  inner_product_param {{ num_output: 5 }} }}
layers {{ name: "prob" type: SOFTMAX bottom: "fc" top: "prob" }}
"""


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return Predictor(*NET.save(tmp_path_factory.mktemp("plain"))).run(NET.inputs())


def written(folder, text=NET.text, weights=None):
    net, trained = NET.save(folder)
    net.write_bytes(text if isinstance(text, bytes) else text.encode())
    if weights is not None:
        trained.write_bytes(weights)
    return folder


TEXTS = {
    "input_dim": f'input: "data" {DIMS}\n{BODY}',
    "Input": 'layer { type: "Input" top: "data" input_param { shape: { dim: [9, 3, 3, 3] } } }'
    + BODY,
    "no shape": f'input: "data"\n{BODY}',
    "DummyData": 'layer { type: "DummyData" top: "data" dummy_data_param { shape {} } }' + BODY,
    "old": OLD_TEXT,
    "BOM and CRLF": NET.text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": f"# a comment\n{NET.text}".replace("\n", "\r"),
    "UTF-16": NET.text.encode("utf-16"),
    "a comment in GBK": f"# 卷积\n{NET.text}".encode("gbk"),
    "a long licence": "# All rights reserved.\n" * 900 + NET.text,
    "a fork's fillers": NET.text.replace(
        "kernel_size", "weight_filler { gain: [1, 2] } kernel_size"
    ),
}


@pytest.mark.parametrize("form", TEXTS)
def test_every_form_of_a_prototxt_gives_the_same(form, expected, tmp_path):
    predictor = Predictor(written(tmp_path, TEXTS[form]))
    assert (predictor.inputs, predictor.outputs) == (["data"], ["prob"])
    assert_same(predictor.run(NET.inputs()), expected)


def with_four_axes(array):
    sizes = dict(
        zip(
            ["num", "channels", "height", "width"],
            [1] * (4 - array.ndim) + [*array.shape],
            strict=True,
        )
    )
    return BlobProto(data=array.ravel(), **sizes).SerializeToString()


def encoded(array, **values):
    return BlobProto(shape={"dim": array.shape}, **values).SerializeToString()


def unpacked(array):
    return encoded(array) + b"".join(b"\x2d" + value.tobytes() for value in array.ravel())


def halved(array):
    return encoded(array, raw_data_type="FLOAT16", raw_data=array.astype("<f2").tobytes())


TRAINED = list(NET.weights.items())
WEIGHTS = {
    "old": caffemodel(TRAINED, old=True, encode=with_four_axes),
    "oldest": b"".join(
        field(2, field(1, field(1, name.encode()), *(field(50, with_four_axes(a)) for a in arrays)))
        for name, arrays in TRAINED
    ),
    "doubles": caffemodel(TRAINED, encode=lambda a: encoded(a, double_data=a.ravel())),
    "unpacked": caffemodel(TRAINED, encode=unpacked),
    "halves": caffemodel(TRAINED, encode=halved),
    "other layers": caffemodel([("aux", [np.ones(3)]), *TRAINED]),
    "a fork's numbers": caffemodel(TRAINED) + field(100, field(1, b"x"), field(147, b"\xff\xff")),
}


@pytest.mark.parametrize("form", WEIGHTS)
def test_every_form_of_a_caffemodel_gives_the_same(form, expected, tmp_path):
    outputs = Predictor(written(tmp_path, weights=WEIGHTS[form])).run(NET.inputs())
    assert_same(outputs, expected, 1e-3 if form == "halves" else 0)


def test_a_train_val_file_gives_its_test_phase_without_the_losses(tmp_path):
    text = f"""state {{ phase: TRAIN }}
    layer {{ name: "a" type: "Python" top: "data" top: "label" include {{ phase: TRAIN }} }}
    layer {{ name: "b" type: "Data" top: "data" top: "label" include {{ phase: TEST }}
      transform_param {{ crop_size: 12 mean_file: "/absent" }} data_param {{ source: "/absent" }} }}
    {"".join(LAYERS[:-1])}
    layer {{ name: "c" type: "TanH" bottom: "fc" top: "fc" include {{ stage: "other" }} }}
    layer {{ name: "d" type: "TanH" bottom: "fc" top: "fc" exclude {{ max_level: 0 }} }}
    layer {{ name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" }}
    layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }}"""
    scores = Predictor(written(tmp_path)).run(NET.inputs(), ["fc"])
    predictor = Predictor(model := Model.load(written(tmp_path, text)))
    assert (predictor.inputs, predictor.outputs) == (["data"], ["fc"])
    assert input_shapes(model.predict_net) == {"data": (1, 3, 12, 12)}
    assert_same(predictor.run(NET.inputs()), scores)


def test_blobs_keep_caffes_names_through_layers_in_place(tmp_path):
    net = Net((1, 2))
    net.add("Power", "power_param { shift: 1 }", tops=["data"], name="first")
    net.add("Split", tops=["a", "a_shift", "quiet"])
    net.add("Power", "power_param { shift: 2 }", bottoms=["a"], tops=["a"], name="a")
    net.add("Silence", bottoms=["quiet"], tops=[])
    predictor = Predictor(*net.save(tmp_path))
    assert predictor.outputs == ["a_shift", "a"]
    assert np.ravel(predictor.run([[[0, 10]]])).tolist() == [1, 11, 3, 13]


def test_weights_come_by_turn_by_sharing_or_from_the_text(tmp_path):
    net = Net((1, 1))
    net.add("Bias", 'param { name: "kept" }', name="twice", tops=["a"])
    net.add("Bias", name="twice", tops=["b"])
    net.add("Bias", 'param { name: "kept" }')
    net.add("Bias", "blobs { shape { dim: 1 } data: 1000 }")
    _, weights = net.save(tmp_path)
    weights.write_bytes(caffemodel([("twice", [[1]]), ("twice", [[10]])]))
    assert Predictor(tmp_path).run([[[0]]])[0].item() == 1012


def test_a_filler_serves_for_a_layer_that_was_never_trained(tmp_path):
    net = Net((1, 1, 2, 2))
    window = "num_output: 1 kernel_size: 4 stride: 2 pad: 1 bias_term: false"
    net.add(
        "Deconvolution", f'convolution_param {{ {window} weight_filler {{ type: "bilinear" }} }}'
    )
    net.add("Scale", "scale_param { filler { value: 2 } }")
    with pytest.warns(UserWarning, match="has no weights, so its filler gives them"):
        predictor, x = Predictor(*net.save(tmp_path)), [[[[0, 4], [0, 4]]]]
    assert predictor.run([x])[0][0, 0, 1].tolist() == [0, 2, 6, 6]
    assert predictor.run({"data": x, "scale2_w": [1]})[0][0, 0, 1].tolist() == [0, 1, 3, 3]


def test_one_error_names_all_unknown_layers_and_settings(tmp_path):
    (tmp_path / "evil.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    text = (
        NET.text.replace("pool: AVE", "pool: MEDIAN")
        + """
    layer { name: "a" type: "Reorg" bottom: "prob" top: "a" reorg_param { stride: [2] x { y: Z } } }
    layer { name: "b" type: "Python" bottom: "a" top: "b" python_param { module: "evil" } }
    layers { name: "c" type: DENSE_CRF bottom: "b" top: "c" }
    layer { name: "d" type: "Reorg" bottom: "c" top: "d" }
    layer { name: "e" type: "ReLU" bottom: "d" top: "e" relu_param { upper: 6 } }"""
    )
    with pytest.raises(OperatorError) as caught:
        Model.load(written(tmp_path, text))
    heading, *lines = str(caught.value).splitlines()
    assert "net.prototxt" in heading and not (tmp_path / "ran").exists()
    assert list(map(str.strip, lines)) == [
        "'a', 'd' (Reorg): netbrew has no such layer",
        "'b' (Python): netbrew never runs a model's code",
        "'c' (DENSE_CRF): netbrew has no such layer",
        "'pool' (Pooling): netbrew does not know the setting 'pooling_param.pool: MEDIAN'",
        "'e' (ReLU): netbrew does not know the setting 'relu_param.upper'",
    ]


def test_one_error_names_all_weights_that_do_not_fit(tmp_path):
    weights = caffemodel([("conv", [np.ones((4, 1, 3, 3)), np.ones(4)])])
    with pytest.raises(FormatError) as caught:
        Model.load(written(tmp_path, weights=weights))
    heading, conv, fc = str(caught.value).splitlines()
    assert "net.caffemodel" in heading
    assert re.search(r"'conv'.*be \[4, 3, 3, 3\] and \[4\], but are \[4, 1, 3, 3\] and \[4\]", conv)
    assert re.search(r"'fc'.*be \[5, 4\] and \[5\], but are none", fc)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('bottom: "pool"', 'bottom: "pol"', "'fc'.*has the top 'pol'"),
        ('top: "prob"', 'top: "a" top: "b"', "'prob'.*should have 1 tops, but has 2"),
        ('bottom: "fc"', 'bottom: "fc" bottom: "fc"', "'prob'.*cannot have 2 bottoms"),
        ("kernel_size: 3", "kernel_size: 3 group: 2", r"'conv'.*group.*'data' is \[1, 3, 12, 12\]"),
        ("kernel_size: 3", "kernel_size: 3 axis: 2", "'conv'.*axis 1"),
        ("kernel_size: 3", "kernel_size: three", "2:.*three"),
        ("num_output: 5", "num_output: 5 num_output: 6", "5:.*multiple"),
        ('layer { name: "prob"', 'layr { name: "prob"', "'layr'"),
        ('top: "prob"  }', 'top: "pr', "cut short"),
        (HEAD, 'input: "data" input_dim: 1', "four input_dim"),
        (NET.text, "<!DOCTYPE html>", "web page"),
        (NET.text, "", "empty"),
        (HEAD, "x { " * 5000, "mistyped"),
    ],
    ids=lambda text: text[:24],
)
def test_a_fault_in_the_prototxt_is_named(old, new, cause, tmp_path):
    assert old in NET.text
    with pytest.raises(FormatError, match=f"(?s)net.prototxt.*{cause}"):
        Model.load(written(tmp_path, NET.text.replace(old, new)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (caffemodel(TRAINED)[:-9], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"", "empty"),
        (caffemodel(TRAINED, encode=lambda a: encoded(a, data=[1])), "'conv'.*but 1 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_in_the_caffemodel_is_named(content, cause, tmp_path):
    with pytest.raises(FormatError, match=f"net.caffemodel.*{cause}"):
        Model.load(written(tmp_path, weights=content))


def test_a_declared_size_past_the_limit_is_refused(tmp_path):
    with pytest.raises(LimitError, match="tensor_bytes"):
        Model.load(written(tmp_path, NET.text.replace("dim: 12", "dim: 120000")))


def test_a_model_is_found_from_its_folder_either_file_or_both(expected, tmp_path):
    net, weights = NET.save(tmp_path)
    net = net.rename(tmp_path / "deploy.prototxt.txt")
    (tmp_path / "train_val.prototxt").write_text(NET.text.replace("Softmax", "TanH"))
    (tmp_path / "solver.prototxt").write_text('net: "train_val.prototxt"')
    for paths in [tmp_path], [net], [weights], [net, weights], [str(weights), str(net)]:
        assert_same(Predictor(*paths).run(NET.inputs()), expected)


def test_models_in_one_folder_are_told_apart_by_their_layers_and_then_their_names(tmp_path):
    for value, (title, weights, layer) in enumerate(
        [("age_deploy", "age_net", "a"), ("gender_deploy", "gender_net", "a"), ("x", "y", "b")]
    ):
        net = Net((1, 1))
        net.add("Bias", "", np.full(1, value), name=layer, tops=[title])
        for path, name in zip(net.save(tmp_path), (title, weights), strict=True):
            path.rename(path.with_stem(name))
    found = {path.name: Predictor(path) for path in tmp_path.iterdir()}
    assert {name: (*p.outputs, p.run([[[0]]])[0].item()) for name, p in found.items()} == {
        **dict.fromkeys(["age_deploy.prototxt", "age_net.caffemodel"], ("age_deploy", 0)),
        **dict.fromkeys(["gender_deploy.prototxt", "gender_net.caffemodel"], ("gender_deploy", 1)),
        **dict.fromkeys(["x.prototxt", "y.caffemodel"], ("x", 2)),
    }
    with pytest.raises(FormatError, match=r"several \.caffemodel files, 'age_net"):
        Model.load(tmp_path)


def test_a_file_that_is_alone_says_what_it_lacks(tmp_path):
    net, weights = NET.save(tmp_path / "a")
    weights = weights.rename(tmp_path / weights.name)
    with pytest.raises(FormatError, match=r"no \.prototxt"):
        Model.load(weights)
    assert Model.load(net).missing_weights() == ["conv_w", "conv_b", "fc_w", "fc_b"]
    with pytest.raises(InputError, match=r"net.caffemodel \(not found\) lacks the weights"):
        Predictor(net).run(NET.inputs())


def test_a_saved_model_is_caffe2s_even_beside_caffes_files(expected, tmp_path):
    model = netbrew.Model.load(written(tmp_path))
    model.labels = list("abcde")
    model.save(tmp_path)
    assert Model.load(tmp_path).labels == list("abcde")
    assert_same(Predictor(tmp_path).run(NET.inputs()), expected)
