"""Which operators have a fast path. Each module is imported when a net first needs it."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from interpreter.executor import Accelerator, Environment, Step
from netdef.tensors import Blob

_OPERATORS = {
    "convolution": ("Conv", "ConvGradient", "ConvTranspose", "ConvTransposeGradient"),
    "linear": ("FC", "FCGradient"),
    "pooling": ("MaxPool", "MaxPoolGradient", "AveragePool", "AveragePoolGradient"),
    "normalization": ("SpatialBN", "SpatialBNGradient", "AffineChannel"),
    "recurrent": ("RecurrentNetwork", "StepNetGradient"),
}
_MODULES = {name: module for module, names in _OPERATORS.items() for name in names}


def accelerate(step: Step, inputs: Sequence[Blob], environment: Environment) -> list[Blob] | None:
    """An `Accelerator`. Its results depend on the operator and its inputs, never on the net."""
    quicker = _quicker_form(step.operator.function)
    return quicker(step, inputs, environment) if quicker else None


@cache
def _quicker_form(function: object) -> Accelerator | None:
    """The fast path named after the operator's function. A user's own operator has none."""
    name = getattr(function, "__name__", "")
    if name not in _MODULES or not function.__module__.startswith("interpreter.ops."):
        return None
    from predictor.runtime import library

    if library.missing():
        return None
    quicker: Accelerator = getattr(import_module(f"caffe2._perfkernels.{_MODULES[name]}"), name)
    return quicker
