"""Trains a LeNet with whichever `caffe2` is importable. The real one's Python 3.8 runs this too.

It prints the loss after five steps. Then it runs as many steps as each line of input asks for, and
prints the seconds per step.
"""

import sys
import time

import numpy as np

from caffe2.python import brew, model_helper, optimizer, workspace


def lenet():
    model = model_helper.ModelHelper("lenet")
    top = brew.conv(model, "data", "conv1", dim_in=1, dim_out=20, kernel=5)
    top = brew.max_pool(model, top, "pool1", kernel=2, stride=2)
    top = brew.conv(model, top, "conv2", dim_in=20, dim_out=50, kernel=5)
    top = brew.max_pool(model, top, "pool2", kernel=2, stride=2)
    top = brew.relu(model, brew.fc(model, top, "fc3", dim_in=800, dim_out=500), "fc3")
    top = brew.softmax(model, brew.fc(model, top, "fc4", dim_in=500, dim_out=10), "softmax")
    loss = model.AveragedLoss(model.LabelCrossEntropy([top, "label"], "xent"), "loss")
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, base_learning_rate=0.001, momentum=0.9)

    workspace.RunNetOnce(model.param_init_net)
    rng = np.random.RandomState(0)
    for param in model.params:
        workspace.FeedBlob(param, rng.normal(0, 0.05, workspace.FetchBlob(param).shape).astype("f"))
    workspace.FeedBlob("data", rng.rand(64, 1, 28, 28).astype(np.float32))
    workspace.FeedBlob("label", rng.randint(0, 10, 64).astype(np.int32))
    workspace.CreateNet(model.net)
    return model.net


def main():
    net = lenet()
    workspace.RunNet(net, 5)
    print(float(workspace.FetchBlob("loss")), flush=True)
    for line in sys.stdin:
        steps, start = int(line), time.process_time()
        workspace.RunNet(net, steps)
        print((time.process_time() - start) / steps, flush=True)


if __name__ == "__main__":
    main()
