"""Whatever changes the real Caffe2's result is honoured here, or refused."""

import json
import os
import re
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest

from caffe2.python._op_schema import OpSchema
from interpreter.gradients import rules
from interpreter.ops.learning_rate import is_policy_argument
from interpreter.registry import operators
from interpreter.window import Adjustment, Window

CHECKS = Path(__file__).parent

# Caffe2's arguments that are in no signature of ours, by reason, as patterns of Operator.argument.
UNDECLARED = {
    "read by the gradient's rule": """*Conv*.no_gradient_to_input LC*.no_gradient_to_input
        *WeightedSum.grad_on_weights Affine*.is_learnable
        Gather.dense_gradient""",
    "follows from the blobs": """ConvTranspose.no_bias *.return_presence_mask IsMemberOf.dtype
        Cast.from_type RoIPool.is_test GroupNorm.is_test BatchMatMul.broadcast
        Do.saved_fwd_blobs""",
    "tunes speed, memory or devices": """*.allow_broadcast_fastpath *.float16_compute *.no_prefetch
        *.shared_buffer *.enable_rnn_executor *.min_block_size *.keep_device *.db_options
        ONNXWhile.*_scopes DBExists.db_type""",
    "asked for, and not used": """*Pool*.group PadImage.group Int8ChannelShuffle.global_pooling
        Int8ChannelShuffle.legacy_pad DecayAdagrad.beta2 AliasWithName.* Reduce.root
        CreateBlobsQueueDB.key_blob_index""",
    "only makes Caffe2 fail": """Int8*.Y_scale Int8*.Y_zero_point *SoftmaxWithLoss.order
        SparseToDenseMask.max_skipped_indices""",
    "a slip in Caffe2's manual": """Reduce*.num_reduce_dims GroupNorm.num_groups RMSNorm.epsilon
        HSoftmaxSearch.hierarchy GatherByKey.pack_first_input""",
    "belongs to what is refused": """Python.pickled_builder LearningRate.cosine_*
        LearningRate.cyclical_*""",
}
WINDOW = re.compile(r"(kernel|stride|dilation|pad|adj)(s|_[hwtlbr])?")

# What Caffe2's layers leave on operators, to no effect on a CPU.
LAYERS_HINTS = {"enable_tensor_core", "freeze_bias", "ws_nbytes_limit"}
# Caffe2 takes these, and does nothing with them.
REFUSED = {
    ("spatial_gn", "RunningMeanInitializer"),
    ("spatial_gn", "RunningVarianceInitializer"),
    ("adagrad", "swa_options"),
    ("decay_adagrad", "ema_options"),
}


def run(python, script, folder, *arguments):
    path = str(CHECKS.parent) if python == sys.executable else ""
    command, environment = [python, CHECKS / script, *arguments], {**os.environ, "PYTHONPATH": path}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return json.loads((folder / arguments[0]).read_text())


@pytest.fixture(scope="module")
def real_operators(oracle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operators")
    return run(oracle, "caffe2_arguments.py", folder, "real.json", *operators())


def declares(name, argument):
    kinds = [keyword.annotation for keyword in operators()[name].schema.keywords]
    has_window = any(
        isinstance(kind, type) and issubclass(kind, Window | Adjustment) for kind in kinds
    )
    return (
        any(known.name == argument for known in OpSchema.get(name).args)
        or (has_window and WINDOW.fullmatch(argument))
        or (name == "LearningRate" and is_policy_argument(argument))
    )


def test_every_argument_of_the_operators(real_operators):
    """A gradient gets its operator's arguments, and the tests hold it to finite differences."""
    asked = [(n, a) for n, real in real_operators.items() for a in real["arguments"]]
    assert len(asked) > 1000  # the probe works
    left = [f"{n}.{a}" for n, a in asked if not n.endswith("Gradient") and not declares(n, a)]
    patterns = " ".join(UNDECLARED.values()).split()
    assert [name for name in left if not any(fnmatchcase(name, p) for p in patterns)] == []
    assert [p for p in patterns if not any(fnmatchcase(name, p) for name in left)] == []


def test_what_has_a_gradient_in_caffe2_has_one_here(real_operators):
    theirs = {name for name, real in real_operators.items() if real["gradient"]}
    assert len(theirs) > 150
    assert theirs - set(rules()) == set()


def test_every_keyword_of_the_optimisers_and_layers(oracle, tmp_path):
    real = run(oracle, "caffe2_options.py", tmp_path, "real.json")
    ours = run(sys.executable, "caffe2_options.py", tmp_path, "ours.json", "real.json")
    pairs = zip(real, ours, strict=True)
    compared = [(case, a, b) for (case, a), (_, b) in pairs if not isinstance(a, str)]
    assert len(compared) > 250  # Caffe2 refuses the rest, such as RmsProp on a sparse gradient
    for (kind, name, keyword, _), expected, found in compared:
        case = f"{name}({keyword}), {kind}: {found!s:.200}"
        assert isinstance(found, str) == ((name, keyword) in REFUSED), case
        if isinstance(found, list):
            np.testing.assert_allclose(found, expected, 1e-3, 1e-5, err_msg=case)
        elif isinstance(found, dict):
            assert found["parameters"] == expected["parameters"], case
            for theirs, op in zip(expected["ops"], found["ops"], strict=True):
                assert op[:3] == theirs[:3], case
                assert all(op[4].get(k) == theirs[4][k] for k in theirs[4].keys() - LAYERS_HINTS), (
                    case
                )
