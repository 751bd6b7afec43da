"""Quantising a float model to compute in 8-bit integers, with ONNX's quantised operators."""
