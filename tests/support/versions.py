"""Versions of one model, in which a net that has another version's weights shows."""

import numpy as np

import netbrew


def version(number):
    net = netbrew.Net("versioned")
    net.Add([net.Scale("x", "scaled", scale=float(number)), "w"], "y")
    blobs = {"w": np.full((1, 400), 100 * number, np.float32), "x": np.ones((1, 400), np.float32)}
    return netbrew.export(blobs, net, inputs=["x"])


def version_of(model):
    [y] = netbrew.Predictor(model, backend="reference").run([np.ones((1, 400), np.float32)])
    of_weights, of_net = divmod(int(y[0, 0]), 100)
    assert of_weights == of_net
    return of_net
