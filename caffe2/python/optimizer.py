"""Optimisers, and the functions that apply one to a whole model."""

import numpy as np

from caffe2.python import workspace
from netbrew import optimizer as _optimizer
from netbrew.builder import optimizer_base as _base
from netbrew.builder.optimizers import WeightDecayBuilder as WeightDecayBuilder
from netbrew.optimizer import *  # noqa: F403
from netdef.tensors import Blob

AuxOptimizerParams = _base.AuxOptimizerParams
reset_optimizer_instance_count = _base.reset_instance_count
# On a CPU every parameter is float32, and for those the two are the same.
build_multi_precision_sgd = _optimizer.build_sgd


def get_lr_injection() -> Blob:
    return workspace.FetchBlob(_optimizer.LR_INJECTION)


def set_lr_injection(lr_injection_value: float) -> None:
    workspace.FeedBlob(_optimizer.LR_INJECTION, np.array([lr_injection_value], np.float32))
