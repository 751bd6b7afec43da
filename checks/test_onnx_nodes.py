"""ONNX's own tests of its operators, run on `caffe2.python.onnx.backend`."""

import re

import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from caffe2.python.onnx import backend
from netbrew import OperatorError


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def outcome(case):
    """Either "passed" or "refused", or else what went wrong."""
    try:
        prepared = backend.prepare(case.model)
        for inputs, wanted in case.data_sets:
            got = prepared.run(arrays(inputs))
            Runner.assert_similar_outputs(arrays(wanted), got, case.rtol, case.atol)
    except OperatorError as error:
        is_named = re.match(
            r"the ONNX model cannot be imported:\n  [\w.]+ (\(writing )?'", str(error)
        )
        return "refused" if is_named else str(error)
    except Exception as error:
        return repr(error)
    return "passed"


@pytest.mark.filterwarnings("ignore:::onnx")
def test_each_case_passes_or_is_refused_by_name():
    cases = load_model_tests(kind="node")
    outcomes = {case.name: outcome(case) for case in cases}
    assert {name: how for name, how in outcomes.items() if how not in ("passed", "refused")} == {}
    passed = list(outcomes.values()).count("passed")
    assert passed >= 450
