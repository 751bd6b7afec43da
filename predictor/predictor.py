"""The Predictor."""

from collections.abc import Iterable

from interpreter.executor import Environment, Program
from interpreter.registry import operators
from interpreter.weights import weights_of
from netdef.dataflow import all_operators
from netdef.errors import FormatError, InputError, OperatorError
from netdef.formats.nets import NetSource
from netdef.model import Model
from netdef.tensors import Blob
from predictor import expectations
from predictor.backends.reference import Reference
from predictor.signature import Inputs, Signature

BACKENDS = ("auto", "reference")


class Predictor:
    """Runs a model on its own weights. Any number of threads may call `run` at once."""

    def __init__(
        self,
        model: Model | NetSource,
        predict_net: NetSource | None = None,
        *,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        """Takes a Model, or whatever `Model.load` does. Later changes to it have no effect here."""
        if backend not in BACKENDS:
            raise InputError(f"backend should be one of {BACKENDS}, but is {backend!r}")
        if not isinstance(model, Model):
            model = Model.load(model, predict_net)
        _refuse_side_effects(model)
        program = Program(model.predict_net)
        self._signature = Signature(program.net, weights_of(model))
        self._missing_weights = model.explain_missing()
        self._backend = Reference(
            program, Environment(self._signature.weights, folder=model.folder)
        )

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs that `run` needs, in order."""
        return list(self._signature.inputs)

    @property
    def outputs(self) -> list[str]:
        """The names of what `run` returns, in order."""
        return list(self._signature.outputs)

    def run(self, inputs: Inputs = (), outputs: Iterable[str] | None = None) -> list[Blob]:
        """The model's outputs, or any of its blobs by name, for inputs in order or by name.

        A blob that the init net fills may be given too, for this call only.
        """
        signature = self._signature
        wanted = signature.wanted(outputs)
        try:
            feeds = signature.bind(inputs)
        except InputError as error:
            hint = self._missing_weights or f"; {expectations.summary(signature)}"
            raise InputError(f"{error}{hint}") from None
        try:
            return self._backend.run(feeds, wanted)
        except OperatorError as error:
            raise expectations.explain(signature, feeds, error) from error.__cause__


def _refuse_side_effects(model: Model) -> None:
    for net in (model.init.outline, model.predict_net):
        for op in all_operators(net):
            if op.type in operators() and operators()[op.type].effect == "writes files":
                raise FormatError(
                    f"the model's {op.type} operator would write a file, which a Predictor "
                    "never does; run it in a Workspace if you trust it"
                )
