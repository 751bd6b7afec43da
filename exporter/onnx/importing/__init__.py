"""From ONNX to Caffe2's operators."""
