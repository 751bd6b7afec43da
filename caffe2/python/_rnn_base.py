"""The base class of recurrent cells, and the cells that wrap other cells."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from caffe2.python.recurrent import recurrent_net
from netbrew.builder.layers.simple import dropout
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName, BlobReference, reference, references
from netbrew.builder.scopes import SEPARATOR, name_scope, require

States = Sequence[BlobReference]


class RNNCell:
    """One time step. A subclass defines `apply_override` and `get_state_names_override`."""

    def __init__(
        self, name: str | None = None, forward_only: bool = False, initializer: Any = None
    ) -> None:
        self.name, self.forward_only, self.initializer = name, forward_only, initializer
        self.recompute_blobs: list[BlobName] = []

    def scope(self, name: str) -> str:
        return self.name + SEPARATOR + name if self.name else name

    def get_state_names_override(self) -> Sequence[str]:
        raise NotImplementedError(f"{type(self).__name__} should name its states")

    def get_state_names(self) -> Sequence[str]:
        return [self.scope(name) for name in self.get_state_names_override()]

    def get_output_state_index(self) -> int:
        return 0

    def prepare_input(self, model: ModelHelper, input_blob: Any) -> Any:
        """Add the work that needs no state, and so can be done for all steps at once."""
        return input_blob

    def apply_override(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: States, timestep: Any
    ) -> States:
        """Add one step, inside the cell's name scope, and return the new states."""
        raise NotImplementedError(f"{type(self).__name__} should define apply_override")

    def apply(
        self, model: ModelHelper, input_t: Any, seq_lengths: Any, states: Any, timestep: Any
    ) -> tuple[Any, States]:
        """Add one step to a model, and return the output and the new states."""
        prepared = self.prepare_input(model, input_t)
        states = self._apply(model, prepared, seq_lengths, states, timestep, None)
        return self._prepare_output(model, states), states

    def apply_over_sequence(
        self,
        model: ModelHelper,
        inputs: BlobName,
        seq_lengths: BlobName | None = None,
        initial_states: Sequence[BlobName] | None = None,
        outputs_with_grads: Sequence[int] | None = None,
    ) -> tuple[Any, States]:
        """Return every step's output; and for each state, its whole history and its last value.

        All of those have a gradient, so `outputs_with_grads` is ignored.
        """
        firsts = self._initial_states(model) if initial_states is None else initial_states
        count = len(self.get_state_names())
        require(len(firsts) == count, f"it needs {count} initial states, not {len(firsts)}")
        lengths = None if seq_lengths is None else reference(seq_lengths)
        found = self._scan(model, self.prepare_input(model, inputs), lengths, references(firsts))
        return self._prepare_output(model, found[::2]), found

    def _initial_states(self, model: ModelHelper) -> Any:
        require(self.initializer, f"{type(self).__name__} needs initial states or an initializer")
        with name_scope(self.name or ""):
            return self.initializer.create_states(model)

    def _apply(
        self, model: ModelHelper, x: Any, lengths: Any, states: Any, clock: Any, extra: Any = None
    ) -> States:
        require(not extra, "netbrew's cells take no extra_inputs")
        given = reference(x), lengths and reference(lengths), references(states), reference(clock)
        with name_scope(self.name or ""):
            return self.apply_override(model, *given)

    def _scan(self, model: ModelHelper, prepared: Any, lengths: Any, firsts: States) -> States:
        step = ModelHelper(self.scope("step"), model.init_params, param_model=model)
        x, clock = references(["input_t", "timestep"])
        old = references([f"{name}_prev" for name in self.get_state_names()])
        new = self._apply(step, x, lengths, old, clock, None)
        starts, links = list(zip(old, firsts, strict=True)), dict(zip(old, new, strict=True))
        sequences = [(x, reference(prepared))]
        return recurrent_net(model.net, step.net, sequences, starts, links, clock, self.name)

    def _prepare_output(self, model: ModelHelper, states: States) -> Any:
        return states[self.get_output_state_index()]


class DropoutCell(RNNCell):
    """Another cell, with dropout on its output but not on its states."""

    def __init__(
        self,
        internal_cell: Any,
        dropout_ratio: float | None = None,
        use_cudnn: bool = False,
        *,
        is_test: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.internal_cell, self.dropout_ratio, self.is_test = internal_cell, dropout_ratio, is_test
        shared = "get_state_names get_output_state_index prepare_input _initial_states _apply _scan"
        vars(self).update({name: getattr(internal_cell, name) for name in shared.split()})

    def get_output_dim(self) -> Any:
        return self.internal_cell.get_output_dim()

    def _prepare_output(self, model: ModelHelper, states: States) -> Any:
        output = self.internal_cell._prepare_output(model, states)
        if not self.dropout_ratio or self.forward_only:
            return output
        name = model.net.NextBlob(f"{output}_with_dropout")
        return dropout(model, output, name, ratio=float(self.dropout_ratio), is_test=self.is_test)


class MultiRNNCell(RNNCell):
    """A stack of cells. Those in `residual_output_layers` add their input to their output."""

    def __init__(
        self, cells: Sequence[Any], residual_output_layers: Sequence[int] | None = None, **kw: Any
    ) -> None:
        super().__init__(**kw)
        self.cells, self.residual_output_layers = cells, residual_output_layers or ()

    def get_state_names_override(self) -> Sequence[str]:
        layers = enumerate(self.cells)
        return [f"layer_{i}/{name}" for i, cell in layers for name in cell.get_state_names()]

    def get_output_state_index(self) -> int:
        below = sum(len(cell.get_state_names()) for cell in self.cells[:-1])
        return int(below + self.cells[-1].get_output_state_index())

    def prepare_input(self, model: ModelHelper, input_blob: Any) -> Any:
        x = reference(input_blob)
        with name_scope(self.name or ""):
            return self.cells[0].prepare_input(model, x)

    def _initial_states(self, model: ModelHelper) -> Any:
        states = []
        for depth, cell in enumerate(self.cells):
            with self._layer(depth):
                states += cell._initial_states(model)
        return states

    def _apply(
        self, model: ModelHelper, x: Any, lengths: Any, states: Any, clock: Any, extra: Any = None
    ) -> States:
        lengths, clock = lengths and reference(lengths), reference(clock)

        def step(cell: Any, x: Any, old: States) -> Any:
            return cell._apply(model, x, lengths, old, clock, extra)

        return self._through_layers(model, reference(x), references(states), step, 1)

    def _scan(self, model: ModelHelper, prepared: Any, lengths: Any, firsts: States) -> States:
        """Each layer runs along the whole sequence before the next one starts."""

        def scan(cell: Any, x: Any, old: States) -> Any:
            return cell._scan(model, x, lengths, old)

        return self._through_layers(model, prepared, firsts, scan, 2)

    def _through_layers(
        self, model: ModelHelper, x: Any, states: States, run: Any, blobs_per_state: int
    ) -> States:
        found: list[BlobReference] = []
        for depth, (cell, old) in enumerate(self._by_layer(states)):
            with self._layer(depth):
                new = run(cell, cell.prepare_input(model, x) if depth else x, old)
                found += new
                if depth < len(self.cells) - 1:
                    y = cell._prepare_output(model, new[::blobs_per_state])
                    x = model.net.Sum([y, x]) if self._is_residual(depth) else y
        return found

    def _prepare_output(self, model: ModelHelper, states: States) -> Any:
        layers, depth = list(self._by_layer(states)), len(self.cells) - 1
        while self._is_residual(depth):
            depth -= 1
        outputs = [cell._prepare_output(model, own) for cell, own in layers[depth:]]
        return model.net.Sum(outputs) if len(outputs) > 1 else outputs[0]

    def _is_residual(self, depth: int) -> bool:
        return depth > 0 and depth in self.residual_output_layers

    def _by_layer(self, states: States) -> Iterator[tuple[Any, States]]:
        for cell in self.cells:
            count = len(cell.get_state_names())
            yield cell, states[:count]
            states = states[count:]

    def _layer(self, depth: int) -> AbstractContextManager[None]:
        return name_scope(self.scope(f"layer_{depth}"))
