"""Real Caffe2 runs a model that carries labels, preprocessing and inputs, baked or not."""

import subprocess

import numpy as np
import pytest

import netbrew
from exporter.bundled_answers import check
from exporter.bundling import bundled_samples
from netbrew import data
from tests.support.photos import photo

IN_CAFFE2 = """
import numpy as np
from caffe2.python import workspace
nets = [open(name + "_net.pb", "rb").read() for name in ("init", "predict")]
np.save("y.npy", workspace.Predictor(*nets).run([np.load("x.npy")])[0])
"""


@pytest.mark.parametrize("bake", [False, True])
def test_caffe2_runs_it(zoo, oracle, tmp_path, bake):
    model = netbrew.Model.load(zoo("squeezenet"))
    model.labels = map(str, range(1000))
    normalize = data.Normalize([104, 117, 123], [50, 60, 70])
    model.preprocessing = [data.CenterCrop(224), data.RgbToBgr(), normalize, data.HWC2CHW()]
    image = photo(240, 300)
    [expected] = netbrew.Predictor(model, backend="reference").run(
        [model.preprocessing(image)[None]]
    )

    model = model.bake_preprocessing() if bake else model
    x = model.preprocessing(image)[None]
    sample = netbrew.bundle_large_tensor(x) if bake else netbrew.bundle_jpeg_image(image, 90)
    netbrew.bundle_inputs(model, [(sample,)]).save(tmp_path)
    np.save(tmp_path / "x.npy", x)
    subprocess.run([oracle, "-c", IN_CAFFE2], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, rtol=1e-3, atol=1e-7)

    loaded = netbrew.Model.load(tmp_path)
    for backend in ("reference", "numpy", "auto"):
        assert [v.fault for v in check(loaded, bundled_samples(loaded), backend)] == [""]
