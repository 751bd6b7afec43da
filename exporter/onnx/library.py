"""The two parts of the onnx package that reading a model needs: its messages and its schemas.

Importing all of the package takes longer than loading and running most models. So the package's
`__init__` is loaded lazily, on the first access to an attribute.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import LazyLoader, find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["native", "proto"]


def _import_alone(*parts: str) -> None:
    spec: Any = find_spec("onnx")
    package = module_from_spec(spec)
    for part in parts:
        found: Any = PathFinder.find_spec(f"onnx.{part}", spec.submodule_search_locations)
        module: ModuleType = module_from_spec(found)
        found.loader.exec_module(module)
        sys.modules[found.name] = module
        setattr(package, part, module)
    LazyLoader(spec.loader).exec_module(package)
    sys.modules["onnx"] = package


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as proto

    native: Any
else:
    if "onnx" not in sys.modules:
        _import_alone("onnx_cpp2py_export", "onnx_ml_pb2")
    native, proto = sys.modules["onnx.onnx_cpp2py_export"], sys.modules["onnx.onnx_ml_pb2"]
