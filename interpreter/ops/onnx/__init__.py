"""Operators that Caffe2 never had, which mean what their namesakes in ONNX do."""
