"""checks/test_arguments.py compares the numbers of every option with the real Caffe2's."""

from functools import partial

import numpy as np
import pytest

from caffe2.python import optimizer
from caffe2.python.modeling.initializers import Initializer, PseudoFP16Initializer
from caffe2.python.optimizer_context import UseOptimizer
from netbrew import ModelHelper, Workspace
from netbrew import optimizer as own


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


def table_after(given):
    return after(3, lambda model: optimizer.apply_to_model(model, given))["table"].tolist()


@pytest.mark.parametrize(
    ("name", "before_policy"),
    [
        ("Adam", (0.1, 0.9, 0.999, 1e-8)),
        ("Adagrad", (0.1, 1e-4, 1, 0.0)),
        ("Adadelta", (0.1, 1e-4, 0.95)),
        ("RmsProp", (0.1, 0.9, 0.0, 1e-5)),
        ("MultiPrecisionSgd", (0.1, 0.0)),
        ("Wngrad", (0.1, 1e-9)),
        ("Storm", (0.1, 10.0, 0.1, 0.01)),
        ("DecayAdagrad", (0.1, 0.0, 0.999, 0.1, 0.0, None, True)),
    ],
)
def test_the_policy_has_caffe2s_position(name, before_policy):
    kind, halving = getattr(optimizer, f"{name}Optimizer"), {"stepsize": 1, "gamma": 0.5}
    found = table_after(kind(*before_policy, "step", **halving))
    assert found == table_after(kind(0.1, policy="step", **halving)) != table_after(kind(0.1))


def test_the_builders_have_caffe2s_positions():
    found = after(1, lambda model: optimizer.build_adagrad(model, 0.3, model.params, 0.5))
    np.testing.assert_allclose(found["table"], 1 - 0.3 * 0.5 * 1.5**0.5, 1e-3)
    by_position, by_default = (
        after(1, lambda m: optimizer.build_ftrl(m, "")),
        after(1, own.build_ftrl),
    )
    np.testing.assert_array_equal(by_position["table"], by_default["table"])


@pytest.mark.parametrize("kind", [own.AdamOptimizer, own.AdagradOptimizer])
def test_netbrews_own_order_refuses_a_policy_for_row_wise(kind):
    assert kind(0.1, 0.5, 0.5, 0.5, True).rowWise
    with pytest.raises(AssertionError, match="policy='step'"):
        kind(0.1, 0.5, 0.5, 0.5, "step")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Sgd", "base_learning_rate momentum"),
        ("Adam", "alpha beta1 beta2 epsilon"),
        ("Adagrad", "alpha epsilon decay weight_decay"),
        ("Adadelta", "alpha epsilon decay"),
        ("RmsProp", "alpha decay momentum epsilon"),
        ("Ftrl", "alpha beta lambda1 lambda2"),
        ("Wngrad", "alpha epsilon moment_init"),
        ("Storm", "lr momentum beta grad_sq_init"),
        ("DecayAdagrad", "alpha beta1 epsilon weight_decay"),
        ("YellowFin", "alpha mu beta"),
    ],
)
def test_an_attribute_does_what_its_keyword_does(name, settings):
    kind = getattr(optimizer, f"{name}Optimizer")
    for setting in settings.split():
        changed, given = kind(), kind(**{setting: 0.3})
        setattr(changed, setting, 0.3)
        assert changed.attributes == given.attributes and given.attributes[setting] == 0.3
        assert table_after(changed) == table_after(given) != table_after(kind()), setting


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("Adagrad", "use_mask"),
        ("Adagrad", "swa_enabled"),
        ("Adagrad", "ema_enabled"),
        ("DecayAdagrad", "ema_enabled"),
    ],
)
def test_a_missing_option_is_refused_as_an_attribute_too(name, switch):
    chosen = getattr(optimizer, f"{name}Optimizer")()
    setattr(chosen, switch, True)
    with pytest.raises(NotImplementedError, match=switch):
        table_after(chosen)
