"""Operators that Caffe2 never had, with the semantics of their ONNX counterparts."""
