"""Scripts of the kinds that Caffe2's tutorials taught, which real Caffe2 and netbrew both run.

`python caffe2_tutorials.py OUT.json` writes what each of them built or computed.
"""

import json
import sys

import numpy as np
from caffe2_scripts import described, outline

from caffe2.proto import caffe2_pb2
from caffe2.python import (
    brew,
    core,
    data_parallel_model,
    gradient_checker,
    gru_cell,
    memonger,
    model_helper,
    muji,
    net_printer,
    optimizer,
    rnn_cell,
    utils,
    workspace,
)
from caffe2.python.models import resnet
from caffe2.python.net_builder import NetBuilder, ops
from caffe2.python.predictor import mobile_exporter, predictor_exporter


def start(model):
    """Initialise a model with weights that depend on no generator of Caffe2's."""
    workspace.RunNetOnce(model.param_init_net)
    rng = np.random.RandomState(0)
    for name in sorted(map(str, model.params)):
        workspace.FeedBlob(name, rng.normal(0, 0.3, workspace.FetchBlob(name).shape).astype("f"))
    return rng


def fetched(*names):
    return np.concatenate([np.ravel(workspace.FetchBlob(name)) for name in names]).tolist()


def lenet(model, data):
    top = brew.conv(model, data, "conv1", dim_in=1, dim_out=4, kernel=3)
    top = brew.max_pool(model, top, "pool1", kernel=2, stride=2)
    top = brew.relu(model, brew.fc(model, top, "fc3", dim_in=36, dim_out=8), "fc3")
    return brew.softmax(model, brew.fc(model, top, "pred", 8, 3), "softmax")


def digits_from_a_database():
    rng, db = np.random.RandomState(1), core.C.create_db("minidb", "digits", core.C.Mode.new)
    transaction = db.new_transaction()
    for i in range(10):
        tensors = rng.randint(0, 255, (1, 8, 8)).astype("f"), np.array(i % 3, np.int32)
        record = caffe2_pb2.TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, tensors))
        transaction.put(f"train_{i:03d}".encode(), record.SerializeToString())
    del transaction, db

    model = model_helper.ModelHelper("mnist_train", arg_scope={"order": "NCHW"})
    pixels, label = brew.db_input(model, ["pixels", "label"], 4, "digits", "minidb")
    data = model.Cast(pixels, "data", to=core.DataType.FLOAT)
    data = model.StopGradient(model.Scale(data, data, scale=1 / 256), data)
    softmax = lenet(model, data)
    brew.accuracy(model, [softmax, label], "accuracy")
    model.AddGradientOperators(
        [model.LabelCrossEntropy([softmax, label], "xent").AveragedLoss([], "loss")]
    )
    optimizer.build_sgd(model, base_learning_rate=0.1, policy="step", stepsize=1, gamma=0.999)
    model.Print("accuracy", [], to_file=1)
    for param in model.params:
        model.Summarize(model.param_to_grad[param], [], to_file=1)
    start(model)
    workspace.CreateNet(model.net, overwrite=True)
    workspace.RunNet(model.net.Proto().name, 7)
    trained = fetched("loss", "accuracy", "label")

    deploy = model_helper.ModelHelper("mnist_deploy", init_params=False)
    lenet(deploy, "data")
    meta = predictor_exporter.PredictorExportMeta(
        deploy.net.Proto(), [str(p) for p in deploy.params], ["data"], ["softmax"]
    )
    predictor_exporter.save_to_db("minidb", "model.minidb", meta)
    batch = workspace.FetchBlob("data")
    workspace.ResetWorkspace()
    net = predictor_exporter.prepare_prediction_net("model.minidb", "minidb")
    workspace.FeedBlob("data", batch)
    workspace.RunNetOnce(net)
    return trained + fetched("softmax")


def fine_tuning():
    """A loaded pair gets a new last layer, and the rest of it is trained too."""
    old = model_helper.ModelHelper("pretrained")
    lenet(old, "data")
    rng = start(old)
    init_net, predict_net = mobile_exporter.Export(workspace, old.net, old.params)
    workspace.ResetWorkspace()

    del predict_net.op[-2:], predict_net.external_output[:]
    model = model_helper.ModelHelper("tuned")
    model.param_init_net, model.net = core.Net(init_net), core.Net(predict_net)
    model.params.extend(map(core.BlobReference, ["conv1_w", "fc3_w"]))
    values = {"values": rng.randn(2, 8).astype("f")}
    top = brew.fc(model, "fc3", "new", 8, 2, weight_init=("GivenTensorFill", values))
    model.AddGradientOperators([model.SoftmaxWithLoss([top, "label"], ["p", "loss"])[1]])
    optimizer.build_sgd(model, 0.01, momentum=0.9)
    workspace.RunNetOnce(model.param_init_net)
    workspace.FeedBlob("data", rng.rand(3, 1, 8, 8).astype("f"))
    workspace.FeedBlob("label", np.array([0, 1, 1], "i"))
    workspace.RunPlan(core.execution_step("tune", model.net, num_iter=5))
    return fetched("loss", "conv1_w", "new_w")


def recurrent(layer, states, sizes, **settings):
    model = model_helper.ModelHelper("rnn")
    x, lengths, target = model.net.AddExternalInputs("x", "lengths", "target")
    every = layer(model, x, lengths, states, 3, sizes, scope="cell", **settings)[0]
    scores, _ = model.Reshape(brew.fc(model, every, "scores", 4, 3, axis=2), 2, shape=[-1, 3])
    model.AddGradientOperators([model.SoftmaxWithLoss([scores, target], ["p", "loss"])[1]])
    optimizer.build_sgd(model, 0.5)
    rng = start(model)
    for name, shape in [("x", (5, 2, 3)), ("hidden", (1, 2, 4)), ("cell", (1, 2, 4))]:
        workspace.FeedBlob(name, rng.randn(*shape).astype("f"))
    workspace.FeedBlob(lengths, np.array([5, 3], "i"))
    workspace.FeedBlob(target, rng.randint(0, 3, 10).astype("i"))
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 4)
    return fetched("loss", "x_grad", *sorted(map(str, model.params)))


def basic_rnn(model, x, lengths, *others, **settings):
    """With lengths, the real one cannot be trained."""
    return rnn_cell.BasicRNN(model, x, None, *others, activation="tanh", **settings)


def named_cells(model, x, lengths, states, dim_in, size, scope):
    cells = [rnn_cell.LSTMCell(n, size, 0.5, False, name="lstm") for n in (dim_in, size, size)]
    stack = rnn_cell.MultiRNNCell(cells, name=scope)
    return stack.apply_over_sequence(model, x, lengths, states)


def control_flow():
    with NetBuilder(_use_control_ops=True) as builder:
        for name, value in {"i": 0, "one": 1, "two": 2, "x": 2.0, "y": 3.0, "z": 2.0}.items():
            ops.Copy(ops.Const(value), name)
        with ops.WhileNet():
            with ops.Condition():
                ops.Add(["i", "one"], "i")
                ops.LE(["i", "two"])
            ops.Pow("x", "x", exponent=2.0)
        with ops.IfNet(ops.LT(["i", "two"])):
            ops.Pow("x", "y", exponent=2.0)
        with ops.Else():
            ops.Pow("x", "y", exponent=0.5)
        ops.Add([ops.Add(["x", "y"], "x_plus_y"), "z"], "s")
    [net] = builder.get()
    workspace.RunNetOnce(net)
    return fetched(*"ixys")


def branches_in_a_plan():
    with NetBuilder() as builder:
        for name, value in {"zero": 0.0, "one": 1.0, "x": 0.5, "y": 0.0}.items():
            ops.Const(value, blob_out=name)
        with ops.IfNet(ops.GT(["x", "zero"])):
            ops.Copy(ops.Copy("one", "local"), "y")
        with ops.Else():
            ops.Copy("zero", "y")
    plan, ws = core.Plan("branches"), workspace.C.Workspace()
    plan.AddStep(core.to_execution_step(builder))
    ws.run(plan)
    return [float(ws.blobs["y"].fetch()), "local" in ws.blobs]


def python_operator():
    def square(inputs, outputs):
        outputs[0].reshape(inputs[0].shape)
        outputs[0].data[...] = inputs[0].data ** 2

    def square_gradient(inputs, outputs):
        outputs[0].feed(2 * inputs[0].data * inputs[2].data)

    op = core.CreatePythonOperator(square, ["x"], ["y"], grad_f=square_gradient)
    x = np.array([1, -2, 3], "f")
    agree, found, _ = gradient_checker.GradientChecker(0.01, 0.01).CheckSimple(op, [x], 0, [0])
    return [bool(agree), *found.tolist()]


def with_less_memory():
    model = model_helper.ModelHelper("thrifty")
    with core.NameScope("gpu_0"), core.DeviceScope(muji.OnCPU()):
        loss = model.AveragedLoss(
            model.LabelCrossEntropy([lenet(model, "data"), "label"], "xent"), "loss"
        )
    forward = model.net.Clone("forward")
    model.AddGradientOperators([loss])
    workspace.FeedBlob("gpu_0/data", start(model).rand(2, 1, 8, 8).astype("f"))
    workspace.FeedBlob("gpu_0/label", np.array([0, 2], "i"))
    gradients = list(model.param_to_grad.values())
    workspace.RunNetOnce(
        memonger.share_grad_blobs(
            model.net, [loss], set(gradients), "gpu_0/", share_activations=True
        )
    )
    found = fetched(loss, *gradients)
    static = [*map(str, model.params), "gpu_0/data", "gpu_0/label", str(loss)]
    workspace.RunNetOnce(memonger.optimize_inference_fast(forward.Proto(), static))
    return found + fetched(loss)


def two_devices():
    def forward(model, scale):
        loss = model.AveragedLoss(model.Sqr(brew.fc(model, "x", "y", 2, 3)), "loss")
        return [model.Scale(loss, scale=scale)]

    model = model_helper.ModelHelper("parallel")
    data_parallel_model.Parallelize_CPU(
        model,
        input_builder_fun=lambda model: None,
        forward_pass_builder_fun=forward,
        optimizer_builder_fun=lambda model: optimizer.build_sgd(model, 0.1, momentum=0.9),
        devices=[0, 1],
    )
    rng = start(model)
    data_parallel_model.FinalizeAfterCheckpoint(model)
    for device in "01":
        workspace.FeedBlob(f"cpu_{device}/x", rng.randn(4, 2).astype("f"))
    workspace.CreateNet(model.net)
    data_parallel_model.RunNet(model, 3)
    return fetched("cpu_0/y_w", "cpu_1/y_w", *data_parallel_model.GetLearningRateBlobNames(model))


def residual(create, *args, **kwargs):
    model = model_helper.ModelHelper("residual")
    create(model, "data", 3, *args, **kwargs)
    return described(model)


def printed():
    net = core.Net("printed")
    net.Split(net.Scale("x", "x", scale=0.5), ["a", "b"], split=[1, 2], order="NHWC")
    ssa, versions = core.get_ssa(net.Proto())
    undefined = sorted(core.get_undefined_blobs(ssa))
    return net_printer.to_string(net).splitlines()[1:], ssa, versions, undefined, outline(net)


def results():
    scripts = {
        "LSTM": lambda: recurrent(rnn_cell.LSTM, ("hidden", "cell"), 4, forget_bias=1.0),
        "LSTM stack": lambda: recurrent(rnn_cell.LSTM, None, [2, 4], drop_states=True),
        "MILSTM": lambda: recurrent(rnn_cell.MILSTM, None, 4),
        "LayerNormLSTM": lambda: recurrent(rnn_cell.LayerNormLSTM, None, [2, 4]),
        "LayerNormMILSTM": lambda: recurrent(rnn_cell.LayerNormMILSTM, None, 4),
        "BasicRNN": lambda: recurrent(basic_rnn, ["hidden"], 4),
        "named cells": lambda: recurrent(named_cells, None, 4),
        "GRU": lambda: recurrent(gru_cell.GRU, ["hidden"], 4),
        "GRU, linear first": lambda: recurrent(
            gru_cell.GRU, ["hidden"], 4, linear_before_reset=True
        ),
    }
    others = digits_from_a_database, fine_tuning, control_flow, branches_in_a_plan, python_operator
    scripts.update((f.__name__, f) for f in (*others, with_less_memory, two_devices))
    numbers = {}
    for name, script in scripts.items():
        workspace.ResetWorkspace()
        numbers[name] = script()
    built = {
        "ResNet-50": residual(resnet.create_resnet50, 10, label="label"),
        "ResNeXt": residual(resnet.create_resnext, 10, 18, 4, 2, is_test=True),
        "CIFAR ResNet": residual(resnet.create_resnet_32x32, 1, 10),
        "printed": printed(),
    }
    return {"built": built, "numbers": numbers}


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        json.dump(results(), file)
