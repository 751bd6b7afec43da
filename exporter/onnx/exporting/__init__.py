"""From Caffe2's operators to ONNX."""
