"""ONNX's own tests of its operators, run on `caffe2.python.onnx.backend`."""

import re
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from benchmarks.shared import ROOT
from caffe2.python.onnx import backend
from netbrew import OperatorError

# The rows of the manual's table, and how a refusal shows each. The first that fits counts.
REASONS = {
    "Element types that netbrew lacks": "netbrew has no tensors of",
    "Sequences as inputs, and optional values": "have to be tensors|optional value",
    "Strings": r"  (String\w+|RegexFullMatch|TfIdfVectorizer|ai.onnx.ml.LabelEncoder) ",
    "Quantisation": r"  DequantizePacked |quantisation by blocks",
    "Training": "training",
}


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def outcome(case):
    """Either "passed", "drawn" or the reason for a refusal, or else what went wrong."""
    is_random = any(re.match("Bernoulli|Random", node.op_type) for node in case.model.graph.node)
    try:
        prepared = backend.prepare(case.model)
        for inputs, wanted in case.data_sets:
            got = prepared.run(arrays(inputs))
            if is_random:  # the test's own draws are those of numpy's old generator
                assert [(y.shape, y.dtype) for y in got] == [(y.shape, y.dtype) for y in wanted]
                assert np.isin(got, (0, 1)).all()
                return "drawn"
            Runner.assert_similar_outputs(arrays(wanted), got, case.rtol, case.atol)
    except OperatorError as error:
        is_refusal = str(error).startswith("the ONNX model cannot be imported:\n  ")
        reasons = (name for name, sign in REASONS.items() if re.search(sign, str(error)))
        return next(reasons, str(error)) if is_refusal else str(error)
    except Exception as error:
        return repr(error)
    return "passed"


@pytest.mark.filterwarnings("ignore:::onnx")
def test_each_case_passes_or_is_refused_for_a_reason_that_the_manual_counts():
    outcomes = {case.name: outcome(case) for case in load_model_tests(kind="node")}
    allowed = ("passed", "drawn", *REASONS)
    assert {name: how for name, how in outcomes.items() if how not in allowed} == {}
    counts, page = Counter(outcomes.values()), (ROOT / "docs" / "onnx.md").read_text("utf-8")
    assert counts["passed"] >= 450
    if f"onnx {onnx.__version__.rpartition('.')[0]} " in page:
        assert f"Of {len(outcomes):,}, {counts['passed']:,} pass" in page, counts
        assert all(f"| {reason} | {counts[reason]} |" in page for reason in REASONS), counts
