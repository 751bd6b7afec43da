"""The translations to ONNX, one module per family."""
