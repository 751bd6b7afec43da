"""The exporter's public functions, wrapped to accept anything that `Model.load` accepts."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import netdef.model
from exporter import bundling, c, onnx
from exporter.quantize import quantize as quantizing
from exporter.shrinking import shrink as shrinking
from netbrew.model import Model
from netdef.formats.nets import NetSource

Rest = ParamSpec("Rest")
Result = TypeVar("Result")


def _loading(
    function: Callable[Concatenate[Model, Rest], Result],
) -> Callable[Concatenate[Model | NetSource, Rest], Result]:
    def on_any_source(model: Any, *args: Rest.args, **options: Rest.kwargs) -> Result:
        is_loaded = isinstance(model, netdef.model.Model)
        return function(model if is_loaded else Model.load(model), *args, **options)

    update_wrapper(on_any_source, function)
    return cast(Callable[Concatenate[Model | NetSource, Rest], Result], on_any_source)


bundle_inputs = _loading(bundling.bundle_inputs)
export_c = _loading(c.export_c)
export_onnx = _loading(onnx.export_onnx)
quantize = _loading(quantizing.quantize)
shrink = _loading(shrinking.shrink)
