"""The class of what `backend.prepare` returns."""

from caffe2.python.onnx.backend import Caffe2Rep

__all__ = ["Caffe2Rep"]
