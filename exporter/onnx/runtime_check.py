"""Comparing an exported file's results under ONNX Runtime with the reference's."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from exporter.bundling import bundled_samples
from exporter.made_up import made_up_inputs
from exporter.metrics import Difference, difference
from interpreter.executor import Environment, Program
from interpreter.shapes import phantom
from netdef.dataflow import operators_for
from netdef.errors import NetbrewError, OperatorError
from netdef.model import Model
from netdef.proto import NetDef
from netdef.tensors import Shape, Tensor, array_of
from predictor.input_diagnosis import example_shape
from predictor.signature import Signature, signature_of

_FATAL_ONLY = 4
_GUESSES = 12
_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}


def compare(model: Model, path: Path) -> dict[str, Difference]:
    """Each output's difference, on bundled or made-up inputs. Empty if no inputs work."""
    with _blamed_on_runtime(path):
        session = _session(path)
    signature = signature_of(model)
    program = Program(NetDef(op=operators_for(model.predict_net.op, signature.outputs)))
    for given in _examples(model, signature, session.get_inputs()):
        feeds = {
            port.name: np.asarray(given[port.name], _dtype(port)) for port in session.get_inputs()
        }
        # Seed 0 gives the noise that a style net is exported with.
        environment = Environment({**signature.weights, **feeds}, seed=0, folder=model.folder)
        try:
            program.run(environment)
        except OperatorError:
            continue
        with _blamed_on_runtime(path):
            results = zip(dict.fromkeys(signature.outputs), session.run(None, feeds), strict=True)
        return {name: difference(got, array_of(environment.blobs[name])) for name, got in results}
    return {}


def report(differences: Mapping[str, Difference]) -> str:
    if not differences:
        return "It was not run beside the reference: no inputs could be made up. Give --shape."
    lines = ["The largest difference between ONNX Runtime and the reference:"]
    for name, (largest, value) in differences.items():
        if largest is None:
            lines.append(f"  {name}: the shapes differ, as they may where scores nearly tie")
        elif largest or value:
            lines.append(f"  {name}: {largest:.2g}, in values up to {value:.3g}")
        else:
            lines.append(f"  {name}: empty or zero in both; bundle an input that gives more")
    return "\n".join(lines)


def _session(path: Path) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY  # errors are raised anyway
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


@contextmanager
def _blamed_on_runtime(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors have no common base class
        raise NetbrewError(f"{path} is written, but ONNX Runtime fails on it: {error}") from None


def _examples(model: Model, signature: Signature, ports: list[Any]) -> Iterator[dict[str, Tensor]]:
    """Inputs to try: those bundled ones that the file takes, or else made-up ones."""
    for sample in bundled_samples(model):
        given = signature.weights | dict(zip(signature.positional, sample.inputs, strict=False))
        if all(_takes(port, np.shape(given[port.name])) for port in ports):
            yield given
    shapes = {p.name: example_shape(signature, p.name) for p in ports if None in p.shape}
    # An unknown size, such as a recurrent state's, probably equals the width of some weight.
    widths = {w.shape[-1] for w in signature.weights.values() if getattr(w, "ndim", 0) == 2}
    for width in [64, *sorted(widths)][:_GUESSES]:
        likes = {}
        for port in ports:
            shape = shapes.get(port.name) or ()
            if len(shape) != len(port.shape):
                sizes = (width if dim is None else dim for dim in port.shape)
                shape = tuple(1 if isinstance(size, str) else size for size in sizes)
            likes[port.name] = phantom(shape, _dtype(port))
        yield made_up_inputs(signature, likes)


def _takes(port: Any, shape: Shape) -> bool:
    """Whether an input port accepts this shape. One that declares no axes accepts any."""
    fixed = [(axis, size) for axis, size in enumerate(port.shape) if isinstance(size, int)]
    return len(port.shape) in (0, len(shape)) and all(shape[axis] == size for axis, size in fixed)


def _dtype(port: Any) -> np.dtype[Any]:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype(_NUMPY_NAMES.get(name, name))
