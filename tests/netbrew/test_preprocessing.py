import json
from pathlib import Path

import numpy as np
import pytest

from exporter.bundled_answers import check
from exporter.bundling import bundle_inputs, bundled_samples
from netbrew import data, preprocessing
from netbrew.labels import read_labels
from netbrew.model import Model
from netdef import extras
from netdef.arguments import make_operator
from netdef.errors import FormatError, InputError
from predictor.predictor import Predictor
from tests.support.colours import LABELS, STEPS, colour_model, model_of
from tests.support.photos import encoded, photo

FILE = encoded(photo())
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.1]
RECIPES = {
    "caffe": STEPS,
    "torchvision": [
        data.Decode(to_pil=True),
        data.Compose([data.Resize((9, 7), data.Inter.BICUBIC), data.ToTensor()]),
        data.Normalize(MEAN, STD, is_hwc=False),
    ],
    "reversed last": [data.Rescale(0.5, -1), data.Normalize(MEAN, STD), data.RgbToBgr()],
    "reversed first": [data.Decode(True), data.RgbToBgr(), data.Resize(5), data.TypeCast("f4")],
    "grey planes": [data.Decode(True), data.Grayscale(), data.Rescale(2, 0), data.HWC2CHW()],
    "grey": [data.ToPIL(), data.Grayscale(), np.array, data.ToTensor(), data.Normalize([1], [2])],
}


def identity(steps):
    model = model_of([make_operator("Copy", ["data"], ["same"])])
    model.preprocessing = steps
    return model


def prepared(model):
    return preprocessing.for_files(model.preprocessing)(FILE)[None]


@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
def test_stored_steps_give_the_same_pixels(tmp_path, steps):
    identity(steps).save(tmp_path)
    image = FILE if isinstance(steps[0], data.Decode) else photo()
    expected = data.Compose(steps)(image)
    np.testing.assert_array_equal(Model.load(tmp_path).preprocessing(image), expected, strict=True)


@pytest.mark.parametrize("backend", ["reference", "numpy", "auto"])
@pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)
def test_a_baked_net_takes_pixels(tmp_path, steps, backend):
    model = identity(steps)
    model.bake_preprocessing().save(tmp_path)
    baked = Model.load(tmp_path)
    pixels, predictor = prepared(baked), Predictor(baked, backend=backend)
    assert (pixels.dtype, predictor.inputs) == (np.uint8, ["pixels"])
    np.testing.assert_allclose(predictor.run([pixels])[0], prepared(model), rtol=1e-6, atol=1e-6)


def test_baking_updates_what_is_said_of_the_input():
    model = bundle_inputs(colour_model(), [(np.ones((1, 3, 8, 8)),)])
    extras.set_input_shapes(model.predict_net, {"data": (1, 3, 8, 8)})
    with pytest.warns(UserWarning, match="leaves out the bundled inputs"):
        baked = model.bake_preprocessing()
    assert extras.input_shapes(baked.predict_net) == {"pixels": (1, 8, 8, 3)}
    assert list(baked.preprocessing.transforms) == STEPS[:3]
    assert list(baked.baked_preprocessing.transforms) == STEPS[3:]
    assert (baked.labels, baked.get_all_bundled_inputs()) == (LABELS, [])
    assert len(model.get_all_bundled_inputs()) == 1
    with pytest.raises(InputError, match="baked already"):
        baked.bake_preprocessing()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (None, "no preprocessing to bake"),
        ([data.Rescale(2, 0), data.Resize(4)], r"Resize\(size=4\) comes after"),
        ([data.ToTensor(), data.Normalize(MEAN, STD)], "channels first"),
        ([data.TypeCast("int8")], "cannot bake TypeCast"),
    ],
)
def test_what_cannot_be_baked(steps, message):
    with pytest.raises(InputError, match=message):
        identity(steps).bake_preprocessing()


@pytest.mark.parametrize("step", [data.RandomHorizontalFlip(), lambda image: image])
def test_code_and_chance_cannot_be_stored(step):
    model = colour_model()
    with pytest.raises(InputError, match="cannot be stored"):
        model.preprocessing = [data.Decode(), step]
    assert list(model.preprocessing.transforms) == STEPS


@pytest.mark.parametrize(
    "entries",
    [
        [{"name": "TFRecordDataset", "arguments": {"dataset_files": "x"}}],
        [{"name": "Resize", "arguments": {"size": -1}}],
        [{"name": "TypeCast", "arguments": {"data_type": "V999999999"}}],
        [{"name": "Resize"}],
        ["Resize"],
        7,
    ],
    ids=json.dumps,
)
def test_only_known_steps_are_built_from_a_file(entries):
    model = colour_model()
    extras.set_json(model.predict_net, "preprocessing", entries)
    with pytest.raises(FormatError, match=r"netbrew\.preprocessing"):
        _ = model.preprocessing


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_labels_as_people_save_them(tmp_path, encoding, end):
    (tmp_path / "labels").write_bytes(f"crème brûlée {end}tench, Tinca{end}{end}".encode(encoding))
    assert read_labels(tmp_path / "labels") == ["crème brûlée", "tench, Tinca"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat\n\ndog\n", "line 2: it is blank"),
        ("cat\ncafé\n".encode("cp1252"), "line 2: not UTF-8"),
        (b'{"0": "cat"}', "one name on each line"),
        (b"", "one name on each line"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path, content, message):
    (tmp_path / "labels").write_bytes(content)
    with pytest.raises(FormatError, match=message):
        read_labels(tmp_path / "labels")


def test_models_that_were_written_before_still_open():
    """Never rewrite these files."""
    stored = Path(__file__).parent / "stored"
    described, baked = Model.load(stored / "described"), Model.load(stored / "baked")
    assert (described.labels, list(described.preprocessing.transforms)) == (LABELS, STEPS)
    assert [v.fault for v in check(described, bundled_samples(described), "auto")] == [""] * 3
    assert list(baked.baked_preprocessing.transforms) == STEPS[3:]
    answers = [Predictor(model).run([prepared(model)])[0] for model in (described, baked)]
    np.testing.assert_allclose(*answers, rtol=1e-5)
