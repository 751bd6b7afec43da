"""Recurrent layers. A sequence is [steps, batch, features], and a state [1, batch, size]."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from caffe2.python._rnn_base import DropoutCell, MultiRNNCell, RNNCell, States
from netbrew.builder.layers.common import constant, parameter
from netbrew.builder.layers.linear import fc
from netbrew.builder.layers.normalization import layer_norm
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName, listed
from netdef.proto import TensorProto

__all__ = [
    "GRU", "LSTM", "MILSTM", "BasicRNN", "BasicRNNCell", "DropoutCell", "GRUCell", "LSTMCell",
    "LSTMInitializer", "LayerNormLSTM", "LayerNormLSTMCell", "LayerNormMILSTM",
    "LayerNormMILSTMCell", "MILSTMCell", "MultiRNNCell", "RNNCell",
]  # fmt: skip


@dataclass
class LSTMInitializer:
    """Initial states that are learned."""

    hidden_size: int
    roles: Sequence[str] = ("hidden", "cell")

    def create_states(self, model: ModelHelper) -> States:
        names = (f"initial_{role}_state" for role in self.roles)
        return [parameter(model, name, [self.hidden_size], None, constant(0.0)) for name in names]


class _GatedCell(RNNCell):
    """A cell whose input goes through one dense layer, `i2h`, which feeds all of its gates."""

    gates = 1
    roles: Sequence[str] = ("hidden",)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float = 0.0,
        memory_optimization: bool = False,
        drop_states: bool = False,
        initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        learned = LSTMInitializer(hidden_size, self.roles)
        super().__init__(initializer=initializer or learned, **kwargs)
        self.input_size, self.hidden_size = input_size, hidden_size
        self.forget_bias, self.drop_states = float(forget_bias), drop_states
        self.gates_size = self.gates * hidden_size

    def get_state_names_override(self) -> Sequence[str]:
        return [f"{role}_t" for role in self.roles]

    def get_output_dim(self) -> int:
        return self.hidden_size

    def get_input_params(self) -> dict[str, str]:
        return {"weights": self.scope("i2h_w"), "biases": self.scope("i2h_b")}

    def get_recurrent_params(self) -> dict[str, str]:
        return {"weights": self.scope("gates_t_w"), "biases": self.scope("gates_t_b")}

    def prepare_input(self, model: ModelHelper, input_blob: Any) -> Any:
        return fc(model, input_blob, self.scope("i2h"), self.input_size, self.gates_size, axis=2)

    def _gates(self, model: ModelHelper, x: Any, hidden: Any) -> Any:
        gates = fc(model, hidden, "gates_t", self.hidden_size, self.gates_size, axis=2)
        return model.Sum([gates, x], gates)

    def _unit(self, add: Any, inputs: Any, lengths: Any, clock: Any, outputs: Any) -> States:
        """Add LSTMUnit or GRUUnit."""
        settings = {"forget_bias": self.forget_bias, "drop_states": self.drop_states}
        inputs = [*inputs, clock] if lengths is None else [*inputs, lengths, clock]
        return listed(add(inputs, outputs, sequence_lengths=lengths is not None, **settings))


class BasicRNNCell(_GatedCell):
    def __init__(self, *args: Any, activation: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if activation not in ("relu", "tanh"):
            raise RuntimeError(f"the activation should be 'relu' or 'tanh', not {activation!r}")
        self.activation = activation

    def apply_override(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: States, timestep: Any
    ) -> States:
        def where(compare: Any, state: Any) -> Any:
            chosen = model.Cast(compare([seq_lengths, timestep], broadcast=1), to=TensorProto.FLOAT)
            return model.Mul([state, model.StopGradient(chosen, chosen)], broadcast=1, axis=1)

        activate = getattr(model, self.activation.title())
        hidden = activate(self._gates(model, input_t, states[0]), "hidden_t")
        if seq_lengths is None:
            return [hidden]
        ended = [] if self.drop_states else [where(model.LE, states[0])]
        return [model.Sum([where(model.GT, hidden), *ended], hidden)]


class LSTMCell(_GatedCell):
    gates, roles = 4, ("hidden", "cell")

    def apply_override(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: States, timestep: Any
    ) -> States:
        inputs = [*states, self._gates(model, input_t, states[0])]
        outputs = ["hidden_state", "cell_state"]
        return self._unit(model.LSTMUnit, inputs, seq_lengths, timestep, outputs)


class MILSTMCell(LSTMCell):
    """Multiplicative integration: the gates also get the product of the input and state terms."""

    def _gates(self, model: ModelHelper, x: Any, hidden: Any) -> Any:
        recalled = fc(model, hidden, "prev_t", self.hidden_size, self.gates_size, axis=2)
        alpha, beta1, beta2, b = (
            parameter(model, name, [self.gates_size], None, constant(float(name != "b")))
            for name in ("alpha", "beta1", "beta2", "b")
        )
        product = model.Mul([model.ElementwiseLinear([x, alpha, beta1], axis=2), recalled])
        return model.Sum([product, model.ElementwiseLinear([x, beta2, b], axis=2)], "gates_t")


class LayerNormLSTMCell(LSTMCell):
    def _gates(self, model: ModelHelper, x: Any, hidden: Any) -> Any:
        gates = super()._gates(model, x, hidden)
        return layer_norm(model, gates, "gates_t_norm", self.gates_size, axis=-1)[0]


class LayerNormMILSTMCell(LayerNormLSTMCell, MILSTMCell):
    pass


class GRUCell(_GatedCell):
    gates = 3

    def __init__(self, *args: Any, linear_before_reset: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.linear_before_reset = linear_before_reset

    def apply_override(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: States, timestep: Any
    ) -> States:
        def linear(source: BlobName, gate: str) -> Any:
            return fc(model, source, f"{gate}_gate_t", self.hidden_size, self.hidden_size, axis=2)

        [hidden], given = states, model.Split(input_t, 3, axis=2)
        reset = model.Sum([linear(hidden, "reset"), given[0]])
        update = model.Sum([linear(hidden, "update"), given[1]])
        if self.linear_before_reset:
            recalled = model.Mul([model.Sigmoid(reset), linear(hidden, "output")])
        else:
            recalled = linear(model.Mul([model.Sigmoid(reset), hidden]), "output")
        gates, _ = model.Concat([reset, update, model.Sum([recalled, given[2]])], 2, axis=2)
        return self._unit(model.GRUUnit, [hidden, gates], seq_lengths, timestep, "hidden_t")


def _LSTM(
    cell_class: Any,
    model: ModelHelper,
    input_blob: BlobName,
    seq_lengths: BlobName | None,
    initial_states: Sequence[BlobName] | None,
    dim_in: int,
    dim_out: int | Sequence[int],
    scope: str | None = None,
    outputs_with_grads: Sequence[int] = (0,),
    return_params: bool = False,
    memory_optimization: bool = False,
    forget_bias: float = 0.0,
    forward_only: bool = False,
    drop_states: bool = False,
    return_last_layer_only: bool = True,
    static_rnn_unroll_size: int | None = None,
    **cell_kwargs: Any,
) -> tuple[Any, ...]:
    """Add a layer per size in `dim_out`, and return each state's whole history and last value.

    Without `initial_states`, those are learned. The training hints are ignored.
    """
    sizes = listed(dim_out)
    name, settings = scope if len(sizes) == 1 else None, (forget_bias, memory_optimization)
    cells = [
        cell_class(size_in, size, *settings, drop_states=drop_states, name=name, **cell_kwargs)
        for size_in, size in zip([dim_in, *sizes], sizes, strict=False)
    ]
    cell: Any = cells[0] if len(cells) == 1 else MultiRNNCell(cells, name=scope)
    _, found = cell.apply_over_sequence(model, input_blob, seq_lengths, initial_states or None)
    found = found[-2 * len(cells[-1].get_state_names()) :] if return_last_layer_only else found
    if return_params:
        return *found, {"input": cell.get_input_params(), "recurrent": cell.get_recurrent_params()}
    return tuple(found)


BasicRNN = partial(_LSTM, BasicRNNCell)
GRU = partial(_LSTM, GRUCell)
LSTM = partial(_LSTM, LSTMCell)
MILSTM = partial(_LSTM, MILSTMCell)
LayerNormLSTM = partial(_LSTM, LayerNormLSTMCell)
LayerNormMILSTM = partial(_LSTM, LayerNormMILSTMCell)
