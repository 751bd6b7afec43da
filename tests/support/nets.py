"""Small models, written by hand or drawn at random."""

import numpy as np

from netdef.arguments import make_operator
from netdef.init_net import InitNet
from netdef.model import Model
from netdef.proto import NetDef
from predictor.runtime.choice import installed_backends

BACKENDS = installed_backends()
OPTIMISED = BACKENDS[1:]


def op(kind, inputs, outputs="y", **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), **arguments)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def model_of(ops, weights=None, outputs=("y",), inputs=()):
    init = InitNet.from_blobs(weights or {}).to_proto()
    return Model(init, NetDef(op=ops, external_input=inputs, external_output=outputs))


def assert_close(results, expected, tolerance=1e-5, note=""):
    """Each value is within `tolerance` of its array's largest. NaN is in the same places."""
    for got, wanted in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), note
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * largest, err_msg=note)
