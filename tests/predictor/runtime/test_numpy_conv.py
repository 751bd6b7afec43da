import numpy as np
import pytest

from predictor.predictor import Predictor
from predictor.runtime import numpy_conv
from tests.support.nets import assert_close, model_of, normal, op


@pytest.mark.parametrize("spoiled", [False, True])
@pytest.mark.parametrize(
    ("kernel", "channels", "filters", "arguments"),
    [
        ("gemm", 8, (6, 8, 1, 1), {}),
        ("im2col", 8, (6, 8, 3, 2), {"stride": 2, "pads": [1, 0, 2, 1]}),
        ("planar im2col", 3, (6, 3, 5, 5), {"dilation": 2, "pad": 1}),
        ("grouped im2col", 8, (6, 4, 3, 3), {"group": 2}),
        ("depthwise", 8, (8, 1, 3, 3), {"group": 8, "pad": 1}),
        ("depthwise", 8, (8, 1, 3, 3), {"group": 8, "stride": 2}),
        ("winograd", 64, (65, 64, 3, 3), {"pads": [1, 0, 1, 2]}),
    ],
)
def test_each_method_matches_the_reference_in_blocks(
    kernel, channels, filters, arguments, spoiled, monkeypatch
):
    monkeypatch.setattr(numpy_conv, "_BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(numpy_conv, "_BLOCK_PIXELS", 50)
    weights = {"w": normal(*filters), "b": normal(filters[0])}
    model, x = (
        model_of([op("Conv", "x w b", "y", **arguments)], weights),
        normal(2, channels, 37, 26),
    )
    predictor = Predictor(model, backend="numpy")
    assert kernel in [layer.kernel for layer in predictor.profile([x])]
    if spoiled:
        x[0, 0, 10, 12], x[1, 1, -1, -1] = np.nan, np.inf
    assert_close(predictor.run([x]), Predictor(model, backend="reference").run([x]))
