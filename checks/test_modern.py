"""Today's ONNX models: ONNX Runtime's answers on every back end, from one graph of C kernels."""

from unittest import mock

import pytest

import netbrew
from benchmarks.shared import modern_calls, modern_file, modern_group
from predictor.runtime import optimised
from tests.support.nets import BACKENDS
from tests.support.onnx_runtime import assert_same, session


@pytest.mark.parametrize("name", modern_group("plain", "float", "varying"))
def test_one_trace_gives_the_right_answers(name):
    model, calls = netbrew.Model.load(modern_file(name)), modern_calls(name)
    runtime = session(modern_file(name))
    expected = [runtime.run(None, feeds) for feeds in calls]
    for backend in BACKENDS:
        predictor = netbrew.Predictor(model, backend=backend)
        with mock.patch.object(optimised, "trace", wraps=optimised.trace) as trace:
            for feeds, answers in zip(calls, expected, strict=True):
                assert_same(predictor.run(feeds), answers, 1e-4)
        assert trace.call_count == (backend != "reference")
    assert predictor.backend == "native"
    assert not {"reference", "numpy"} & {layer.kernel for layer in predictor.profile(calls[0])}
