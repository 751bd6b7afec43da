import numpy as np
import pytest

from exporter.bundled_answers import check
from exporter.bundling import bundle_inputs, bundled_samples, with_fresh_answers
from exporter.inflatable import InflatableArg, bundle_jpeg_image, bundle_large_tensor, bundle_randn
from netbrew.model import Model
from netdef import extras
from netdef.arguments import make_operator
from netdef.errors import FormatError, InputError, NetbrewError
from netdef.proto import NetDef
from predictor.predictor import Predictor
from tests.support.colours import colour_model, model_of
from tests.support.photos import encoded, photo

IDENTITY = model_of([make_operator("Copy", ["data"], ["same"])])
RGB = photo(200, 300)
PLANES = RGB.transpose(2, 0, 1)[None] / np.float32(255)


def round_trip(value, folder):
    """The input after a save and a load, and how many bytes it added to the model."""
    bundle_inputs(IDENTITY, [(value,)]).save(folder)
    [(inflated,)] = Model.load(folder).get_all_bundled_inputs()
    return inflated, (folder / "predict_net.pb").stat().st_size - IDENTITY.predict_net.ByteSize()


@pytest.mark.parametrize("pixels", [RGB, RGB.transpose(2, 0, 1)[None]], ids=["HWC", "NCHW"])
def test_a_photo_is_stored_at_the_size_of_a_jpeg(tmp_path, pixels):
    inflated, size = round_trip(bundle_jpeg_image(pixels, 90), tmp_path)
    assert (inflated.dtype, inflated.shape) == (np.float32, PLANES.shape)
    np.testing.assert_allclose(inflated, PLANES, atol=0.03)
    assert size < len(encoded(RGB, "JPEG", quality=90)) + 2000


def test_any_operator_can_inflate(tmp_path):
    weight, bias = np.eye(3, dtype="f4") / 255, np.zeros(3, "f4")
    inflated, _ = round_trip(
        InflatableArg("ImageDecodeToNCHW", encoded(RGB), weight, bias), tmp_path
    )
    np.testing.assert_allclose(inflated, PLANES, rtol=1e-6)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(16, dtype=np.float32).reshape(4, 4),
        np.array([0.1, np.pi]),
        np.array([2**62 + 1]),
        np.array([b"a\0", b""], object),
        np.zeros((0, 3), np.float32),
        np.array(7, np.int32),
        np.full((300, 300), 0.1),
        np.full((300, 300), np.nan, np.float32),
        np.full((300, 300), 200, np.uint8),
        np.ones((300, 300), bool),
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_small_and_constant_tensors_are_kept_exactly(tmp_path, value):
    inflated, size = round_trip(value, tmp_path)
    np.testing.assert_array_equal(inflated, value, strict=True)
    assert size < 4000


def test_a_large_tensor_must_be_wrapped(tmp_path):
    large = np.arange(17, dtype=np.float32)
    with pytest.raises(InputError, match=r"inputs\[1\]\[0\] .* 17 elements.*bundle_large_tensor"):
        bundle_inputs(IDENTITY, [(large[:2],), (large,)])
    np.testing.assert_array_equal(round_trip(bundle_large_tensor(large), tmp_path)[0], large)


def test_random_inputs_are_the_same_each_time_and_differ_from_each_other():
    model = bundle_inputs(IDENTITY, [(bundle_randn(100, 200),), (bundle_randn((100, 200)),)])
    (first,), (second,) = model.get_all_bundled_inputs()
    assert (first.shape, first.dtype) == ((100, 200), np.float32)
    assert (first.mean(), first.std()) == pytest.approx((0, 1), abs=0.03)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(model.get_all_bundled_inputs()[0][0], first)


def test_bundling_makes_a_copy_with_the_references_answers():
    model = colour_model()
    bundled = bundle_inputs(model, [(bundle_randn(2, 3, 8, 8),)])
    assert model.get_all_bundled_inputs() == []
    assert bundled.labels == model.labels
    [sample] = bundled_samples(bundled)
    [expected] = Predictor(model, backend="reference").run(sample.inputs)
    assert sample.answers[0].shape == (2, 3)
    np.testing.assert_array_equal(sample.answers[0].values, expected.ravel())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bundle_inputs(IDENTITY, [np.ones(2)]), r"inputs\[0\] should be a tuple"),
        (lambda: bundle_inputs(colour_model(), [(np.ones((8, 8, 3)),)]), r"inputs\[0\]: .*HWC"),
        (lambda: bundle_jpeg_image(PLANES, 90), "expected uint8"),
        (lambda: bundle_jpeg_image(RGB, 0.9), "from 1 to 100"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("stored", [5, [NetDef(external_output=["x"])]], ids=str)
def test_damaged_samples_are_refused(stored):
    model = colour_model()
    extras.set_extra(model.predict_net, "bundled_inputs", stored)
    with pytest.raises(FormatError, match="bundled"):
        model.get_all_bundled_inputs()


def test_inflating_writes_no_file(tmp_path):
    save = InflatableArg("Save", [1], db=str(tmp_path / "db"), db_type="minidb", absolute_path=1)
    with pytest.raises(NetbrewError):
        bundle_inputs(IDENTITY, [(save,)])
    assert not list(tmp_path.iterdir())


def faults(model, backend="reference"):
    return [verdict.fault for verdict in check(model, bundled_samples(model), backend)]


@pytest.fixture
def bundled():
    return bundle_inputs(colour_model(), [(bundle_randn(2, 3, 8, 8),)])


@pytest.mark.parametrize("backend", ["reference", "numpy", "auto"])
@pytest.mark.parametrize(("weight", "layer"), [("conv_b", "Conv (operator 0"), ("fc_b", "FC (op")])
def test_a_changed_weight_is_traced_to_its_layer(bundled, backend, weight, layer):
    assert faults(bundled, backend) == [""]
    changed = Model(colour_model(**{weight: np.float32([0.1, 0, 0])}).init, bundled.predict_net)
    [fault] = faults(changed, backend)
    assert fault.startswith("'prob' is off by")
    assert f"since it was bundled is {layer}" in fault
    assert faults(with_fresh_answers(changed), backend) == [""]


@pytest.mark.parametrize("faulty", ["Relu", "AveragePool", "Softmax"])
def test_a_back_ends_fault_is_traced_to_its_layer(bundled, monkeypatch, faulty):
    def with_a_faulty_kernel(model, backend, **_):
        model = Model(model.init, model.predict_net)
        for op in model.predict_net.op:
            if backend == "numpy" and op.type == faulty:
                op.type = "MaxPool" if faulty == "AveragePool" else "Tanh"
        return Predictor(model, backend="reference")

    monkeypatch.setattr("exporter.bundled_answers.Predictor", with_a_faulty_kernel)
    assert faults(bundled) == [""]
    assert f"from the reference is {faulty}" in faults(bundled, "numpy")[0]


def test_nan_is_a_difference(bundled):
    broken = Model(colour_model(fc_b=np.float32([np.nan, 0, 0])).init, bundled.predict_net)
    assert "is FC" in faults(broken)[0]
