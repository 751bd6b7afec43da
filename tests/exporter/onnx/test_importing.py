from pathlib import Path

import numpy as np
import onnx
import pytest

import netbrew
from tests.support.onnx_models import RANDOM, agrees, normal
from tests.support.onnx_runtime import assert_same, session

PYTORCH = sorted(Path(__file__).with_name("pytorch").glob("*.onnx"))


@pytest.mark.parametrize("path", PYTORCH, ids=lambda path: path.stem)
@pytest.mark.parametrize("batch", [1, 3])
def test_what_pytorch_exports(path, batch):
    tokens = np.pad(RANDOM.integers(1, 50, (batch, 3 * batch)), [(0, 0), (0, 2)])
    agrees(path, tokens if "encoder" in path.name else normal(batch, 3, 32, 32))


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, "y = Softmax <axis = 2> (x)"),
        (13, "y = Softmax <axis = 2> (x)"),
        (11, "y = LogSoftmax (x)"),
        (7, "y = Clip <min = 0.0> (x)"),
        (7, "y = Slice <starts = [-3, 1], ends = [99, -1], axes = [2, 3]> (x)"),
        (7, "y = Slice <starts = [5], ends = [2], axes = [2]> (x)"),
        (7, "y = Pad <pads = [0, 1, 0, 2, 0, 0, -1, 0], value = 2.0> (x)"),
        (7, "y = Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)"),
        (7, "y = ReduceMean <axes = [-1, 2], keepdims = 0> (x)"),
        (7, 'y = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w)'),
        (7, "y = ConvTranspose <dilations = [2, 1], strides = [1, 2]> (x, w)"),
        (12, "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)"),
        (12, "y = MaxPool <kernel_shape = [3, 2], dilations = [2, 3], pads = [1, 0, 2, 0]> (x)"),
        (12, "y = MaxPool <kernel_shape = [2, 2], dilations = [2, 1], strides = [3, 2]> (x)"),
        (
            9,
            "s = Constant <value = float[4] {1, 1, 1.5, 2}> () "
            'y = Upsample <mode = "linear"> (x, s)',
        ),
        (13, "t = Transpose <perm = [0, 1, 3, 2]> (x) s = Shape(t) y = Resize(x, , , s)"),
        (13, 't = Concat <axis = 2> (x, x) s = Shape(t) y = Resize <mode = "cubic"> (x, , , s)'),
        (
            13,
            "i = Constant <value = int64[1, 2] {1, -1}> () u = GatherND(x, i) v = Neg(u) "
            "y = ScatterND(x, i, v)",
        ),
        (
            13,
            "i = ArgMax <axis = 2> (x) u = ReduceMin <axes = [2]> (x) "
            "y = ScatterElements <axis = 2> (x, i, u)",
        ),
        (13, "e = Exp(x) s = ReduceSum <keepdims = 0> (e) y = Log(s)"),
        (
            15,
            "v = Constant <value_floats = [1.0, 2.0, 3.0]> () "
            "m = ReduceMax <axes = [0, 2, 3], keepdims = 0> (x) d = Abs(m) "
            "y, a, b = BatchNormalization <training_mode = 1> (x, v, v, m, d)",
        ),
        (12, 'y = Einsum <equation = "nchw,ncvw->cnvh"> (x, x)'),
        (13, "i = Constant <value_ints = [-1, 0]> () y = Gather <axis = 2> (x, i)"),
        (14, "a = Constant <value_int = 2> () y = CumSum <reverse = 1> (x, a)"),
        (14, "y = Trilu <upper = 0> (x)"),
    ],
)
def test_nothing_but_the_rank_is_needed(write, opset, nodes):
    path = write(f"(float[n, c, h, w] x) => (y) {{ {nodes} }}", opset, w=normal(3, 3, 3, 3))
    agrees(path, normal(2, 3, 8, 7))


def test_a_linear_layer_becomes_one_operator(write):
    text = "(float[n, t, 4] x) => (y) { p = MatMul(x, w) y = Add(b, p) }"
    assert agrees(write(text, w=normal(4, 5), b=normal(5)), normal(2, 3, 4)) == ["FC"]


def test_fixed_sizes_stay_known_beside_a_dynamic_batch(write):
    text = """(float[n, 2, 4, 4] x) => (y) {
        shape = Shape <end = 2> (x)
        sizes = Concat <axis = 0> (shape, side)
        y = Resize <mode = "linear"> (x, , , sizes) }"""
    agrees(write(text, side=np.int64([6, 9])), normal(3, 2, 4, 4))


def test_a_net_that_relies_on_a_size_refuses_any_other(write):
    path = write(
        "(float[n, 4] x) => (y) { y = Slice(x, last, end, last) }",
        last=np.int64([-1]),
        end=np.int64([9]),
    )
    agrees(path, normal(3, 4))
    for backend in ("reference", "auto"):
        with pytest.raises(netbrew.InputError, match=r"shape like \[1, 4\]"):
            netbrew.Predictor(netbrew.Model.load(path), backend=backend).run([normal(3, 5)])


def test_an_input_that_is_not_used_keeps_its_place(write):
    path = write("(float[2] a, float[2] idle, float[2] b) => (y) { y = Sub(a, b) }")
    agrees(path, normal(2), normal(2), normal(2))


def test_a_weight_of_one_zero_is_not_taken_for_an_input(write):
    agrees(write("(float[2] x) => (y) { y = Max(x, z) }", z=np.float32([0])), normal(2))


def test_outputs_that_are_inputs_weights_or_each_other_stay_apart(write):
    text = "(float[2] x) => (a, b, c, float[3] w) { a = Identity(x) b = Neg(x) c = Identity(b) }"
    path = write(text, w=normal(3))
    agrees(path, normal(2))
    assert list(netbrew.Model.load(path).predict_net.external_output) == ["a", "b", "c", "w"]


def test_a_branch_is_chosen_if_the_shapes_settle_it(write):
    text = """(float[n, 1] x) => (y) {
        width = Shape <start = 1> (x)
        is_one = Equal(width, one)
        y = If(is_one) <then_branch = a () => (float[n] z) { z = Squeeze(x, one) },
                        else_branch = b () => (float[n] z) {
                            z = ReduceMax <axes = [1], keepdims = 0> (x) }> }"""
    assert "Squeeze" in agrees(write(text, one=np.int64([1])), normal(3, 1))


def test_half_floats_are_rounded_where_single_ones_become_them(write):
    text = "(float[9] x) => (y) { h = Cast <to = 10> (x) y = Cast <to = 1> (h) }"
    x = normal(9)
    [y] = netbrew.Predictor(netbrew.Model.load(write(text))).run([x])
    np.testing.assert_array_equal(y, x.astype(np.float16))


def test_narrow_integers_wrap_around(write):
    agrees(write("(uint8[2] x) => (y) { y = Mul(x, x) }"), np.uint8([15, 200]))


def test_everything_that_cannot_be_imported_is_listed_as_the_file_has_it(write):
    text = """(float[n, 1, h, w] x, bool go) => (e, f, g, h) {
        [first] a = StringNormalizer(x)
        b = com.example.Gelu(a)
        c = LeakyRelu <slope = 0.1> (b)
        [up] e = ConvTranspose <output_shape = [9, 9]> (x, w)
        f = If(go) <then_branch = t () => (p) { [inner] p = com.example.Elu(x) },
                    else_branch = e () => (p) { p = Relu(x) }>
        [pick] g = GatherElements(w, far)
        [loss] h = NegativeLogLikelihoodLoss(scores, labels) }"""
    weights = {"w": normal(1, 1, 2, 2), "far": np.int64([[[[5]]]])}
    with pytest.raises(netbrew.OperatorError, match=r"model\.onnx cannot be imported") as error:
        netbrew.Model.load(write(text, scores=normal(1, 2), labels=np.int64([7]), **weights))
    assert str(error.value).splitlines()[1:] == [
        "  StringNormalizer 'first' (writing 'a'): netbrew does not import this operator",
        "  com.example.Gelu (writing 'b'): netbrew does not import this operator",
        "  LeakyRelu (writing 'c'): the attribute 'slope' is not supported",
        "  ConvTranspose 'up' (writing 'e'): the size of its input is not known",
        "  com.example.Elu 'inner' (writing 'p'): netbrew does not import this operator",
        "  GatherElements 'pick' (writing 'g'): the index 5 is outside -1 to 0",
        "  NegativeLogLikelihoodLoss 'loss' (writing 'h'): the index 7 is outside -2 to 1",
        "Export it to ONNX again with a fixed shape for 'x'.",
    ]


def test_there_is_no_advice_where_fixed_sizes_would_not_help(write):
    text = "(int64 n, float[k] x) => (y) { y = MelWeightMatrix(n, n, n, hertz, hertz) }"
    with pytest.raises(netbrew.OperatorError, match=r"its input 'n' should be a constant$"):
        netbrew.Model.load(write(text, hertz=np.float32(1)))


def test_an_opset_that_is_yet_to_come_is_refused(write):
    with pytest.raises(netbrew.OperatorError, match=r"Add .* opset 999 is not supported"):
        netbrew.Model.load(write("(float[2] x) => (y) { y = Add(x, x) }", 999))


@pytest.mark.parametrize("keep", [0, 0.5, 0.99])
def test_a_file_that_is_cut_short_is_named(tmp_path, keep):
    whole = PYTORCH[0].read_bytes()
    (tmp_path / "cut.onnx").write_bytes(whole[: int(len(whole) * keep)])
    with pytest.raises(netbrew.FormatError, match=r"cut\.onnx is"):
        netbrew.Model.load(tmp_path / "cut.onnx")


def test_a_download_that_failed_is_named(tmp_path):
    (tmp_path / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(netbrew.FormatError, match="LFS"):
        netbrew.Model.load(tmp_path / "model.onnx")


def test_a_model_and_its_data_may_both_be_links_into_a_cache(write, tmp_path):
    weight = normal(2)
    path = write("(float[2] x) => (y) { y = Add(x, w) }", w=weight)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    for name, digest in {"model.onnx": "1f", "w": "2e"}.items():
        blob = (tmp_path / name).rename(tmp_path / "blobs" / digest)
        (tmp_path / "snapshot" / name).symlink_to(blob)
    model = netbrew.Model.load(tmp_path / "snapshot" / "model.onnx")
    assert_same(netbrew.Predictor(model).run([weight]), [2 * weight])


@pytest.mark.parametrize(
    ("location", "says"),
    [
        ("../outside.bin", "outside the model's folder"),
        ("{root}/outside.bin", "outside the model's folder"),
        ("link.bin", "outside the model's folder"),
        ("missing.bin", "'missing.bin', which is not in"),
        ("short.bin", "short.bin is cut short"),
    ],
)
def test_external_data_has_to_be_in_the_models_folder(write, tmp_path, location, says):
    model = onnx.load(write("(float[2] x) => (y) { y = Add(x, w) }", w=normal(2)))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "anywhere")
    model.graph.initializer[0].external_data[0].value = location.format(root=tmp_path)
    folder = tmp_path / "inside"
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "outside.bin").write_bytes(bytes(8))
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    (folder / "short.bin").write_bytes(bytes(7))
    with pytest.raises(netbrew.FormatError, match=says):
        netbrew.Model.load(folder / "model.onnx")


@pytest.mark.parametrize("declared", ["int32", "int64"])
@pytest.mark.parametrize("given", ["int32", "int64"])
def test_tokens_of_either_width_are_taken(write, declared, given):
    graph = f"""({declared}[N] ids) => (float[N] rows, bool[N] padding)
        {{ rows = Gather(table, ids)  padding = Equal(ids, pad) }}"""
    path = write(graph, table=np.float32([5, 6]), pad=np.zeros((), declared))
    rows, padding = netbrew.Predictor(path).run([np.array([1, 0], given)])
    assert (rows.tolist(), padding.tolist()) == ([6, 5], [False, True])


def test_an_imported_encoder_goes_out_again_with_its_sizes_free(tmp_path):
    [path] = [path for path in PYTORCH if path.stem == "encoder_dynamo"]
    netbrew.export_onnx(netbrew.Model.load(path), tmp_path / "again.onnx")
    feeds = {"x": RANDOM.integers(1, 50, (2, 5))}
    assert_same(session(tmp_path / "again.onnx").run(None, feeds), session(path).run(None, feeds))
