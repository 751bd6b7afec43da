"""Operators on quantised tensors, with the integer arithmetic of QNNPACK. Images are NHWC."""
