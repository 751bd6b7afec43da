"""The cells of recurrent nets, so that a whole step net has kernels."""

from predictor.frontend.translation import Emitter, Result, need, translates
from predictor.ir.graph import INT64, Value


def _gates(e: Emitter, gates: Value, state: Value, count: int) -> list[Value]:
    fits = state.rank == 3 and gates.shape == (*state.shape[:2], count * state.shape[2])
    need(fits, "its gates do not suit its state")
    return [e.sliced(gates, 2, i * state.shape[2], state.shape[2]) for i in range(count)]


def _unless_ended(e: Emitter, new: list[Value], old: list[Value], clock: list[Value]) -> Result:
    """`clock` is the length of each sequence, if they have lengths, and then the timestep."""
    sizes = [new[0].shape[1], 1] if e["sequence_lengths"] else [1]
    need([value.size for value in clock] == sizes, "its lengths do not suit its state")
    if not e["sequence_lengths"]:
        return new
    lengths, timestep = (e.reshaped(value, (1, value.size, 1)) for value in clock)
    if lengths.dtype != timestep.dtype:
        lengths, timestep = e.cast(lengths, INT64), e.cast(timestep, INT64)
    goes_on = e.binary("less", timestep, lengths)
    ended = [e.number(0)] * len(new) if e["drop_states"] else old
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
    return _unless_ended(e, [new_hidden, new_cell], [hidden, cell], list(clock))


@translates("GRUUnit")
def _gru(e: Emitter, hidden: Value, gates: Value, *clock: Value) -> Result:
    _, update, candidate = _gates(e, gates, hidden, 3)
    keep = e.unary("sigmoid", update)
    news = e.binary("mul", e.unary("tanh", candidate), e.binary("sub", e.number(1), keep))
    new_hidden = e.binary("add", e.binary("mul", hidden, keep), news)
    return _unless_ended(e, [new_hidden], [hidden], list(clock))
