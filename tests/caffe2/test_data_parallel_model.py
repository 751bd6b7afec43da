from functools import partial

import numpy as np

from caffe2.python.data_parallel_model import Parallelize
from netbrew import ModelHelper, Workspace, brew, optimizer

IMAGES = np.random.default_rng(0).normal(size=(12, 1, 4, 4)).astype(np.float32)
MOMENTUM = partial(optimizer.build_sgd, base_learning_rate=0.1, momentum=0.9)


def test_two_devices_take_the_step_of_one_with_both_batches():
    def forward(model, scale):
        fit = brew.fc(model, "x", "fit", 16, 1, weight_init=("ConstantFill", {"value": 0.1}))
        return [model.Scale(model.AveragedLoss(model.Sqr(fit)), scale=scale)]

    def weights(devices):
        model, ws = ModelHelper(), Workspace()
        Parallelize(model, id, forward, optimizer_builder_fun=MOMENTUM, devices=devices)
        ws.update({f"gpu_{i}/x": x for i, x in enumerate(np.split(IMAGES, len(devices)))})
        ws.run(model.GetCompleteNet())
        return ws[f"gpu_{devices[-1]}/fit_w"]

    np.testing.assert_allclose(weights([0, 1]), weights([0]), atol=1e-6)
