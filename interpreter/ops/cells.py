"""The cells of recurrent nets. Sequences are [steps, batch, features]."""

from collections.abc import Sequence

import numpy as np

from interpreter.axes import check_rank
from interpreter.gradients import gradient
from interpreter.registry import operator
from interpreter.schema import FloatTensor, IntTensor
from interpreter.shapes import like_input, phantom
from netdef.tensors import Tensor


def _state_shapes(hidden: Tensor, cell: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
    return like_input(cell), like_input(cell)


@operator(shape=_state_shapes)
def LSTMUnit(
    hidden: FloatTensor,
    cell: FloatTensor,
    gates: FloatTensor,
    *lengths_then_timestep: IntTensor,
    forget_bias: float = 0.0,
    sequence_lengths: bool = True,
    drop_states: bool = False,
) -> tuple[Tensor, Tensor]:
    """One LSTM step from its input, forget, output and candidate gates: the new hidden and cell."""
    admit, keep, emit, candidate = _lstm_gates(gates, cell, forget_bias)
    new_cell = keep * cell + admit * candidate
    new_hidden = emit * np.tanh(new_cell)
    ended = _ended(lengths_then_timestep, sequence_lengths, cell.shape[1])
    if ended is not None:
        np.copyto(new_hidden, 0 if drop_states else hidden.reshape(cell.shape), where=ended)
        np.copyto(new_cell, 0 if drop_states else cell, where=ended)
    return new_hidden, new_cell


@gradient(
    LSTMUnit,
    reads="cell gates new_cell dnew_hidden dnew_cell lengths_then_timestep",
    gives="hidden cell gates",
    outputs="new_hidden new_cell",
    kind="LSTMStepGradient",
    shape=lambda cell, gates, *others: list(map(like_input, (cell, cell, gates))),
)
def LSTMStepGradient(
    cell: Tensor,
    gates: Tensor,
    new_cell: Tensor,
    dhidden: Tensor,
    dcell: Tensor,
    *lengths_then_timestep: Tensor,
    forget_bias: float = 0.0,
    sequence_lengths: bool = True,
    drop_states: bool = False,
) -> list[Tensor]:
    admit, keep, emit, candidate = _lstm_gates(gates, cell, forget_bias)
    ended = _ended(lengths_then_timestep, sequence_lengths, cell.shape[1])
    squashed = np.tanh(new_cell)
    total = dcell + dhidden * emit * (1 - squashed * squashed)
    dgates = [
        total * candidate * admit * (1 - admit),
        total * cell * keep * (1 - keep),
        dhidden * squashed * emit * (1 - emit),
        total * admit * (1 - candidate * candidate),
    ]
    found = [np.zeros_like(dhidden), total * keep, np.concatenate(dgates, -1)]
    return _unless_ended(found, [0, 0, 0] if drop_states else [dhidden, dcell, 0], ended)


def _lstm_gates(gates: Tensor, cell: Tensor, forget_bias: float) -> tuple[Tensor, ...]:
    """The activations of the input, forget and output gates, and of the candidate."""
    size = _check_gates(gates, cell, 4)
    if forget_bias:
        gates = gates + np.repeat(np.array([0, forget_bias, 0, 0], gates.dtype), size)
    opened = _sigmoid(gates[..., :-size])
    admit, keep, emit = opened[..., :size], opened[..., size:-size], opened[..., -size:]
    return admit, keep, emit, np.tanh(gates[..., -size:])


@operator(shape=like_input)
def GRUUnit(
    hidden: FloatTensor,
    gates: FloatTensor,
    *lengths_then_timestep: IntTensor,
    sequence_lengths: bool = True,
    drop_states: bool = False,
) -> Tensor:
    """One step of a GRU from its reset, update and candidate gates (the first is unused)."""
    size = _check_gates(gates, hidden, 3)
    keep = _sigmoid(gates[..., size:-size])
    new_hidden: Tensor = hidden * keep + np.tanh(gates[..., -size:]) * (1 - keep)
    ended = _ended(lengths_then_timestep, sequence_lengths, hidden.shape[1])
    if ended is not None:
        np.copyto(new_hidden, 0 if drop_states else hidden, where=ended)
    return new_hidden


@gradient(
    GRUUnit,
    gives="hidden gates",
    kind="GRUStepGradient",
    shape=lambda hidden, gates, *others: [like_input(hidden), like_input(gates)],
)
def GRUStepGradient(
    hidden: Tensor,
    gates: Tensor,
    dy: Tensor,
    *lengths_then_timestep: Tensor,
    sequence_lengths: bool = True,
    drop_states: bool = False,
) -> list[Tensor]:
    size = _check_gates(gates, hidden, 3)
    keep, candidate = _sigmoid(gates[..., size:-size]), np.tanh(gates[..., -size:])
    ended = _ended(lengths_then_timestep, sequence_lengths, hidden.shape[1])
    dgates = [
        np.zeros_like(dy),
        dy * (hidden - candidate) * keep * (1 - keep),
        dy * (1 - keep) * (1 - candidate * candidate),
    ]
    found = [dy * keep, np.concatenate(dgates, -1)]
    return _unless_ended(found, [0 if drop_states else dy, 0], ended)


def _unless_ended(
    found: list[Tensor], instead: Sequence[Tensor | int], ended: Tensor | None
) -> list[Tensor]:
    """Overwrite the rows of ended sequences. Multiplying by zero would keep the padding's NaN."""
    if ended is not None:
        for each, rows in zip(found, instead, strict=True):
            np.copyto(each, rows, where=ended)
    return found


def _check_gates(gates: Tensor, state: Tensor, count: int) -> int:
    """The size of each of `count` gates, which is that of the state."""
    check_rank(state, 3, "its state")
    steps, batch, size = state.shape
    if gates.shape != (steps, batch, count * size):
        raise ValueError(f"its gates should have the shape {[steps, batch, count * size]}")
    return int(size)


def _ended(lengths_then_timestep: Sequence[Tensor], has_lengths: bool, batch: int) -> Tensor | None:
    """Which sequences of the batch are over, as a column; None if they have no lengths."""
    if len(lengths_then_timestep) != 1 + has_lengths:
        wanted = "the lengths, then the timestep" if has_lengths else "only the timestep"
        raise ValueError(f"after its gates it takes {wanted}")
    if not has_lengths:
        return None
    lengths, timestep = lengths_then_timestep
    if lengths.size != batch:
        raise ValueError(f"it needs a length for each of the {batch} sequences")
    ended: Tensor = lengths.reshape(batch, 1) <= timestep.item(0)
    return ended


def _sigmoid(x: Tensor) -> Tensor:
    opened: Tensor = np.reciprocal(1 + np.exp(-x))
    return opened


def _lstm_shapes(
    x: Tensor, hidden: Tensor, cell: Tensor, *parameters: Tensor, bidirectional: bool
) -> tuple[Tensor, Tensor, Tensor]:
    for tensor in (x, hidden, cell):
        check_rank(tensor, 3, "its sequence and each state")
    output = phantom((*x.shape[:2], hidden.shape[2] * (1 + bidirectional)), x.dtype)
    return output, like_input(hidden), like_input(cell)


@operator(shape=_lstm_shapes)
def InferenceLSTM(
    x: FloatTensor,
    hidden: FloatTensor,
    cell: FloatTensor,
    *parameters: FloatTensor,
    num_layers: int = 1,
    has_biases: bool = True,
    batch_first: bool = False,
    bidirectional: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """PyTorch's stack of LSTMs: the last layer's outputs, and every final hidden and cell state."""
    _lstm_shapes(x, hidden, cell, bidirectional=bidirectional)
    directions, each = (1, -1) if bidirectional else (1,), 4 if has_biases else 2
    passes = num_layers * len(directions)
    if len(parameters) != passes * each or len(hidden) != passes or cell.shape != hidden.shape:
        raise ValueError(f"it needs {passes} initial states, and {passes * each} parameters")
    x = x.swapaxes(0, 1) if batch_first else x
    hidden, cell = hidden.copy(), cell.copy()
    for layer in range(num_layers):
        outputs = []
        for i, direction in enumerate(directions, layer * len(directions)):
            weights = parameters[i * each : (i + 1) * each]
            output, hidden[i], cell[i] = _lstm(x[::direction], hidden[i], cell[i], *weights)
            outputs.append(output[::direction])
        x = np.concatenate(outputs, axis=2)
    return x.swapaxes(0, 1) if batch_first else x, hidden, cell


def _lstm(
    x: Tensor, hidden: Tensor, cell: Tensor, from_x: Tensor, from_hidden: Tensor, *biases: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """One pass of one layer, whose gates are in the order input, forget, candidate, output."""
    batch, size = hidden.shape
    if from_x.shape != (4 * size, x.shape[2]) or x.shape[1] != batch:
        raise ValueError(f"a layer's weights and state do not suit its input, {list(x.shape)}")
    outputs = np.empty((len(x), batch, size), x.dtype)
    for step, given in enumerate(np.tensordot(x, from_x, (2, 1)) + sum(biases)):
        gates = (given + hidden @ from_hidden.T).reshape(batch, 4, size).swapaxes(0, 1)
        admit, keep, _, emit = _sigmoid(gates)
        cell = keep * cell + admit * np.tanh(gates[2])
        outputs[step] = hidden = emit * np.tanh(cell)
    return outputs, hidden, cell


@operator(shape=like_input)
def VariableLengthSequencePadding(x: Tensor, lengths: IntTensor) -> Tensor:
    """Zero each sequence from its length on."""
    check_rank(x, 3)
    return np.where(within_lengths(x, lengths)[..., None], x, np.zeros((), x.dtype))


def within_lengths(x: Tensor, lengths: Tensor | None) -> Tensor:
    """A [steps, batch] mask that is true within each sequence's length."""
    steps, batch = x.shape[:2]
    if lengths is None:
        return np.ones((steps, batch), bool)
    if lengths.size != batch or (lengths < 0).any():
        raise ValueError(f"it needs a length of 0 or more for each of the {batch} sequences")
    within: Tensor = np.arange(steps)[:, None] < lengths.ravel()
    return within
