"""Scripts for whichever `caffe2` is importable. The real one's Python 3.8 runs this too.

The argument is a script's name, or a classifier's folder. A step feeds a batch, runs the net and
fetches one blob. It prints the first step's seconds, and the third's answer. Then it runs as many
steps as each line of input asks for, and prints the seconds per step.
"""

import json
import sys
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from caffe2.proto import caffe2_pb2
from caffe2.python import brew, gru_cell, optimizer, rnn_cell, workspace
from caffe2.python.model_helper import ModelHelper
from caffe2.python.models import resnet

RANDOM = np.random.RandomState(0)
MOMENTUM = partial(optimizer.build_sgd, base_learning_rate=0.001, momentum=0.9)


def floats(*shape):
    return RANDOM.rand(*shape).astype(np.float32)


def integers(end, count):
    return RANDOM.randint(0, end, count).astype(np.int32)


def classifier(folder):
    init, net = (
        caffe2_pb2.NetDef.FromString((folder / f"{name}_net.pb").read_bytes())
        for name in ("init", "predict")
    )
    workspace.RunNetOnce(init)
    files = json.loads((folder / "inputs.json").read_text())
    net.name = "classifier"
    batch = {name: np.load(folder / file) for name, file in files.items()}
    return net, [batch], net.external_output[0]


def training(model, loss, build_optimizer, batch):
    """Both libraries start from the same weights, and see the same eight batches in turn."""
    model.AddGradientOperators([loss])
    build_optimizer(model)
    workspace.RunNetOnce(model.param_init_net)
    for name in sorted(map(str, model.params)):
        shape = workspace.FetchBlob(name).shape
        if len(shape) > 1:
            reach = float(np.prod(shape[1:])) ** -0.5
            workspace.FeedBlob(name, (floats(*shape) * 2 - 1) * reach)
    return model.net.Proto(), [batch() for _ in range(8)], loss


def cross_entropy(model, probabilities):
    return model.AveragedLoss(model.LabelCrossEntropy([probabilities, "label"], "xent"), "loss")


def images(count, *shape):
    return lambda: {"data": floats(count, *shape), "label": integers(10, count)}


def lenet():
    model = ModelHelper("lenet")
    top = brew.conv(model, "data", "conv1", dim_in=1, dim_out=20, kernel=5)
    top = brew.max_pool(model, top, "pool1", kernel=2, stride=2)
    top = brew.conv(model, top, "conv2", dim_in=20, dim_out=50, kernel=5)
    top = brew.max_pool(model, top, "pool2", kernel=2, stride=2)
    top = brew.relu(model, brew.fc(model, top, "fc3", dim_in=800, dim_out=500), "fc3")
    top = brew.softmax(model, brew.fc(model, top, "fc4", dim_in=500, dim_out=10), "softmax")
    return training(model, cross_entropy(model, top), MOMENTUM, images(64, 1, 28, 28))


def small_resnet():
    model = ModelHelper("resnet")
    top = resnet.create_resnet_32x32(model, "data", 3, num_groups=1, num_labels=10)
    return training(model, cross_entropy(model, top), MOMENTUM, images(32, 3, 32, 32))


def resnet50():
    model = ModelHelper("resnet50")
    _, loss = resnet.create_resnet50(model, "data", 3, 1000, label="label", no_bias=True)
    slowly = partial(MOMENTUM, base_learning_rate=1e-6)
    return training(model, loss, slowly, images(2, 3, 224, 224))


def mlp():
    model, top, sizes = ModelHelper("mlp"), "data", [784, 256, 128]
    for i in range(2):
        top = brew.relu(model, brew.fc(model, top, f"fc{i}", *sizes[i : i + 2]), f"relu{i}")
    scores = brew.fc(model, top, "scores", sizes[-1], 10)
    _, loss = model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])
    adam = partial(optimizer.build_adam, base_learning_rate=0.001)
    return training(model, loss, adam, images(64, 784))


def char_rnn(layer=rnn_cell.LSTM, states=("hidden", "cell"), count=1, size=100):
    """By default, Caffe2's example with its own settings."""
    model, steps, letters = ModelHelper("char_rnn"), 25, 62
    text, lengths, *firsts = model.net.AddExternalInputs("text", "lengths", *states)
    top = layer(model, text, lengths, firsts, letters, size, scope="layer")[0]
    top = model.net.Softmax(brew.fc(model, top, "scores", size, letters, axis=2), "all", axis=2)
    top, _ = model.net.Reshape(top, ["softmax", "shape"], shape=[-1, letters])
    sgd = partial(
        optimizer.build_sgd, base_learning_rate=0.1, policy="step", stepsize=1, gamma=0.9999
    )

    def batch():
        return {
            "text": np.eye(letters, dtype=np.float32)[integers(letters, (steps, count))],
            "lengths": np.full(count, steps, np.int32),
            "label": integers(letters, steps * count),
            **{name: floats(1, count, size) for name in states},
        }

    return training(model, cross_entropy(model, top), sgd, batch)


def dlrm(build_optimizer, tables=8, rows=1_000_000, width=16, count=128):
    """The layers of DLRM's model for Kaggle's data, with bags of one to ten rows."""
    model = ModelHelper("dlrm")

    def layers(top, name, *sizes):
        for i in range(len(sizes) - 1):
            top = brew.fc(model, top, f"{name}{i}", *sizes[i : i + 2])
            top = model.net.Sigmoid(top) if sizes[i + 1] == 1 else model.net.Relu(top)
        return top

    features = [layers("dense", "bottom", 13, 512, 256, 64, width)]
    for i in range(tables):
        model.params.append(model.param_init_net.UniformFill([], f"table{i}", shape=[rows, width]))
        features.append(model.net.SparseLengthsSum([f"table{i}", f"ids{i}", f"lengths{i}"]))
    stack, _ = model.net.Concat(features, ["stack", "stack_sizes"], axis=1, add_axis=1)
    dots = model.net.Flatten(model.net.BatchMatMul([stack, stack], trans_b=1))
    pairs = np.flatnonzero(np.tri(tables + 1, k=-1))
    workspace.FeedBlob("pairs", pairs)
    both = [features[0], model.net.BatchGather([dots, "pairs"])]
    joined, _ = model.net.Concat(both, ["joined", "joined_sizes"], axis=1)
    click = layers(joined, "top", width + len(pairs), 512, 256, 1)
    loss = model.AveragedLoss(model.SquaredL2Distance([click, "target"]), "loss")

    def batch():
        blobs = {"dense": floats(count, 13), "target": floats(count, 1)}
        for i in range(tables):
            blobs[f"lengths{i}"] = lengths = integers(10, count) + 1
            blobs[f"ids{i}"] = integers(rows, lengths.sum())
        return blobs

    return training(model, loss, partial(build_optimizer, base_learning_rate=0.001), batch)


SCRIPTS = {
    "train_lenet": lenet,
    "train_resnet": small_resnet,
    "train_char_rnn": char_rnn,
    "train_dlrm": partial(dlrm, optimizer.build_sgd),
    "train_mlp_adam": mlp,
    "train_resnet50": resnet50,
    "train_lstm": partial(char_rnn, count=32, size=256),
    "train_gru": partial(char_rnn, gru_cell.GRU, ["hidden"], count=8),
    "train_dlrm_adagrad": partial(dlrm, optimizer.build_adagrad),
}


def stepper(name):
    net, batches, answer = SCRIPTS.get(name, partial(classifier, Path(name)))()
    for blob, array in batches[0].items():
        workspace.FeedBlob(blob, array)
    workspace.CreateNet(net)
    batches = cycle(batches)

    def step():
        for blob, array in next(batches).items():
            workspace.FeedBlob(blob, array)
        workspace.RunNet(net.name)
        return workspace.FetchBlob(answer)

    return step


def seconds(step, repeats):
    start = time.process_time()
    for _ in range(repeats):
        step()
    return (time.process_time() - start) / repeats


def main():
    workspace.GlobalInit(["caffe2", "--caffe2_rnn_executor=0"])  # which would start threads
    step = stepper(sys.argv[1])
    print(seconds(step, 1), flush=True)
    step()
    print(step().max(), flush=True)
    for line in sys.stdin:
        print(seconds(step, int(line)), flush=True)
    status = Path("/proc/self/status").read_text()
    print(int(status.split("VmHWM:")[1].split()[0]) * 1024)


if __name__ == "__main__":
    main()
