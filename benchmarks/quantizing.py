"""How well quantised models agree with their float selves, beside ONNX Runtime's quantiser.

    python -m benchmarks.quantizing [resnet18 | resnet50 | minilm | memory]...

Both quantisers get the same inputs, and are judged on others. Each model runs on its own engine.
"""
