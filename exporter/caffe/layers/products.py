"""Fully connected layers, tables and recurrent layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from exporter.caffe.builder import Blob, Builder, Call, require, size_of, translates
from interpreter.axes import axis_index
from interpreter.shapes import phantom
from netdef.arguments import make_operator
from netdef.proto import TensorProto

_SCAN = "RecurrentNetwork"


@translates("InnerProduct")
def _inner_product(b: Builder, x: Blob) -> Blob:
    p = b.layer.inner_product_param
    axis = axis_index(p.axis, x.rank)
    shape = [p.num_output, size_of(x.shape[axis:])][:: -1 if p.transpose else 1]
    w, *bias = b.weights(w=shape, b=[p.num_output] if p.bias_term else None)
    return _dense(b, x, w, *bias, axis=axis, transposed=p.transpose)


def _dense(
    b: Builder, x: Blob, w: Blob, bias: Blob | None = None, *, axis: int, transposed: bool = False
) -> Blob:
    bias = bias or b.filled("b", [w.shape[transposed]], 0)
    return b.op("FCTransposed" if transposed else "FC", x, w, bias, axis=axis, rank=axis + 1)


@translates("Embed")
def _embed(b: Builder, x: Blob) -> Blob:
    p = b.layer.embed_param
    w, *bias = b.weights(w=[p.input_dim, p.num_output], b=[p.num_output] if p.bias_term else None)
    y = b.op("Gather", w, b.op("Cast", x, to=TensorProto.INT32), rank=x.rank + 1)
    return b.along("Add", y, bias[0], x.rank) if bias else y


@translates("Parameter")
def _parameter(b: Builder) -> list[Blob]:
    return b.weights(w=b.layer.parameter_param.shape.dim)


@translates("LSTMUnit")
def _lstm_unit(b: Builder, cell: Blob, gates: Blob, goes_on: Blob) -> list[Blob]:
    """`goes_on` is 0 at the start of a sequence, and otherwise 1."""
    admit, keep, emit, candidate = b.ops(4, "Split", gates, axis=2)
    kept = b.op("Mul", b.op("Sigmoid", keep), b.along("Mul", cell, goes_on, 0))
    cell = b.op("Add", kept, b.op("Mul", b.op("Sigmoid", admit), b.op("Tanh", candidate)))
    return [cell, b.op("Mul", b.op("Sigmoid", emit), b.op("Tanh", cell))]


@translates("LSTM")
def _lstm(b: Builder, x: Blob, goes_on: Blob, *others: Blob) -> list[Blob]:
    size = b.layer.recurrent_param.num_output
    terms, firsts, [w] = _recurrent_inputs(b, x, others, 4 * size, 2, hidden_w=[4 * size, size])

    def step(s: Builder, term: Blob, flag: Blob, hidden: Blob, cell: Blob) -> list[Blob]:
        gates = s.op("Add", term, _dense(s, s.along("Mul", hidden, flag, 0), w, axis=2))
        return _lstm_unit(s, cell, gates, flag)[::-1]

    hiddens, *lasts = _scan(b, step, [terms, goes_on], firsts)
    return [hiddens, *lasts] if b.layer.recurrent_param.expose_hidden else [hiddens]


@translates("RNN")
def _rnn(b: Builder, x: Blob, goes_on: Blob, *others: Blob) -> list[Blob]:
    size = b.layer.recurrent_param.num_output
    shapes = {"hidden_w": [size, size], "output_w": [size, size], "output_b": [size]}
    terms, firsts, [w, *output] = _recurrent_inputs(b, x, others, size, 1, **shapes)

    def step(s: Builder, term: Blob, flag: Blob, hidden: Blob) -> list[Blob]:
        carried = _dense(s, s.along("Mul", hidden, flag, 0), w, axis=2)
        return [s.op("Tanh", s.op("Add", term, carried))]

    hiddens, last = _scan(b, step, [terms, goes_on], firsts)
    y = b.op("Tanh", _dense(b, hiddens, *output, axis=2))
    return [y, last] if b.layer.recurrent_param.expose_hidden else [y]


def _recurrent_inputs(
    b: Builder, x: Blob, others: Sequence[Blob], width: int, states: int, **shapes: Sequence[int]
) -> tuple[Blob, list[Blob], list[Blob]]:
    """The inputs' term for each step's gates, the initial states, and the weights in `shapes`."""
    p = b.layer.recurrent_param
    statics = len(others) - states * p.expose_hidden
    require(statics in (0, 1), f"it cannot have {2 + len(others)} bottoms")
    static = [width, size_of(others[0].shape[1:])] if statics else None
    w, bias, *rest = b.weights(
        w=[width, size_of(x.shape[2:])], b=[width], static_w=static, **shapes
    )
    terms = _dense(b, x, w, bias, axis=2)
    if statics:
        terms = b.op("Add", terms, _dense(b, others[0], rest.pop(0), axis=1))
    zeros = [b.filled("first", [p.num_output], 0) for _ in range(states)]
    return terms, list(others[statics:]) or zeros, rest


def _scan(
    b: Builder, step: Callable[..., list[Blob]], sequences: list[Blob], firsts: list[Blob]
) -> list[Blob]:
    """Add a RecurrentNetwork that calls `step` with a row of each sequence and the states.

    Returns the history of the first state, and then the final value of each state.
    """
    inner = replace(b, calls=[])
    rows = [Blob(x.rank, name=f"{b.stem}/row") for x in sequences]
    states = [Blob(3, name=f"{b.stem}/state") for _ in firsts]
    histories = [Blob(3, name=f"{b.stem}/history") for _ in firsts]
    clock, following = Blob(1, name=f"{b.stem}/timestep"), step(inner, *rows, *states)
    read = dict.fromkeys(x for call in inner.calls for x in call.inputs)
    weights = [x for x in read if not x.made_by and x not in (*rows, *states)]
    results = [Blob(3, name=f"{b.stem}/states", made_by=_SCAN) for _ in range(len(firsts) + 2)]
    if None not in (shape := (*sequences[0].shape[:2], firsts[0].shape[-1])):
        for result, steps in zip(results, [shape[0], *[1] * len(firsts)], strict=False):
            result.value = phantom([size or 0 for size in (steps, *shape[1:])])
    op = make_operator(
        _SCAN,
        [],
        [],
        initial_recurrent_state_ids=range(len(sequences), len(sequences) + len(firsts)),
        link_offset=[0] * len(rows + states) + [1] * len(following),
        alias_offset=[1] + [-1] * len(firsts),
    )
    names: dict[str, Blob | list[Blob]] = {
        "timestep": clock,
        "recurrent_states": histories,
        "link_internal": [*rows, *states, *following],
        "link_external": [*sequences, *histories, *histories],
        "alias_src": [histories[0], *histories],
        "alias_dst": results[:-1],
    }
    b.calls.append(Call(op, [*sequences, *firsts, *weights], results, inner.calls, names))
    return results[:-1]
