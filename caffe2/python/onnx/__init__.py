"""Caffe2's interfaces to ONNX."""

from exporter.onnx import require_onnx

require_onnx()
