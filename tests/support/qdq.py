"""Small nets in ONNX's quantised operators."""

import numpy as np

from predictor.runtime.numpy_backend import NumpyExecutable
from tests.support.kernels import Case, run
from tests.support.nets import op

TYPES = [np.uint8, np.int8]


class Net:
    """Layers between pairs of conversions."""

    def __init__(self, seed, dtype=np.uint8):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.ops, self.inputs, self.weights = [], {}, {}

    def levels(self, dtype, shape, spread=128):
        middle = np.iinfo(dtype).min + 128
        return self.rng.integers(middle - spread, middle + spread, shape).astype(dtype)

    def grid(self, name, scale, zero_point):
        self.weights |= {f"{name}_s": np.asarray(scale, np.float32), f"{name}_z": zero_point}
        return f"{name}_s {name}_z"

    def input(self, name, *shape, scale=0.02):
        self.inputs[f"{name}_q"] = self.levels(self.dtype, shape)
        grid = self.grid(name, scale, self.levels(self.dtype, (), 40))
        self.add("DequantizeLinear", f"{name}_q {grid}", name)

    def weight(self, *shape, axis=0, name="w"):
        """Small or of the whole range, with one grid or many, and centred or not."""
        dtype, spread = self.rng.choice(TYPES), self.rng.choice([60, 128])
        count = shape[axis] if self.rng.random() < 0.6 else ()
        scale = self.rng.uniform(0.5, 1.5, count) / spread / (np.prod(shape) / shape[axis]) ** 0.5
        zero_point = self.levels(dtype, count, 3) if self.rng.random() < 0.5 else None
        centre = np.full(count, np.iinfo(dtype).min + 128, dtype)
        self.weights[f"{name}_q"] = self.levels(dtype, shape, spread)
        grid = self.grid(name, scale, centre if zero_point is None else zero_point)
        self.add("DequantizeLinear", f"{name}_q {grid}", name, axis=axis)

    def add(self, *given, **arguments):
        self.ops.append(op(*given, **arguments))

    def requantise(self, name):
        grid = self.grid(
            f"grid{len(self.ops)}", self.rng.uniform(0.005, 0.01), self.levels(self.dtype, (), 20)
        )
        self.add("QuantizeLinear", f"{name} {grid}", name)
        self.add("DequantizeLinear", f"{name} {grid}", name)

    def check(self, *kernels, scale=0.015, real="y"):
        grid = self.grid("y", scale, self.levels(self.dtype, (), 60))
        self.add("QuantizeLinear", f"{real} {grid}", "y")
        case = Case(self.ops, self.inputs, self.weights)
        [levels], [expected] = run(NumpyExecutable(case.graph), case.arrays), case.expected
        errors = np.abs(levels.astype(int) - expected)
        assert errors.max() <= 1 and errors.mean() < 0.03 and len(np.unique(levels)) > 2
        case.expected = [levels]
        assert not {"dequantize", "quantize"} & case.check(*kernels, tolerance=0) - set(kernels)
