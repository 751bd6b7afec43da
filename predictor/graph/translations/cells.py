"""The cells of recurrent nets, so that a whole step net is one graph."""

from predictor.graph import kinds
from predictor.graph.emitter import Emitter
from predictor.graph.ir import FLOAT32, INT32, Value
from predictor.graph.kinds import Binary, Unary
from predictor.graph.translations.table import Result, translates


@translates("LSTMUnit", data=None, types=(FLOAT32, INT32))
def _lstm(e: Emitter, hidden: Value, cell: Value, gates: Value, *clock: Value) -> Result:
    if len(cell.shape) != 3 or hidden.shape != cell.shape:
        return None
    steps, batch, size = cell.shape
    clock_sizes = [batch, 1] if e["sequence_lengths"] else [1]
    if gates.shape != (steps, batch, 4 * size) or [value.size for value in clock] != clock_sizes:
        return None

    admit, keep, emit, candidate = (e.node(kinds.Slice((0, 0, i * size)), gates) for i in range(4))
    if e["forget_bias"]:
        keep = e.node(Binary("add"), keep, e.number(e["forget_bias"]))

    def gated(gate: Value, x: Value) -> Value:
        return e.node(Binary("mul"), e.node(Unary("sigmoid"), gate), x)

    news = gated(admit, e.node(Unary("tanh"), candidate))
    new_cell = e.node(Binary("add"), gated(keep, cell), news)
    states = [gated(emit, e.node(Unary("tanh"), new_cell)), new_cell]
    if not e["sequence_lengths"]:
        return states

    lengths, timestep = (e.reshaped(e.cast(v, FLOAT32), (1, v.size, 1)) for v in clock)
    steps_left = e.node(Binary("sub"), lengths, timestep, shape=lengths.shape)
    ended = [e.number(0.0)] * 2 if e["drop_states"] else [hidden, cell]
    return [e.node(kinds.Select(), steps_left, *pair) for pair in zip(states, ended, strict=True)]
