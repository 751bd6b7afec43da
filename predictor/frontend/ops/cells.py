"""The cells of recurrent nets, so that a whole step net has kernels."""

from collections.abc import Sequence

from predictor.frontend.ops.gradients import need_alike, through_sigmoid, through_tanh
from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir.graph import INT64, Value


def _gates(e: Emitter, gates: Value, state: Value, count: int) -> list[Value]:
    fits = state.rank == 3 and gates.shape == (*state.shape[:2], count * state.shape[2])
    need(fits, "its gates do not suit its state")
    return [e.sliced(gates, 2, i * state.shape[2], state.shape[2]) for i in range(count)]


def _goes_on(e: Emitter, state: Value, clock: Sequence[Value]) -> Value | None:
    """A mask of the unfinished sequences, or None. `clock` is any lengths, then the timestep."""
    sizes = [state.shape[1], 1] if e["sequence_lengths"] else [1]
    need([value.size for value in clock] == sizes, "its lengths do not suit its state")
    if not e["sequence_lengths"]:
        return None
    lengths, timestep = (e.reshaped(value, (1, value.size, 1)) for value in clock)
    if lengths.dtype != timestep.dtype:
        lengths, timestep = e.cast(lengths, INT64), e.cast(timestep, INT64)
    return e.binary("less", timestep, lengths)


def _unless_ended(
    e: Emitter, new: list[Value], old: Sequence[Value | None], clock: Sequence[Value]
) -> Result:
    """`new`, but in ended sequences `old`, or zero. It selects, as the padding may hold NaN."""
    if not (goes_on := _goes_on(e, new[0], clock)):
        return new
    ended = [e.number(0) if x is None or e["drop_states"] else x for x in old]
    return [e.where(goes_on, *pair) for pair in zip(new, ended, strict=True)]


@translates("LSTMUnit")
def _lstm(e: Emitter, hidden: Value, cell: Value, gates: Value, *clock: Value) -> Result:
    need(hidden.shape == cell.shape, "its states differ in shape")
    admit, keep, emit, candidate = _gates(e, gates, cell, 4)
    if e["forget_bias"]:
        keep = e.binary("add", keep, e["forget_bias"])

    def gated(gate: Value, x: Value) -> Value:
        return e.binary("mul", e.unary("sigmoid", gate), x)

    new_cell = e.binary("add", gated(keep, cell), gated(admit, e.unary("tanh", candidate)))
    new_hidden = gated(emit, e.unary("tanh", new_cell))
    return _unless_ended(e, [new_hidden, new_cell], [hidden, cell], clock)


@translates("GRUUnit")
def _gru(e: Emitter, hidden: Value, gates: Value, *clock: Value) -> Result:
    _, update, candidate = _gates(e, gates, hidden, 3)
    keep = e.unary("sigmoid", update)
    news = e.binary("mul", e.unary("tanh", candidate), e.binary("sub", e.number(1), keep))
    new_hidden = e.binary("add", e.binary("mul", hidden, keep), news)
    return _unless_ended(e, [new_hidden], [hidden], clock)


@translates("LSTMStepGradient")
def _lstm_gradient(
    e: Emitter,
    cell: Value,
    gates: Value,
    new_cell: Value,
    dhidden: Value,
    dcell: Value,
    *clock: Value,
) -> Result:
    need_alike(cell, new_cell, dhidden, dcell)
    admit, keep, emit, candidate = _gates(e, gates, cell, 4)
    if e["forget_bias"]:
        keep = e.binary("add", keep, e["forget_bias"])
    admit, keep, emit = (e.unary("sigmoid", gate) for gate in (admit, keep, emit))
    candidate, squashed = e.unary("tanh", candidate), e.unary("tanh", new_cell)
    total = e.binary("add", dcell, through_tanh(e, squashed, e.binary("mul", dhidden, emit)))
    dgates = [
        through_sigmoid(e, admit, e.binary("mul", total, candidate)),
        through_sigmoid(e, keep, e.binary("mul", total, cell)),
        through_sigmoid(e, emit, e.binary("mul", dhidden, squashed)),
        through_tanh(e, candidate, e.binary("mul", total, admit)),
    ]
    found = [e.expanded(e.number(0), cell.shape), e.binary("mul", total, keep), e.concat(dgates, 2)]
    return _unless_ended(e, found, [dhidden, dcell, None], clock)


@translates("GRUStepGradient")
def _gru_gradient(e: Emitter, hidden: Value, gates: Value, dy: Value, *clock: Value) -> Result:
    need_alike(hidden, dy)
    _, update, candidate = _gates(e, gates, hidden, 3)
    keep, candidate = e.unary("sigmoid", update), e.unary("tanh", candidate)
    kept = e.binary("mul", dy, keep)
    dgates = [
        e.expanded(e.number(0), dy.shape),
        through_sigmoid(e, keep, e.binary("mul", dy, e.binary("sub", hidden, candidate))),
        through_tanh(e, candidate, e.binary("sub", dy, kept)),
    ]
    return _unless_ended(e, [kept, e.concat(dgates, 2)], [dy, None], clock)
