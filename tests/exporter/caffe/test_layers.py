import numpy as np
import pytest

import netbrew
from exporter.caffe.layers import TRANSLATIONS
from tests.support.caffe import Net
from tests.support.caffe_layers import COMMON, RARE, convolved, interpolated, mean, most, pooled
from tests.support.onnx_runtime import assert_same, session

BACKENDS = ("reference", "numpy", "native")
CASES = [*COMMON, *RARE]


def everywhere(net, folder, inputs):
    """The outputs on each back end, and in ONNX Runtime."""
    model = netbrew.Model.load(*net.save(folder))
    yield from (netbrew.Predictor(model, backend=each).run(inputs) for each in BACKENDS)
    shapes = {name: x.shape for name, x in zip(net.shapes, inputs, strict=True)}
    netbrew.export_onnx(model, folder / "net.onnx", shapes=shapes)
    yield session(folder / "net.onnx").run(None, dict(zip(net.shapes, inputs, strict=True)))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_layer_gives_what_caffe_defines(case, tmp_path):
    for outputs in everywhere(case.net(), tmp_path, case.inputs()):
        assert_same(outputs, case.expected())


def test_every_layer_is_tested():
    elsewhere = {"PriorBox", "DetectionOutput", "Silence", "Parameter", "DummyData", "ROIPooling"}
    assert {case.kind for case in CASES} | elsewhere == set(TRANSLATIONS)


@pytest.mark.parametrize("shape", [(1, 4, 9, 9), (3, 4, 12, 17), (2, 4, 5, 6)])
def test_other_sizes_and_batches_than_the_declared_work(shape, tmp_path):
    net = Net((1, 4, 9, 9))
    net.add("Convolution", "convolution_param { num_output: 4 kernel_size: 1 }", (4, 4, 1, 1), (4,))
    net.add("Pooling", "pooling_param { pool: AVE kernel_size: 2 stride: 2 pad: 1 }")
    net.add("Pooling", "pooling_param { kernel_size: 3 stride: 2 }")
    net.add("Interp", "interp_param { zoom_factor: 8 }")
    net.add(
        "Crop",
        "crop_param { offset: 0 }",
        bottoms=["data", net.add("Interp", "interp_param { shrink_factor: 8 }")],
    )
    net.add("Flatten", "flatten_param { axis: 0 end_axis: 1 }")
    net.add("Interp", bottoms=["pooling3", "data"])
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    small = pooled(pooled(convolved(x, *net.weights["convolution1"]), mean, 2, 2, 1), most, 3, 2)
    height, width = small.shape[2:]
    expected = [
        x[:, :, :height, :width].reshape(-1, height, width),
        interpolated(small, *shape[2:]),
    ]
    for outputs in everywhere(net, tmp_path, [x]):
        assert_same(outputs, [y.astype(np.float32) for y in expected])


@pytest.mark.parametrize("size", ["scale: 2 pad_out_h: true", "upsample_h: 5 upsample_w: 6"])
def test_segnets_upsample_puts_the_maxima_back(size, tmp_path):
    net = Net((2, 3, 5, 6))
    net.add("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", tops=["pool", "mask"])
    net.add("Upsample", f"upsample_param {{ {size} }}", bottoms=["pool", "mask"])
    [x] = net.inputs()
    maxima = pooled(x, most, 2, 2).repeat(2, 2).repeat(2, 3)[:, :, :5]
    for outputs in everywhere(net, tmp_path, [x]):
        assert_same(outputs, [np.where(x == maxima, x, 0)])


def test_constants_come_from_layers_without_bottoms(tmp_path):
    net = Net((1, 3))
    learned = net.add("Parameter", "parameter_param { shape { dim: [1, 3] } }", (1, 3), bottoms=[])
    settings = "dummy_data_param { shape { dim: [1, 3] } data_filler { value: 2 } }"
    twos = net.add("DummyData", settings, bottoms=[])
    net.add("Eltwise", bottoms=["data", learned, twos])
    [x] = net.inputs()
    for outputs in everywhere(net, tmp_path, [x]):
        assert_same(outputs, [x + net.weights[learned][0] + 2])


def test_roi_pooling_takes_the_maximum_of_each_bin(tmp_path):
    net = Net((1, 2, 6, 6), (1, 5, 1, 1))
    settings = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.5 }"
    net.add("ROIPooling", settings, bottoms=["data", "data1"])
    x, rois = net.inputs()[0], np.reshape([0, 2, 2, 8, 8], (1, 5, 1, 1))
    outputs = netbrew.Predictor(*net.save(tmp_path)).run([x, rois])
    assert_same(outputs, [pooled(x[:, :, 1:5, 1:5], most, 2, 2)])
