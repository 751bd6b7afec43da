from functools import partial

import numpy as np
import pytest

import netbrew
from caffe2.python.memonger import optimize_inference_fast, release_blobs_when_used
from netbrew import ModelHelper, Net, Workspace, brew, optimizer

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(12, 1, 4, 4)).astype(np.float32)
LABELS = (IMAGES.sum((1, 2, 3)) > 0).astype(np.int32)
BUILDERS = {
    "sgd": partial(optimizer.build_sgd, base_learning_rate=0.3, policy="exp", gamma=0.99),
    "momentum": partial(optimizer.build_sgd, base_learning_rate=0.1, momentum=0.9),
    "adam": partial(optimizer.build_adam, base_learning_rate=0.05, max_gradient_norm=1),
    "adagrad": partial(optimizer.build_adagrad, base_learning_rate=0.2),
    "rms_prop": partial(optimizer.build_rms_prop, base_learning_rate=0.02),
}


def classifier(is_test=False):
    model = ModelHelper("classifier", init_params=not is_test)
    top = brew.spatial_bn(
        model, brew.conv(model, "data", "conv", 1, 4, 3), "bn", 4, is_test=is_test
    )
    top = brew.dropout(model, brew.relu(model, top, top), "drop", ratio=0.1, is_test=is_test)
    model.SoftmaxWithLoss([brew.fc(model, top, "fc", 16, 2), "label"], ["p", "loss"])
    return model


def ready(build):
    model, ws = classifier(), Workspace(seed=0)
    model.AddGradientOperators(["loss"])
    build(model)
    ws.run(model.param_init_net)
    ws.update(data=IMAGES, label=LABELS)
    return model, ws


def losses(model, ws, steps):
    return [ws.run(model.net) or float(ws["loss"]) for _ in range(steps)]


@pytest.mark.parametrize("name", BUILDERS)
def test_a_net_learns_and_resumes_exactly(name, tmp_path):
    model, ws = ready(BUILDERS[name])
    first = losses(model, ws, 5)[0]
    save, load, db = Net("save"), Net("load"), {"db": str(tmp_path / "db"), "db_type": "minidb"}
    save.Save(list(ws), [], **db)
    load.Load([], [], load_all=True, **db)
    ws.run(save)
    resumed = Workspace(seed=0)
    resumed.run(load)
    rest = losses(model, ws, 15)
    assert losses(model, resumed, 15) == rest
    assert rest[-1] < first / 2


def step_of(build):
    """How far one step moves each parameter."""
    model, ws = ready(build)
    before = {param: ws[param].copy() for param in model.params}
    ws.run(model.net)
    return {str(param): ws[param] - start for param, start in before.items()}, before


def test_clipping_limits_the_whole_step_or_each_value():
    moves, _ = step_of(lambda model: optimizer.build_sgd(model, 1, max_gradient_norm=0.01))
    assert np.linalg.norm(np.concatenate([*moves.values()], None)) == pytest.approx(0.01, 1e-3)

    def by_value(model):
        clip = optimizer.GradientClipping("by_value", clip_min=-0.01, clip_max=0.01)
        clip(model.net, grad_map=model.param_to_grad)
        optimizer.build_sgd(model, 1)

    assert abs(step_of(by_value)[0]["fc_w"]).max() == pytest.approx(0.01, 1e-3)


def test_decay_pulls_only_weights():
    plain, start = step_of(lambda model: optimizer.build_sgd(model, 1))
    decayed, _ = step_of(lambda m: (optimizer.add_weight_decay(m, 0.5), optimizer.build_sgd(m, 1)))
    np.testing.assert_allclose(decayed["fc_w"] - plain["fc_w"], start["fc_w"] * -0.5, atol=1e-6)
    np.testing.assert_array_equal(decayed["fc_b"], plain["fc_b"])


def test_misuses_are_named():
    with pytest.raises(RuntimeError, match="call AddGradientOperators first"):
        optimizer.build_sgd(classifier(), 0.1)
    with pytest.warns(UserWarning, match="no use for 'momentun'"):
        ready(lambda model: optimizer.build_sgd(model, 0.1, momentun=0.9))


def test_export_keeps_only_the_prediction_in_test_mode():
    model, ws = ready(BUILDERS["adam"])
    losses(model, ws, 3)
    exported = netbrew.export(ws, model.net, outputs=["p"])
    kinds = [op.type for op in exported.predict_net.op]
    assert kinds == ["Conv", "SpatialBN", "Relu", "Dropout", "FC", "Softmax"]
    ws.run(classifier(is_test=True).net)
    [p] = netbrew.Predictor(exported, backend="reference").run([IMAGES[:5]])
    np.testing.assert_allclose(p, ws["p"][:5], atol=1e-6)
    with pytest.raises(netbrew.InputError, match="name the outputs"):
        netbrew.export(ws, model.net)


@pytest.mark.parametrize("rewrite", [optimize_inference_fast, release_blobs_when_used])
def test_a_thrifty_net_takes_the_same_steps_and_holds_less(rewrite):
    (model, ws), (_, thrifty) = ready(BUILDERS["sgd"]), ready(BUILDERS["sgd"])
    expected = losses(model, ws, 3)
    model.net = Net(rewrite(model.Proto(), ["loss"]))
    assert losses(model, thrifty, 3) == expected
    assert sum(x.nbytes for x in thrifty.values()) < sum(x.nbytes for x in ws.values())
