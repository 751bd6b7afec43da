"""Each net is exported without sizes where it can be, and run beside the reference."""

import numpy as np
import onnx
import pytest

import netbrew
from exporter.onnx.exporting.model import convert
from exporter.onnx.exporting.table import exports
from exporter.onnx.tables import cached_signature
from interpreter.registry import operators
from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.proto import NetDef
from netdef.tensors import Int8Tensor
from tests.support.onnx_runtime import assert_same, session

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def boxes(count):
    corners = RANDOM.uniform(0, 20, (count, 2))
    return np.hstack([corners, corners + RANDOM.uniform(4, 20, (count, 2))]).astype(np.float32)


def rois(*owners):
    return np.column_stack([np.float32(owners), boxes(len(owners))])


def exported(ops, inputs, weights=None, outputs=None, fixed=()):
    """The outputs of ONNX Runtime and of the reference. Only `fixed` inputs have known sizes."""
    net = NetDef(op=ops, external_input=inputs, external_output=outputs or ops[-1].output)
    model = netbrew.Model(InitNet.from_blobs(weights or {}), net)
    shapes = {name: x.shape if name in fixed else [-1] * x.ndim for name, x in inputs.items()}
    proto = convert(model, shapes, {name: x.dtype.name for name, x in inputs.items()}).to_proto()
    onnx.checker.check_model(proto, full_check=True)
    return session(proto).run(None, inputs), netbrew.Predictor(model, backend="reference").run(
        inputs
    )


def case(kind, *inputs, weights=(), outputs=1, fixed=False, **arguments):
    """The operator takes `inputs`, and then `weights`."""
    return pytest.param(kind, inputs, weights, outputs, fixed, arguments, id=kind)


IMAGE, PIXELS = normal(2, 4, 8, 7), normal(2, 8, 7, 4)
STATISTICS = [normal(4), normal(4), normal(4), normal(4) ** 2]
IM_INFO = np.float32([[40, 50, 1], [30, 45, 1.5]])


@pytest.mark.parametrize(
    ("kind", "inputs", "weights", "outputs", "fixed", "arguments"),
    [
        case("Conv", IMAGE, weights=[normal(6, 2, 3, 3), normal(6)], group=2, pad=1, dilation=2),
        case("Conv", PIXELS, weights=[normal(6, 3, 3, 4)], order="NHWC", legacy_pad=2, stride=2),
        case("Conv", IMAGE, weights=[normal(6, 4, 1, 1)], legacy_pad=2, stride=4, fixed=True),
        case("ConvTranspose", IMAGE, weights=[normal(4, 3, 3, 3), normal(3)], stride=2, adj=2),
        case("MaxPool", IMAGE, kernel=3, stride=2, legacy_pad=3),
        case("MaxPool", IMAGE, kernel=2, stride=2, pad=1, legacy_pad=3),
        case("AveragePool", PIXELS, kernel=3, stride=2, pad=1, legacy_pad=3, order="NHWC"),
        case(
            "AveragePool", IMAGE, kernel=3, stride=2, legacy_pad=3, count_include_pad=1, fixed=True
        ),
        case("AveragePool", PIXELS, global_pooling=1, order="NHWC"),
        case("FC", IMAGE, weights=[normal(5, 224), normal(5)]),
        case("FC", IMAGE, weights=[normal(5, 56), normal(5)], axis=2),
        case("BatchMatMul", IMAGE, IMAGE, trans_b=1),
        case("Add", IMAGE, weights=[normal(4, 8)], broadcast=1, axis=1),
        case("Mul", IMAGE, normal(4), broadcast=1, axis=1),
        case("Softmax", IMAGE, axis=2),
        case("PRelu", PIXELS, weights=[normal(4)], order="NHWC"),
        case("Dropout", IMAGE, is_test=1, outputs=2),
        case("SpatialBN", PIXELS, weights=STATISTICS, is_test=1, order="NHWC"),
        case("SpatialBN", IMAGE, weights=STATISTICS, outputs=5),
        case("GroupNorm", IMAGE, weights=STATISTICS[:2], group=2, outputs=3),
        case("LayerNorm", IMAGE, axis=2, outputs=3),
        case("LRN", IMAGE, size=3, alpha=0.5, beta=0.75, outputs=2),
        case("ChannelShuffle", IMAGE, group=2),
        case("PadImage", IMAGE, pads=[2, -1, 0, 3], mode="reflect"),
        case("ResizeNearest", PIXELS, height_scale=2.0, width_scale=1.5, order="NHWC"),
        case("Concat", IMAGE, IMAGE, axis=1, add_axis=1, outputs=2),
        case("Concat", normal(3), normal(3, 1), axis=1, add_axis=1, outputs=2),
        case("Split", PIXELS, order="NHWC", split=[1, 3], outputs=2),
        case("Slice", IMAGE, starts=[0, 0, -4], ends=[-1, -1, -2]),
        case("Reshape", IMAGE, shape=[0, -1, 7], outputs=2),
        case("ConstantFill", IMAGE, value=2.5, extra_shape=[2]),
        case("ReduceFrontMean", normal(4, 3), ints(1, 4, 2)),
        case("ReduceBackMax", normal(3, 4), ints(1, 4, 2)),
        case("SpatialBN", normal(0, 4, 2, 2), weights=STATISTICS, outputs=5),
        case("Range", ints(2), ints(11), ints(3)),
        case("SparseToDense", ints(3, 0, 3), normal(3, 2)),
        case("TopK", IMAGE, k=9, outputs=3),
        case("SparseLengthsMean", normal(9, 3), ints(8, 0, 4, 4), ints(0, 3, 0, 1, 0)),
        case(
            "RoIAlign", IMAGE, rois(1, 0, 1), pooled_h=2, pooled_w=3, spatial_scale=0.25, fixed=True
        ),
        case("BBoxTransform", rois(0, 1, 1), normal(3, 8), IM_INFO, outputs=2, fixed=True),
        case(
            "GenerateProposals",
            *(normal(2, 3, 4, 5), normal(2, 12, 4, 5) / 4, IM_INFO),
            weights=[boxes(3)],
            outputs=2,
            min_size=3.0,
            pre_nms_topN=40,
            post_nms_topN=9,
        ),
        case(
            "BoxWithNMSLimit",
            *(normal(20, 3), boxes(60).reshape(20, 12), np.float32([12, 0, 8])),
            outputs=6,
            detections_per_im=4,
        ),
        case("BoxWithNMSLimit", normal(0, 3), normal(0, 12), outputs=3),
    ],
)
def test_an_operator_gives_the_references_answer(kind, inputs, weights, outputs, fixed, arguments):
    fed = {f"x{i}": x for i, x in enumerate(inputs)}
    stored = {f"w{i}": w for i, w in enumerate(weights)}
    op = make_operator(kind, [*fed, *stored], [f"y{i}" for i in range(outputs)], **arguments)
    assert_same(*exported([op], fed, stored, fixed=fed if fixed else ()))


def test_translations_take_only_keywords_that_their_operators_have():
    for kind, translation in exports.entries.items():
        offered = {"context", *(keyword.name for keyword in operators()[kind].schema.keywords)}
        parameters = cached_signature(translation).parameters.values()
        needed = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is p.empty}
        assert needed <= offered, kind


@pytest.mark.parametrize("holds", [True, False])
def test_a_branch_that_is_not_taken_leaves_a_blob_as_it_was(holds):
    branch = NetDef(op=[make_operator("Add", ["x", "y"], ["y"])])
    ops = [make_operator("Relu", ["x"], ["y"]), make_operator("If", ["c"], [], then_net=branch)]
    assert_same(*exported(ops, {"x": IMAGE, "c": np.array(holds)}, outputs=["y"]))


def test_a_recurrent_net_takes_any_number_of_steps():
    step = [
        make_operator("FC", ["h_before", "w", "b"], ["gates"], axis=2),
        make_operator("Sum", ["gates", "x_now"], ["gates"]),
        make_operator("LSTMUnit", ["h_before", "c_before", "gates", "lengths", "timestep"], "hc"),
    ]
    op = make_operator(
        "RecurrentNetwork",
        ["x", "h0", "c0", "w", "b", "lengths"],
        ["all_h", "last_c", "scopes"],
        step_net=NetDef(op=step),
        recurrent_states=["hs", "cs"],
        initial_recurrent_state_ids=[1, 2],
        link_internal=["h_before", "h", "c_before", "c", "x_now"],
        link_external=["hs", "hs", "cs", "cs", "x"],
        link_offset=[0, 1, 0, 1, 0],
        alias_src=["hs", "cs"],
        alias_dst=["all_h", "last_c"],
        alias_offset=[1, -1],
    )
    inputs = {"x": normal(5, 2, 12), "h0": normal(1, 2, 3), "lengths": ints(5, 3)}
    weights = {"c0": normal(3), "w": normal(12, 3), "b": normal(12)}
    assert_same(*exported([op], inputs, weights, ["all_h", "last_c"]))


def test_int8_stays_within_a_step():
    grid = {"Y_scale": 0.1, "Y_zero_point": 120, "order": "NHWC"}
    ops = [
        make_operator("Int8Quantize", ["x"], ["q"], Y_scale=0.03, Y_zero_point=128),
        make_operator("Int8ConvRelu", ["q", "w", "b"], ["y"], pad=1, **grid),
        make_operator("Int8MaxPool", ["y"], ["y"], kernel=2, **grid),
        make_operator("Int8Dequantize", ["y"], ["real"]),
    ]
    weights = {
        "w": Int8Tensor(RANDOM.integers(256, size=(5, 3, 3, 4), dtype=np.uint8), 0.01, 125),
        "b": Int8Tensor(ints(1000, -2000, 0, 50, 7), 0.0003, 0),
    }
    [got], [wanted] = exported(ops, {"x": PIXELS}, weights)
    assert wanted.max() > 5
    np.testing.assert_allclose(got, wanted, atol=0.1001)
