"""Recurrent layers. A sequence is [steps, batch, features], and a state [1, batch, size]."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from caffe2.python.recurrent import recurrent_net
from netbrew.builder.layers.common import constant, parameter
from netbrew.builder.layers.linear import fc
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName, BlobReference, listed, reference, references
from netbrew.builder.scopes import SEPARATOR, require


def _lstm_step(
    step: ModelHelper, name: str, size: int, x: Any, states: Any, clock: Any, **arguments: Any
) -> Any:
    gates = fc(step, states[0], f"{name}gates_t", size, 4 * size, axis=2)
    outputs = [f"{name}hidden_state", f"{name}cell_state"]
    return step.LSTMUnit([*states, step.Sum([gates, x], gates), *clock], outputs, **arguments)


def _gru_step(
    step: ModelHelper,
    name: str,
    size: int,
    x: Any,
    states: Any,
    clock: Any,
    linear_before_reset: bool = False,
    **arguments: Any,
) -> Any:
    def linear(source: BlobName, gate: str) -> Any:
        return fc(step, source, f"{name}{gate}_gate_t", size, size, axis=2)

    [hidden], given = states, step.Split(x, 3, axis=2)
    reset = step.Sum([linear(hidden, "reset"), given[0]])
    update = step.Sum([linear(hidden, "update"), given[1]])
    if linear_before_reset:
        recalled = step.Mul([step.Sigmoid(reset), linear(hidden, "output")])
    else:
        recalled = linear(step.Mul([step.Sigmoid(reset), hidden]), "output")
    gates, _ = step.Concat([reset, update, step.Sum([recalled, given[2]])], 2, axis=2)
    return [step.GRUUnit([hidden, gates, *clock], f"{name}hidden_t", **arguments)]


def _stack(
    add_step: Callable[..., Any],
    gates: int,
    roles: Sequence[str],
    model: ModelHelper,
    input_blob: BlobName,
    seq_lengths: BlobName | None,
    initial_states: Sequence[BlobName] | None,
    dim_in: int,
    dim_out: int | Sequence[int],
    scope: str | None = None,
    outputs_with_grads: Sequence[int] = (0,),
    *,
    return_last_layer_only: bool = True,
    forward_only: bool = False,
    memory_optimization: bool = False,
    static_rnn_unroll_size: int | None = None,
    **arguments: Any,
) -> tuple[BlobReference, ...]:
    """A layer for each size in `dim_out`. Without `initial_states`, those are learned.

    Every output has a gradient, so the hints on what to keep for training change nothing.
    """
    sizes, base = listed(dim_out), scope + SEPARATOR if scope else ""
    starts = references(initial_states or [])
    count = len(roles) * len(sizes)
    require(len(starts) in (0, count), f"it needs {count} initial states, not {len(starts)}")
    clock = references(["timestep"] if seq_lengths is None else [seq_lengths, "timestep"])
    arguments["sequence_lengths"] = seq_lengths is not None
    outputs: tuple[BlobReference, ...] = ()
    for depth, size in enumerate(sizes):
        name = f"{base}layer_{depth}/" if len(sizes) > 1 else base
        firsts = starts[depth * len(roles) :][: len(roles)] or [
            parameter(model, f"{name}initial_{role}_state", [size], None, constant(0.0))
            for role in roles
        ]
        given = fc(model, input_blob, f"{name if depth else base}i2h", dim_in, gates * size, axis=2)
        step = ModelHelper(f"{name}step", model.init_params, param_model=model)
        x, states = reference("input_t"), [reference(f"{name}{role}_t_prev") for role in roles]
        new = add_step(step, name, size, x, states, clock, **arguments)
        found = recurrent_net(
            model.net,
            step.net,
            [(x, given)],
            list(zip(states, firsts, strict=True)),
            dict(zip(states, new, strict=True)),
            clock[-1],
            name.removesuffix(SEPARATOR),
        )
        outputs = found if return_last_layer_only else outputs + found
        input_blob, dim_in = found[0], size
    return outputs


LSTM = partial(_stack, _lstm_step, 4, ("hidden", "cell"))
"""Gives every hidden state, the last one, every cell state and the last one."""
GRU = partial(_stack, _gru_step, 3, ("hidden",))
"""Gives every hidden state and the last one."""
