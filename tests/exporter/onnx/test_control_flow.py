"""Branches, loops, recurrent layers and sequences."""

import numpy as np
import pytest

import netbrew
from tests.support.onnx_models import agrees, goes_out_again, has_kernels, normal

ONE, TRUE = np.int64([1]), np.array(True)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("second", [True, False])
def test_branches_see_the_graphs_around_them(write, first, second):
    text = """(float[n, 3] x, bool a, bool b) => (y, z) {
        t = Tanh(x)
        y, z = If(a) <
            then_branch = g1 () => (p, q) { p = Add(t, w) q = Identity(x) },
            else_branch = g2 () => (p, q) {
                p = If(b) <then_branch = g3 () => (r) { r = Concat <axis = 0> (t, x) },
                           else_branch = g4 () => (r) { r = Mul(x, w) }>
                q = Neg(p) }> }"""
    path, inputs = write(text, w=normal(3)), (normal(2, 3), np.array(first), np.array(second))
    agrees(path, *inputs)
    goes_out_again(path, *inputs)
    assert has_kernels(path, *inputs)


def test_a_branch_has_weights_of_its_own_even_under_an_outer_name(write):
    text = """(float[1] x, bool a) => (y) {
        r = If(a) <then_branch = g1 () => (p) <float[1] w = {2}> { p = Mul(x, w) },
                   else_branch = g2 () => (p) <float[1] w = {3}> { p = Mul(x, w) }>
        y = Add(r, w) }"""
    predictor = netbrew.Predictor(write(text, w=np.ones(10_000, np.float32)))
    assert [predictor.run([[5], a])[0][0] for a in (True, False)] == [11, 16]


@pytest.mark.parametrize("turns", [0, 1, 4])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_counted_loop_carries_grows_and_stacks(write, turns, rows):
    text = f"""(float[{rows}, 3] x, int64 turns) => (last, grown, stack, numbers) {{
        last, grown, stack, numbers = Loop(turns, , x, x) <body = b (
            int64 i, bool go, float[{rows}, 3] h, float[n, 3] all
        ) => (bool on, float[{rows}, 3] h2, float[m, 3] all2, float[{rows}, 3] row, int64 j) {{
            on = Identity(go) p = Add(h, x) h2 = Tanh(p)
            all2 = Concat <axis = 0> (all, h2) row = Neg(h2) j = Identity(i) }}> }}"""
    path, inputs = write(text), (normal(rows, 3), np.array(turns))
    agrees(path, *inputs)
    if turns:
        goes_out_again(path, *inputs)
        assert has_kernels(path, *inputs)


@pytest.mark.parametrize("start", [1, 7, 30])
def test_a_loop_that_ends_by_its_data_and_has_a_branch(write, start):
    text = """(float[1] x) => (y, trail) {
        go = Less(x, limit)
        y, trail = Loop(, go, x) <body = b (int64 i, bool[1] c, float[1] v) => (on, next, seen) {
            small = Less(v, five)
            next = If(small) <then_branch = t () => (u) { d = Add(v, v) u = Abs(d) },
                              else_branch = e () => (u) { u = Add(v, five) }>
            on = Less(next, limit) seen = Identity(v) }> }"""
    path = write(text, limit=np.float32([20]), five=np.float32([5]))
    if start < 20:
        agrees(path, np.float32([start]))
        assert has_kernels(path, np.float32([start]))
    else:
        y, trail = netbrew.Predictor(path).run([np.float32([start])])
        assert (y.tolist(), trail.shape, trail.dtype) == ([30], (0, 1), np.float32)


def test_a_loop_without_an_end_meets_the_limit(write, monkeypatch):
    text = """(float[1] x) => (y) { y = Loop(, go, x) <body = b (int64 i, bool c, float[1] v)
        => (on, w) { w = Abs(v) on = Equal(w, w) }> }"""
    monkeypatch.setattr(netbrew.limits, "iterations", 50)
    with pytest.raises(netbrew.LimitError, match="turns of a loop"):
        netbrew.Predictor(write(text, go=TRUE)).run([np.float32([1])])


def test_a_scan_along_other_axes_and_backwards(write):
    text = """(float[2] h, float[2, t] a, float[t, 2] b) => (last, sums) {
        last, sums = Scan <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
            body = b (s, p, q) => (next, row) { m = Mul(s, p) next = Add(m, q) row = Neg(next) }
        > (h, a, b) }"""
    path, inputs = write(text), (normal(2), normal(2, 5), normal(5, 2))
    agrees(path, *inputs)
    goes_out_again(path, *inputs)
    assert has_kernels(path, *inputs)


@pytest.mark.parametrize("lengths", ["", "lengths"])
@pytest.mark.parametrize(
    ("kind", "attributes", "more"),
    [
        ("LSTM", 'direction = "forward"', ""),
        ("LSTM", 'direction = "bidirectional", clip = 0.7', ", h, p"),
        ("LSTM", 'direction = "reverse", input_forget = 1', ", h"),
        ("GRU", 'direction = "bidirectional", linear_before_reset = 1', ""),
        (
            "GRU",
            'activations = ["HardSigmoid", "ScaledTanh"], '
            "activation_alpha = [0.3, 0.9], activation_beta = [0.4, 1.2]",
            "",
        ),
        ("RNN", 'direction = "bidirectional", activations = ["Relu", "Tanh"]', ""),
    ],
)
def test_recurrent_layers(write, kind, attributes, more, lengths):
    ways, gates = 1 + ("bidirectional" in attributes), 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    outputs = "y, last, cell" if kind == "LSTM" else "y, last"
    text = f"""(float[t, n, 5] x, int32[n] lengths, float[{ways}, n, 4] h) => ({outputs}) {{
        {outputs} = {kind} <hidden_size = 4, {attributes}> (x, w, r, b, {lengths}, h {more}) }}"""
    weights = {"w": (gates, 5), "r": (gates, 4), "b": (2 * gates,), "p": (12,)}
    path = write(text, **{name: normal(ways, *shape) / 2 for name, shape in weights.items()})
    inputs = normal(6, 3, 5), np.int32([6, 1, 4]), normal(ways, 3, 4)
    agrees(path, *inputs)
    goes_out_again(path, *inputs)
    assert has_kernels(path, *inputs)


def test_a_sequence_whose_members_are_known_leaves_no_trace(write):
    text = """(float[n, 5] x) => (y, z) {
        parts = SplitToSequence <axis = -1> (x, two)
        y = SequenceAt(parts, last)
        fewer = SequenceErase(parts)
        first = SequenceAt(parts, zero)
        more = SequenceInsert(fewer, first, last)
        z = ConcatFromSequence <axis = 1, new_axis = 1> (more) }"""
    path = write(text, two=np.array(2), last=np.array(-1), zero=np.array(0))
    assert not [kind for kind in agrees(path, normal(3, 5)) if "Sequence" in kind]


@pytest.mark.parametrize("rows", [1, 4])
def test_a_list_that_is_filled_in_a_loop(write, rows):
    text = """(float[n, 3] x) => (y) {
        rows = SplitToSequence <keepdims = 0> (x)
        count = SequenceLength(rows)
        none = SequenceEmpty()
        list = Loop(count, go, none) <body = b (int64 i, bool c, seq(float[3]) s) => (on, t) {
            on = Identity(c) row = SequenceAt(rows, i) r = Relu(row) t = SequenceInsert(s, r) }>
        stacked = ConcatFromSequence <axis = 0, new_axis = 1> (list)
        y = Transpose(stacked) }"""
    agrees(write(text, go=TRUE), normal(rows, 3))
