"""Scripts in Caffe2's own API, which real Caffe2 and netbrew both run.

`python caffe2_scripts.py OUT.json` writes what each of them built or computed.
"""

import json
import sys

import numpy as np

from caffe2.python import brew, cnn, core, model_helper, optimizer, workspace
from caffe2.python.modeling import initializers
from caffe2.python.modeling.gradient_clipping import GradientClipping
from caffe2.python.modeling.parameter_sharing import ParameterSharing

# Caffe2's layers leave these on operators that have no use for them.
HINTS = {"use_cudnn", "cudnn_exhaustive_search", "exhaustive_search"}


def outline(net):
    def value(a):
        return [round(a.f, 6), a.i, a.s.decode(), list(a.ints), list(a.floats)]

    ops = [
        [op.type, list(op.input), list(op.output), op.engine,
         {a.name: value(a) for a in op.arg if a.name not in HINTS}]
        for op in net.Proto().op
    ]  # fmt: skip
    return {"ops": ops, "inputs": list(net.Proto().external_input)}


def described(model):
    groups = model.params, model.weights, model.biases, model.GetComputedParams()
    names = [[str(param) for param in group] for group in groups]
    return [outline(model.param_init_net), outline(model.net), names]


def layers(order, init_params):
    m = model_helper.ModelHelper(f"layers_{order}", init_params, arg_scope={"order": order})
    with core.NameScope("tower"):
        x = brew.conv(m, "x", "a", 4, 6, 3, stride=2, weight_init=("MSRAFill", {}))
        brew.conv(m, x, "b", 6, 6, [3, 2], group=2, no_bias=True, use_cudnn=False)
        brew.conv_nd(m, x, "c", 6, 2, [3, 2, 1], order="NCHW")
        brew.conv_transpose(m, x, "d", 6, 2, 3, stride=2)
        with brew.arg_scope([brew.max_pool, brew.average_pool], kernel=2):
            brew.average_pool(m, brew.max_pool(m, x, "e"), "f", kernel=3)
        brew.spatial_bn(m, x, "g", 6, is_test=False)
        brew.spatial_bn(m, x, x + "_bn", 6, is_test=True, epsilon=1e-3)
        if init_params:  # Caffe2 would fill these two anew even without it
            brew.instance_norm(m, x, "h", 6)
            brew.layer_norm(m, x, "i", [6])
        brew.dropout(m, brew.relu(m, x, x), "j", ratio=0.3, is_test=0)
        brew.concat(m, [brew.lrn(m, x, "k", size=3), brew.tanh(m, x, "l")], "m")
        brew.softmax(m, brew.fc(m, x, "n", 6, 2))
    return described(m)


def old_style():
    m = cnn.CNNModelHelper(name="old_style")
    data, label = m.TensorProtosDBInput([], ["data", "label"], 8, "digits", "minidb")
    x = m.StopGradient(m.Cast(data, "x", to=core.DataType.FLOAT).Scale([], "x", scale=0.5), "x")
    x = m.MaxPool(m.Relu(m.Conv(x, "conv", 1, 4, 3), "conv"), "pool", kernel=2, stride=2)
    p = m.Softmax(m.FC(m.Dropout(x, "drop", is_test=0), "fc", 16, 3), "p")
    m.net.Accuracy([p, label], "accuracy")
    m.AddGradientOperators([m.AveragedLoss(m.LabelCrossEntropy([p, label], "xent"), "loss")])
    m.AddWeightDecay(0.01)
    _, weights = model_helper.ExtractPredictorNet(m.Proto(), ["drop"], ["p"])
    return described(m), sorted(map(str, weights))


def naming():
    net = core.Net("naming")
    made = [net.Relu("x"), net.Relu("x"), *net.Split("x", 2), net.NextName(), net.NextName("a")]
    made += [net.NextBlob("a"), net.NextBlob("a"), net.NextScopedBlob(), core.Net("naming")]
    with core.NameScope("s"):
        made += [net.Relu("x"), net.NextScopedBlob("b")]
    part, outputs = net.ClonePartial("part", {"x": "z"}, [made[1]])
    return [str(name) for name in made + outputs], outline(net), outline(part)


def sharing():
    m = model_helper.ModelHelper("sharing")
    with core.NameScope("top"), ParameterSharing({"b": "a", "c": ""}):
        for scope in "abc":
            with core.NameScope(scope), core.NameScope("inner"):
                brew.fc(m, "x", "fc", 2, 2)
    return described(m)


def trained(build, sparse=False):
    """The parameters after six steps."""
    workspace.ResetWorkspace()
    rng, m = np.random.RandomState(0), model_helper.ModelHelper("trained")
    table = m.create_param("table", [6, 4], initializers.Initializer("XavierFill"))
    x = m.net.SparseLengthsSum([table, "ids", "lengths"], "x") if sparse else m.net.Copy(table, "x")
    x = brew.fc(m, brew.tanh(m, brew.fc(m, x, "hidden", 4, 5), "hidden"), "fc", 5, 3)
    m.AddGradientOperators([m.net.SoftmaxWithLoss([x, "label"], ["p", "loss"])[1]])
    build(m)
    workspace.RunNetOnce(m.param_init_net)
    for param in m.params:
        workspace.FeedBlob(param, rng.randn(*workspace.FetchBlob(param).shape).astype("f"))
    for _ in range(6):
        workspace.FeedBlob("ids", rng.randint(0, 6, 9).astype("i"))
        workspace.FeedBlob("lengths", np.array([1, 2, 0, 3, 1, 2], "i"))
        workspace.FeedBlob("label", rng.randint(0, 3, 6).astype("i"))
        workspace.RunNetOnce(m.net)
    return np.concatenate([workspace.FetchBlob(param).ravel() for param in m.params]).tolist()


def clipped(model, **settings):
    GradientClipping(**settings)(model.net, grad_map=model.param_to_grad)
    optimizer.build_sgd(model, 0.5)


OPTIMIZERS = {
    "sgd": lambda m: optimizer.build_sgd(m, 0.3, policy="step", stepsize=2, gamma=0.5),
    "momentum": lambda m: optimizer.build_sgd(m, 0.1, momentum=0.9),
    "mean of repeats": lambda m: optimizer.build_sgd(m, 0.1, sparse_dedup_aggregator="mean"),
    "global norm": lambda m: optimizer.build_sgd(m, 0.3, max_gradient_norm=0.2),
    "decay": lambda m: (optimizer.add_weight_decay(m, 0.1), optimizer.build_sgd(m, 0.1)),
    "adam": lambda m: optimizer.build_adam(m, 0.05, beta1=0.8, max_gradient_norm=0.5),
    "adagrad": lambda m: optimizer.build_adagrad(m, 0.1, weight_decay=0.1),
    "adadelta": lambda m: optimizer.build_adadelta(m, 1.0),
    "ftrl": lambda m: optimizer.build_ftrl(
        m, engine="", alpha=0.5, beta=1.0, lambda1=0.01, lambda2=0.0
    ),
    "by norm": lambda m: clipped(m, grad_clip_method="by_norm", clip_threshold=0.1),
    "by value": lambda m: clipped(m, grad_clip_method="by_value", clip_min=-0.1, clip_max=0.05),
}
POLICIES = {
    "exp": {"gamma": 0.9},
    "inv": {"gamma": 0.1, "power": 0.75},
    "poly": {"max_iter": 40, "power": 2.0},
    "alter": {"active_period": 2, "inactive_period": 3, "active_first": False},
    "linearWarmup": {"num_iter": 8, "start_multiplier": 0.2},
    "constantWarmup": {"num_iter": 8},
    "pieceWarmup": {"m1": 0.1, "n1": 4, "m2": 0.3, "n2": 9},
    "constantThenLinearWarmup": {"constant_warmup_num_iter": 5, "linear_warmup_num_iter": 10},
    "cyclical": {"max_lr": 2.0, "stepsize": 4, "decay": 0.9},
    "cosine": {"period": 7, "t_mult": 1.5},
    "composite": {
        "sub_policy_num_iters": [5, 10],
        "sub_policy_0_policy": "fixed",
        "sub_policy_0_lr_scale": 0.5,
        "sub_policy_1_policy": "exp",
        "sub_policy_1_gamma": 0.9,
    },
}


def rates(policy):
    op = core.CreateOperator(
        "LearningRate", "i", "lr", base_lr=0.5, policy=policy, **POLICIES[policy]
    )
    found = []
    for i in range(30):
        workspace.FeedBlob("i", np.array([i]))
        workspace.RunOperatorOnce(op)
        found.append(float(workspace.FetchBlob("lr")))
    return found


def planned():
    workspace.ResetWorkspace()
    start, double, count, test = (core.Net(name) for name in ("start", "double", "count", "test"))
    x, n = (start.ConstantFill([], name, shape=[1], value=1.0) for name in "xn")
    double.Scale(x, x, scale=2.0)
    count.Add([n, x], n)
    stop = test.GT([n, start.ConstantFill([], "limit", shape=[1], value=500.0)], "stop")
    plan = core.Plan("plan")
    plan.AddStep(core.execution_step("begin", start))
    plan.AddStep(core.execution_step("nested", [core.execution_step("twice", double, 2), count], 2))
    plan.AddStep(core.execution_step("until", [count, test, double], should_stop_blob=stop))
    workspace.RunPlan(plan)
    return [workspace.FetchBlob(name).item() for name in "xn"]


def results():
    built = {f"layers {order}": layers(order, True) for order in ("NCHW", "NHWC")}
    built.update(deploy=layers("NCHW", False), old=old_style(), names=naming(), shared=sharing())
    numbers = {f"policy {name}": rates(name) for name in POLICIES}
    numbers["plan"] = planned()
    for name, build in OPTIMIZERS.items():
        numbers.update({name: trained(build), f"sparse {name}": trained(build, sparse=True)})
    numbers["rms"] = trained(lambda m: optimizer.build_rms_prop(m, 0.01, momentum=0.5))
    return {"built": built, "numbers": numbers}


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        json.dump(results(), file)
