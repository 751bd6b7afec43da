"""checks/test_arguments.py compares the numbers of every option with the real Caffe2's."""

from functools import partial

import numpy as np
import pytest

from caffe2.python import optimizer
from caffe2.python.modeling.initializers import Initializer, PseudoFP16Initializer
from caffe2.python.optimizer_context import UseOptimizer
from netbrew import ModelHelper, Workspace


def after(steps, build, sparse=False, initializer=Initializer):
    """A table of ones, trained to lower the mean of its squares."""
    model, ws = ModelHelper(), Workspace()
    table = model.create_param("table", [3, 2], initializer("ConstantFill", value=1.0))
    rows = model.Gather([table, "ids"]) if sparse else table
    rows = rows if initializer is Initializer else model.HalfToFloat(rows)
    model.AddGradientOperators([model.AveragedLoss(model.Sqr(rows))])
    build(model)
    ws["ids"] = np.int32([0, 1, 2])
    for net in (model.param_init_net, *[model.net] * steps):
        ws.run(net)
    return ws


@pytest.mark.parametrize(
    ("build", "sparse"),
    [
        (partial(optimizer.build_wngrad, base_learning_rate=25.0), True),
        (partial(optimizer.build_storm, base_learning_rate=0.2), True),
        (partial(optimizer.build_decay_adagrad, base_learning_rate=0.5), False),
        (partial(optimizer.build_gftrl, alpha=0.5), False),
        (partial(optimizer.build_yellowfin, base_learning_rate=0.5), False),
        (partial(optimizer.build_adam, base_learning_rate=0.05, use_smart_decay=True), True),
        (partial(optimizer.build_adam, base_learning_rate=0.05, use_lr_adaption=True), False),
        (partial(optimizer.build_adagrad, base_learning_rate=0.5, counter_halflife=5), True),
    ],
)
def test_it_descends(build, sparse):
    assert abs(after(20, build, sparse)["table"]).max() < 0.5


def test_rectified_adam_starts_with_the_plain_gradient():
    build = partial(optimizer.build_adam, base_learning_rate=0.3, beta1=0.0, enableRAdam=True)
    np.testing.assert_allclose(after(1, build, sparse=True)["table"], 1 - 0.3 / 3, 1e-6)


def test_an_option_without_operators_is_refused():
    with pytest.raises(NotImplementedError, match="ema_options"):
        optimizer.AdagradOptimizer(ema_options={"ema_start": 1})


def test_steps_too_small_for_float16_add_up_in_its_copy():
    build = partial(optimizer.build_multi_precision_sgd, base_learning_rate=3e-4)
    table = after(10, build, initializer=PseudoFP16Initializer)["table"]
    np.testing.assert_array_equal(table, np.full((3, 2), 0.999, np.float16), strict=True)


def test_a_parameter_keeps_the_optimiser_of_its_block():
    with UseOptimizer(optimizer.SgdOptimizer(0.6)):
        ws = after(1, partial(optimizer.build_sgd, base_learning_rate=0.1))
    np.testing.assert_allclose(ws["table"], 1 - 0.6 / 3, 1e-6)
