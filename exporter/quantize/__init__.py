"""A float model as one that computes in 8-bit integers, written in ONNX's quantised operators."""
