"""Random nets of the operators that the optimiser understands, and of a few that it does not."""

import numpy as np

from interpreter.workspace import Workspace
from netdef.arguments import make_operator
from netdef.errors import OperatorError
from netdef.proto import NetDef
from tests.support.nets import model_of


class RandomNet:
    """Grown one layer at a time on a workspace, which knows the shapes and refuses bad layers."""

    def __init__(self, seed, size=10):
        self.rng = np.random.default_rng(seed)
        self.order = self.pick("NCHW", "NCHW", "NHWC")
        self.axis = self.order.index("C")
        self.workspace, self.ops, self.weights, self.images = Workspace(), [], {}, ["x"]
        shape = [self.between(1, 3), self.between(3, 14), self.between(3, 14)]
        shape.insert(self.axis, self.pick(1, 3, 4, 6, 8, 17))
        self.x = self.workspace["x"] = self.rng.standard_normal(shape, np.float32)
        layers = [self.conv] * 3 + [self.per_channel, self.activation, self.combine] * 2
        layers += [self.pool, self.deconv, self.concat, self.split, self.other, self.head]
        self.results = []
        while len(self.ops) < size:
            try:
                self.pick(*layers)(self.pick(self.images[-1], self.images[-1], self.any_image()))
            except OperatorError:
                continue
        outputs = dict.fromkeys([self.images[-1], self.any_image(), *self.results])
        self.model = model_of(self.ops, self.used_weights(), outputs, ["x"])

    def other_sizes(self, count):
        """Inputs with other batches and sides, which the net may refuse."""
        for _ in range(count):
            shape = [self.pick(size, self.between(1, 2 * size)) for size in self.x.shape]
            shape[self.axis] = self.x.shape[self.axis]
            yield self.rng.standard_normal(shape, np.float32)

    def used_weights(self):
        return {name: self.weights[name] for op in self.ops for name in op.input if name[0] == "w"}

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def any_image(self):
        return self.pick(*self.images)

    def shape(self, name):
        return self.workspace[name].shape

    def channels(self, name):
        return self.shape(name)[self.axis]

    def weight(self, *shape, low=-1.0, scale=1.0):
        name = f"w{len(self.weights)}"
        values = (self.rng.uniform(low, 1, shape) * scale).astype(np.float32)
        self.weights[name] = self.workspace[name] = values
        return name

    def filters(self, count, depth, kernel):
        shape = (count, depth, *kernel) if self.order == "NCHW" else (count, *kernel, depth)
        return self.weight(*shape, scale=1.5 / np.sqrt(depth * np.prod(kernel)))

    def add(self, kind, inputs, *, extra=(), is_image=True, **arguments):
        """One operator in three overwrites an image, which is often its own input."""
        name = f"b{len(self.ops)}"
        if is_image and self.pick(True, False, False):
            name = self.pick(inputs[0], inputs[0], self.any_image()).replace("w", "v")
        op = make_operator(kind, inputs, [name, *extra], **arguments)
        self.workspace.run(op)
        self.ops.append(op)
        (self.images if is_image else self.results).append(name)

    def groups(self, x):
        channels = self.channels(x)
        return self.pick(1, 1, channels, *[g for g in (2, 3) if channels % g == 0])

    def window(self, kernel):
        pads = [self.between(0, size - 1) for size in kernel * 2]
        padding = self.pick({}, {"pads": pads}, {"pads": pads}, {"legacy_pad": 2})
        strides = self.pick([1, 1], self.between(1, 3, 2))
        return {"kernels": kernel, "strides": strides, "order": self.order, **padding}

    def conv(self, x):
        group, kernel = self.groups(x), self.pick([1, 1], [3, 3], self.between(1, 4, 2))
        count = self.pick(self.channels(x), group * self.between(1, 5))
        inputs = [x, self.filters(count, self.channels(x) // group, kernel), self.weight(count)]
        same = {"kernels": kernel, "legacy_pad": 2, "order": self.order}
        dilated = self.window(kernel) | {"dilations": self.between(1, 2, 2)}
        self.add("Conv", inputs[: self.pick(2, 3)], group=group, **self.pick(same, dilated))

    def deconv(self, x):
        group, kernel, count = self.groups(x), self.between(1, 4, 2), self.between(1, 3)
        if max(self.shape(x)) < 20:
            inputs = [x, self.filters(self.channels(x), count, kernel), self.weight(count * group)]
            window = self.window(kernel) | {"legacy_pad": None, "adjs": self.between(0, 1, 2)}
            self.add("ConvTranspose", inputs, group=group, **window)

    def pool(self, x):
        caffe = {"kernel": 3, "stride": 2, "legacy_pad": 3, "order": self.order}
        whole = {"global_pooling": 1, "order": self.order}
        window = self.pick(*[self.window(self.between(1, 3, 2))] * 3, caffe, whole)
        kind = self.pick("MaxPool", "AveragePool")
        self.add(kind, [x], count_include_pad=self.pick(0, 1), **window)

    def per_channel(self, x):
        kind = self.pick("SpatialBN", "SpatialBN", "AffineChannel", "PRelu", "Mul", "Add", "Div")
        count = {"SpatialBN": 4, "AffineChannel": 2}.get(kind, 1)
        size = self.channels(x) if count > 1 else self.pick(1, self.channels(x))
        values = [self.weight(size, low=0.5) for _ in range(count)]
        self.add(kind, [x, *values], is_test=1, broadcast=1, axis=self.axis, order=self.order)

    def activation(self, x):
        kinds = ("LeakyRelu", "Elu", "Sigmoid", "Tanh", "Abs", "Swish", "HardSigmoid", "ReluN")
        self.add(self.pick(*["Relu"] * 6, "Clip", "Clip", "Scale", *kinds), [x], min=-0.5, max=0.7)

    def combine(self, x):
        alike = [name for name in self.images if self.shape(name) == self.shape(x)]
        other = self.pick(*alike, self.any_image(), self.weight(*self.shape(x)[1:]))
        kind = self.pick("Sum", "Sum", "Add", "Add", "Sub", "Mul", "Max", "Min", "SumRelu")
        self.add(kind, self.pick([x, other], [other, x]))

    def concat(self, x):
        parts = [x, *(self.pick(x, self.any_image()) for _ in range(self.between(0, 2)))]
        axis = self.pick(self.axis, self.axis, self.between(0, 3))
        self.add("Concat", parts, extra=["sizes"], axis=axis)

    def split(self, x):
        axis = self.pick(self.axis, self.between(1, 3))
        if (size := self.shape(x)[axis]) > 1:
            first, rest = self.between(1, size - 1), f"rest{len(self.ops)}"
            self.add("Split", [x], extra=[rest], axis=axis, split=[first, size - first])
            self.images.append(rest)

    def other(self, x):
        kind, arguments = self.pick(
            ("Dropout", {"is_test": 1}),
            ("Copy", {}),
            ("Softsign", {}),
            ("NanCheck", {}),
            ("ReduceMean", {"axes": [self.between(0, 3)]}),
            ("ReduceMax", {"axes": [1, 2]}),
            ("UpsampleBilinear", {"width_scale": 2.0, "height_scale": 1.5}),
            ("Softmax", {"axis": self.between(1, 3)}),
            ("Tile", {"tiles": 2, "axis": self.between(0, 3)}),
            ("ResizeNearest", {"width_scale": 1.5}),
            ("ChannelShuffle", {"group": self.groups(x)}),
            ("LRN", {"size": self.pick(1, 3, 5), "alpha": 0.1, "beta": 0.75}),
            ("PadImage", {"pads": self.between(0, 3, 4), "mode": self.pick("reflect", "edge")}),
            ("PadImage", {"pads": self.between(0, 3, 4), "value": 0.5}),
            ("Slice", {"starts": [0, 0, 1, 0], "ends": [-1, -1, -1, -1]}),
            ("Transpose", {"axes": [0, *self.rng.permutation([1, 2, 3])]}),
        )
        if kind != "Slice" or self.shape(x)[2] > 1:
            self.add(kind, [x], order=self.order, **arguments)

    def head(self, x):
        size, count = np.prod(self.shape(x)[1:]), self.between(1, 9)
        weights = [self.weight(count, size, scale=size**-0.5), self.weight(count)]
        self.add("FC", [x, *weights], is_image=False)
        self.add(self.pick("Softmax", "Relu"), self.results[-1:], is_image=False)


class RandomQuantisedNet(RandomNet):
    """Most of its images and filters pass through bytes."""

    def filters(self, *shape):
        return self.through_bytes(super().filters(*shape), self.pick(None, 0))

    def add(self, *given, is_image=True, **arguments):
        result = super().add(*given, is_image=is_image, **arguments)
        if is_image and self.rng.random() < 0.85:
            self.through_bytes(self.images[-1], None)
        return result

    def through_bytes(self, name, axis):
        real, dtype = self.workspace[name], self.pick(np.uint8, np.int8)
        count = () if axis is None else real.shape[axis]
        scale = (np.abs(real).max(initial=0) + 1e-3) / self.rng.uniform(90, 130, count)
        zero_point = np.iinfo(dtype).min + self.rng.integers(125, 131, count)
        grid = [f"w{len(self.weights) + i}" for i in range(3)]
        arrays = np.asarray(scale, np.float32), np.asarray(zero_point, dtype), None
        self.weights.update(zip(grid, arrays, strict=True))
        self.workspace.update(zip(grid[:2], arrays, strict=False))
        is_weight = name in self.weights
        levels, result = (grid[2], f"real{grid[2]}") if is_weight else (f"q{grid[2]}", name)
        quantize = make_operator("QuantizeLinear", [name, *grid[:2]], [levels], axis=0)
        dequantize = make_operator("DequantizeLinear", [levels, *grid[:2]], [result], axis=0)
        self.workspace.run(NetDef(op=[quantize, dequantize]))
        self.weights[grid[2]] = self.workspace[levels]
        self.ops += [dequantize] if is_weight else [quantize, dequantize]
        return result
