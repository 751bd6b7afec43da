"""The translations from ONNX, one module per family."""
