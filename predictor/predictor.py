"""The Predictor."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from interpreter.executor import Program
from interpreter.registry import traits_of
from interpreter.weights import weights_of
from netdef.dataflow import all_operators
from netdef.errors import FormatError, InputError, NetbrewError, OperatorError
from netdef.formats.nets import NetSource
from netdef.limits import check_size
from netdef.model import Model, explain_missing
from netdef.proto import NetDef
from netdef.tensors import Blob, Tensor
from predictor import input_diagnosis
from predictor.profiling import LayerProfile
from predictor.runtime.choice import chosen_backend, chosen_threads, make_backend
from predictor.signature import Inputs, Signature


class _Recipe(NamedTuple):
    """All that a Predictor is made from, and so all that is pickled."""

    predict_net: bytes
    filled: dict[str, Blob]
    folder: Path | None
    missing_weights: str
    backend: str
    threads: int | None
    winograd: bool = True


class Predictor:
    """Runs a model on its own weights. Any number of threads may call `run` at once."""

    _loader = Model

    def __init__(
        self,
        model: Model | NetSource,
        predict_net: NetSource | None = None,
        *,
        backend: str = "auto",
        threads: int | None = None,
        winograd: bool = True,
    ) -> None:
        """Takes a Model, or whatever `Model.load` does. Later changes to it have no effect here.

        `backend` is "reference", "numpy", "native", or "auto" for the fastest that is installed.
        `threads` is how many the native back end uses for one call; by default, one for each core
        that the process may use.
        Without `winograd`, convolutions are slower, but an output's rounding depends only on the
        inputs under its window.
        """
        if not isinstance(model, Model):
            model = self._loader.load(model, predict_net)
        elif predict_net is not None:
            raise TypeError("a Model has both its nets; give backend= and threads= by name")
        _refuse_side_effects(model)
        net, missing = model.predict_net.SerializePartialToString(), explain_missing(model)
        options = backend, threads, bool(winograd)
        self.__setstate__(_Recipe(net, weights_of(model), model.folder, missing, *options))

    def __getstate__(self) -> tuple[Any, ...]:
        return tuple(self._recipe)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._recipe = recipe = _Recipe(*state)
        self._name, self._threads = chosen_backend(recipe.backend), chosen_threads(recipe.threads)
        program = Program(NetDef.FromString(recipe.predict_net))
        self._signature = Signature(program.net, recipe.filled)
        self._backend = make_backend(
            self._name,
            program,
            self._signature.weights,
            recipe.folder,
            self._threads,
            recipe.winograd,
        )

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs that `run` needs, in order."""
        return list(self._signature.inputs)

    @property
    def outputs(self) -> list[str]:
        """The names of what `run` returns, in order."""
        return list(self._signature.outputs)

    @property
    def backend(self) -> str:
        """The back end in use: never "auto"."""
        return self._name

    @property
    def threads(self) -> int:
        return self._threads

    def run(self, inputs: Inputs = (), outputs: Iterable[str] | None = None) -> list[Blob]:
        """The model's outputs, or any of its blobs by name, for inputs in order or by name.

        A blob that the init net fills may be given too, for this call only.
        """
        wanted, feeds = self._signature.wanted(outputs), self._bind(inputs)
        try:
            return self._backend.run(feeds, wanted)
        except OperatorError as error:
            if results := self._results_for_no_rows(feeds, wanted):
                return results
            raise input_diagnosis.explain(self._signature, feeds, error) from error.__cause__

    def profile(self, inputs: Inputs = ()) -> list[LayerProfile]:
        """Run the model, and time each layer."""
        layers: list[LayerProfile] = []
        self._backend.run(self._bind(inputs), self._signature.wanted(None), layers)
        return layers

    def _bind(self, inputs: Inputs) -> dict[str, Blob]:
        try:
            return self._signature.bind(inputs)
        except InputError as error:
            hint = self._recipe.missing_weights or f"; {input_diagnosis.summary(self._signature)}"
            raise InputError(f"{error}{hint}") from None

    def _results_for_no_rows(self, feeds: dict[str, Blob], wanted: tuple[str, ...]) -> list[Blob]:
        """Some nets cannot reshape an empty batch, so run a row of zeros and keep no rows."""
        with suppress(NetbrewError, ValueError):
            rows = {n: _row_of_zeros(x) for n, x in feeds.items() if np.shape(x)[:1] == (0,)}
            results = self._backend.run(feeds | rows, wanted) if rows else []
            if all(np.shape(result)[:1] == (1,) for result in results):
                return [result[:0] for result in results]
        return []

    def __repr__(self) -> str:
        return f"<Predictor of {self._signature.net.name!r} on the {self._name} back end>"


def printed_plan(model: Model, inputs: Inputs, winograd: bool = True) -> str:
    """The optimised graph with which the fastest back end answers a call."""
    from predictor.runtime.optimised import Optimised

    predictor = Predictor(model, winograd=winograd)
    predictor.run(inputs)  # which explains any refusal
    assert isinstance(predictor._backend, Optimised)
    return predictor._backend.printed(predictor._bind(inputs), tuple(predictor.outputs))


def _row_of_zeros(batch: Tensor) -> Tensor:
    return np.zeros(check_size((1, *batch.shape[1:]), batch.dtype), batch.dtype)


def _refuse_side_effects(model: Model) -> None:
    for net in (model.init.outline, model.predict_net):
        for op in all_operators(net):
            if traits_of(op.type).effect == "writes files":
                raise FormatError(
                    f"the model's {op.type} operator would write a file, which a Predictor "
                    "never does; run it in a Workspace if you trust it"
                )
