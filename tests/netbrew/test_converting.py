import numpy as np
import pytest

import netbrew
from tests.support.nets import model_of, normal, op


def test_each_function_takes_a_path_as_well_as_a_model(tmp_path):
    path, x = tmp_path / "model", normal(1, 16)
    model_of([op("FC", "x w b")], {"w": normal(32, 16), "b": normal(32)}).save(path)
    [expected] = netbrew.Predictor(path).run([x])
    netbrew.export_onnx(str(path), tmp_path / "model.onnx")
    netbrew.export_c(tmp_path / "model.onnx", tmp_path / "c", shapes={"x": x.shape})
    assert (tmp_path / "c" / "model.h").exists()
    assert len(netbrew.bundle_inputs(model=path, inputs=[(x,)]).get_all_bundled_inputs()) == 1
    inputs = [[normal(8, 16, seed=seed)] for seed in range(16)]
    for small in netbrew.shrink(path), netbrew.quantize(path, calibrate=inputs):
        np.testing.assert_allclose(netbrew.Predictor(small.model).run([x])[0], expected, atol=0.3)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        netbrew.shrink(tmp_path / "nowhere")
