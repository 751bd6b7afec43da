import numpy as np
import pytest

from netbrew import Net, OperatorError, Predictor, Workspace
from netdef.proto import NetDef
from tests.support.nets import BACKENDS, model_of, normal, op

X = np.float32([1, 2, 3]).reshape(3, 1, 1)


def recurrent(steps, links, inputs="x a0 b0"):
    """Links are an inner blob, an outer one, an offset and a window."""
    inner, outer, offsets, windows = zip(*links, strict=True)
    return op(
        "RecurrentNetwork",
        inputs,
        "a_all y scope",
        step_net=NetDef(op=steps),
        recurrent_states=["a", "b"],
        initial_recurrent_state_ids=[1, 2],
        link_internal=inner,
        link_external=outer,
        link_offset=offsets,
        link_window=windows,
        alias_src=["a", "b"],
        alias_dst=["a_all", "y"],
        alias_offset=[0, 1],
    )


def windowed(window, *steps):
    links = [("x_t", "x", 0, 1), ("view", "a", 0, window), ("a_t", "a", window - 1, 1)]
    return recurrent(steps, [*links, ("b_t", "b", 1, 1)])


def states(window):
    return {"a0": np.zeros((window - 1, 1, 1), "f"), "b0": np.zeros((1, 1, 1), "f")}


DOUBLE, ADD_UP = op("Scale", "x_t", "a_t", scale=2.0), op("ReduceSum", "view", "b_t", axes=[0])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("window", "steps", "expected"),
    [
        (1, (DOUBLE, ADD_UP), [2, 4, 6]),
        (2, (DOUBLE, ADD_UP), [2, 6, 10]),
        (3, (DOUBLE, ADD_UP), [2, 6, 12]),
        (3, (ADD_UP, DOUBLE), [0, 2, 6]),
        (2, (DOUBLE, op("Negative", "view", "view"), ADD_UP), [-2, -2, -2]),
    ],
)
def test_a_window_shows_what_the_step_has_written_so_far(backend, window, steps, expected):
    model = model_of([windowed(window, *steps)], states(window))
    assert Predictor(model, backend=backend).run([X])[0].ravel().tolist() == expected


@pytest.mark.parametrize(
    "forward",
    [
        windowed(3, op("Sin", "x_t", "a_t"), op("Sqr", "view", "view"), ADD_UP),
        windowed(3, op("Cos", "view", "view"), op("Mul", "x_t a_t", "a_t"), ADD_UP),
        recurrent(
            [op("Sin", "x_t", "x_t"), op("Mul", "x_t next", "next"), op("Exp", "x_t", "b_t")],
            [("x_t", "x", 0, 1), ("next", "a", 1, 1), ("b_t", "b", 1, 1), ("too", "x", 0, 1)],
        ),
    ],
)
def test_gradients_pass_through_rows_that_links_share(forward):
    net, ws = Net("links"), Workspace()
    net.Proto().op.append(forward)
    loss = net.Add([net.SumElements(net.Sin(name)) for name in ("y", "a_all")])
    found = net.AddGradientOperators([loss])
    given = {"x": normal(4, 2, 3), "a0": normal(2, 2, 3), "b0": normal(1, 2, 3)}

    def run(**changes):
        ws.update({name: x.astype(float) + changes.get(name, 0) for name, x in given.items()})
        ws.run(net)
        return ws[loss]

    for name in "x", "a0":
        way = normal(*given[name].shape, seed=1) * 1e-4
        difference = (run(**{name: way}) - run(**{name: -way})) / 2
        run()
        assert np.vdot(ws[found[name]], way) == pytest.approx(difference, rel=1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_step_counts_in_a_blob_of_the_net_around_it(backend):
    steps = [op("Add", "total x_t", "total"), op("Copy", "total", "b_t"), DOUBLE]
    links = [("x_t", "x", 0, 1), ("a_t", "a", 1, 1), ("b_t", "b", 1, 1)]
    ops = [recurrent(steps, links), op("Negative", "total", "z")]
    model = model_of(ops, {**states(2), "total": X[:1] * 10}, outputs=["y", "z"])
    y, z = Predictor(model, backend=backend).run([X])
    assert (y.ravel().tolist(), z.item()) == ([11, 13, 16], -16)
    net = Net("counting")
    net.Proto().op.extend(ops)
    with pytest.raises(OperatorError, match="no gradient, as it changes 'total'"):
        net.AddGradientOperators(["y"])


def test_a_history_is_not_read_behind_its_links():
    with pytest.raises(OperatorError, match="should read 'a' only through links"):
        Workspace().run(windowed(2, DOUBLE, op("ReduceSum", "a", "b_t", axes=[0])))
