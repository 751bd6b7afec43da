"""Tries every keyword of the optimisers and of brew's layers, one at a time.

`caffe2_options.py OUT.json` takes the keywords from the signatures of the real Caffe2, and
`caffe2_options.py OUT.json REAL.json` tries the same ones here. A case that fails gives a string.
"""

import inspect
import json
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from caffe2_scripts import outline, trained

from caffe2.python import brew, core, model_helper, optimizer
from caffe2.python.modeling import initializers


class Ones(initializers.Initializer):
    def __init__(self, *args, **kwargs):
        super().__init__("ConstantFill", value=1.0)


OPTIMIZERS = {
    "sgd": "Sgd", "multi_precision_sgd": "MultiPrecisionSgd", "adam": "Adam", "adagrad": "Adagrad",
    "adadelta": "Adadelta", "rms_prop": "RmsProp", "ftrl": "Ftrl", "gftrl": "GFtrl",
    "wngrad": "Wngrad", "storm": "Storm", "decay_adagrad": "DecayAdagrad", "yellowfin": "YellowFin",
}  # fmt: skip
# What a layer needs after the names of its input and output.
LAYERS = {
    "fc": [4, 6], "conv": [4, 6, 3], "conv_nd": [4, 6, [3, 3]], "group_conv": [4, 6, 3],
    "conv_transpose": [4, 6, 3], "elementwise_linear": [4], "prelu": [], "spatial_bn": [4],
    "spatial_gn": [4], "instance_norm": [4], "layer_norm": [4], "lrn": [], "relu": [], "tanh": [],
    "softmax": [], "transpose": [], "max_pool": [], "average_pool": [], "batch_mat_mul": [],
}  # fmt: skip
ALWAYS_GIVEN = {"blob_out", "base_learning_rate", "alpha", "lr"}
FILL = "GaussianFill", {"std": 0.5}
# A value other than the default. Any other keyword gets the opposite of a bool, or else 0.5.
VALUES = {
    "engine": "", "sparse_dedup_aggregator": "mean", "counter_halflife": 2, "curv_win_width": 2,
    "policy": "exp", "nesterov": False, "parameters": [], "lambda1": 0.01, "lambda2": 0.01,
    "weight_scale": SimpleNamespace(stepsize=2, upper_bound_iter=6, scale=0.5, to_aux=True),
    "pruning_options": {"prune_delays": [1], "prune_ratios": [0.5]},
    "swa_options": {"swa_avg_start_it": 1}, "ema_options": {"ema_start": 1},
    "weight_init": FILL, "bias_init": FILL, "slope_init": FILL, "order": "NHWC", "group": 2,
    "num_channels": 4, "axis": 2, "ws_nbytes_limit": 64, "use_cudnn": False,
    "transform_inputs": lambda model, name, inputs: inputs.reverse(),
}  # fmt: skip
# Some have no effect without another.
COMPANIONS = {
    "policy": {"gamma": 0.5},
    "nesterov": {"momentum": 0.5},
    "lr_alpha": {"use_lr_adaption": True},
    "normalized_lr_adaption": {"use_lr_adaption": True},
    "counter_halflife": {"rowWise": True, "weight_decay": 0.1},
}


def keywords(*functions):
    parameters = (p for f in functions for p in inspect.signature(f).parameters.values())
    found = {p.name: p.default for p in parameters if p.default is not p.empty}
    return [(name, found[name]) for name in sorted(found.keys() - ALWAYS_GIVEN)]


def real_cases():
    from caffe2.python.helpers import conv, elementwise_linear, fc

    inner = {"fc": fc._FC_or_packed_FC, "conv": conv._ConvBase}
    inner["elementwise_linear"] = elementwise_linear._elementwise_linear
    unnamed = {"fc": [("freeze_bias", False)], "conv": [("no_bias", False)]}
    for name in LAYERS:
        found = keywords(inner.get(name) or brew._registry[name]) + unnamed.get(name, [])
        yield from (("layer", name, *keyword) for keyword in found)
    for name, kind in OPTIMIZERS.items():
        functions = getattr(optimizer, f"build_{name}"), getattr(optimizer, f"{kind}Optimizer")
        for keyword in keywords(*functions):
            yield from ((gradient, name, *keyword) for gradient in ("dense", "sparse"))


def setting(keyword, default):
    usual = Ones if keyword.endswith("Initializer") else 0.5
    usual = not default if isinstance(default, bool) else usual
    return {keyword: VALUES.get(keyword, usual), **COMPANIONS.get(keyword, {})}


def with_layer(name, given):
    model = model_helper.ModelHelper("layer")
    with core.NameScope("scope"):
        getattr(brew, name)(model, "x", "y", *LAYERS[name], **given)
    lists = model.params, model.weights, model.biases, model.GetComputedParams()
    ops = outline(model.param_init_net)["ops"] + outline(model.net)["ops"]
    return {"ops": ops, "parameters": [list(map(str, each)) for each in lists]}


def with_optimizer(name, given, sparse):
    ftrl = {"engine": "", "alpha": 0.5, "beta": 1.0, "lambda1": 0.0, "lambda2": 0.0}
    needed = ftrl if "ftrl" in name else {"base_learning_rate": 0.1}

    def build(model):
        if sparse:  # some options refuse a model that has a dense gradient too
            model.param_to_grad = {model.params[0]: model.param_to_grad["table"]}
        getattr(optimizer, f"build_{name}")(model, **{**needed, **given})

    return trained(build, sparse)


def outcome(kind, name, keyword, default):
    given = setting(keyword, default)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            if kind == "layer":
                return with_layer(name, given)
            return with_optimizer(name, given, kind == "sparse")
    except Exception as error:
        return repr(error)


if __name__ == "__main__":
    np.asscalar = lambda x: x.item()  # the real Caffe2's LARS calls it
    out, *real = map(Path, sys.argv[1:])
    cases = [case for case, _ in json.loads(real[0].read_text())] if real else real_cases()
    out.write_text(json.dumps([[case, outcome(*case)] for case in cases]))
