"""Nets with the layers and sizes of well-known Caffe models, and seeded weights."""

import numpy as np

from tests.support.caffe import Net


class Classifier(Net):
    """Keeps count of each blob's channels."""

    def __init__(self, size):
        super().__init__((1, 3, size, size))
        self.channels = {"data": 3}

    def layer(self, kind, settings="", *weights, on=None, channels=None):
        on = on or [self.top]
        channels = channels or self.channels[on[0]]
        self.channels[self.add(kind, settings, *weights, bottoms=on)] = channels
        return self.top

    def conv(self, count, kernel=1, stride=1, pad=None, group=1, on=None, norm=False, relu=True):
        on, pad = on or self.top, kernel // 2 if pad is None else pad
        window = f"kernel_size: {kernel} stride: {stride} pad: {pad} group: {group}"
        settings = f"convolution_param {{ num_output: {count} {window} }}"
        shape = count, self.channels[on] // group, kernel, kernel
        top = self.layer("Convolution", settings, shape, (count,), on=[on], channels=count)
        if norm:
            variance, scale = self.random.uniform(0.8, 1.2, (2, count))
            self.add("BatchNorm", "", (count,), 2 * variance, np.full(1, 2.0), tops=[top])
            self.add("Scale", "scale_param { bias_term: true }", scale, (count,), tops=[top])
        return self.add("ReLU", tops=[top]) if relu else top

    def pool(self, stride=2, pad=0, on=None):
        settings = f"pooling_param {{ kernel_size: 3 stride: {stride} pad: {pad} }}"
        return self.layer("Pooling", settings, on=[on or self.top])

    def lrn(self):
        self.layer("LRN", "lrn_param { local_size: 5 alpha: 0.0001 }")

    def concat(self, *xs):
        return self.layer("Concat", on=xs, channels=sum(map(self.channels.get, xs)))

    def dense(self, count, area=1):
        shape = count, self.channels[self.top] * area
        settings = f"inner_product_param {{ num_output: {count} }}"
        return self.layer("InnerProduct", settings, shape, (count,), channels=count)

    def finished(self, dense=True):
        self.layer("Pooling", "pooling_param { pool: AVE global_pooling: true }")
        self.add("Softmax", bottoms=[self.dense(1000) if dense else self.top])
        return self


def alexnet():
    net = Classifier(227)
    for layer in (
        {"count": 96, "kernel": 11, "stride": 4, "pad": 0},
        {"count": 256, "kernel": 5, "group": 2},
    ):
        net.conv(**layer)
        net.lrn()
        net.pool()
    for count, group in (384, 1), (384, 2), (256, 2):
        net.conv(count, 3, group=group)
    net.pool()
    for area in 36, 1:
        net.add("ReLU", tops=[net.dense(4096, area)])
        net.add("Dropout", tops=[net.top])
    net.add("Softmax", bottoms=[net.dense(1000)])
    return net


def googlenet():
    net = Classifier(224)
    net.conv(64, 7, 2)
    net.pool()
    net.lrn()
    net.conv(192, 3, on=net.conv(64))
    net.lrn()
    for stage in (
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [
            *((192, 96, 208, 16, 48, 64), (160, 112, 224, 24, 64, 64), (128, 128, 256, 24, 64, 64)),
            *((112, 144, 288, 32, 64, 64), (256, 160, 320, 32, 128, 128)),
        ],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    ):
        x = net.pool()
        for one, before_three, three, before_five, five, pooled in stage:
            x = net.concat(
                net.conv(one, on=x),
                net.conv(three, 3, on=net.conv(before_three, on=x)),
                net.conv(five, 5, on=net.conv(before_five, on=x)),
                net.conv(pooled, on=net.pool(1, 1, on=x)),
            )
    return net.finished()


def squeezenet():
    net = Classifier(227)
    net.conv(64, 3, 2, pad=0)
    for stage in (16, 16), (32, 32), (48, 48, 64, 64):
        net.pool()
        for width in stage:
            x = net.conv(width)
            net.concat(net.conv(4 * width, on=x), net.conv(4 * width, 3, on=x))
    net.conv(1000)
    return net.finished(dense=False)


def _separable_layers(net):
    """MobileNet's, with the top of each."""
    net.conv(32, 3, 2, norm=True)
    for count, stride in [
        (64, 1),
        (128, 2),
        (128, 1),
        (256, 2),
        (256, 1),
        (512, 2),
        *[(512, 1)] * 5,
        (1024, 2),
        (1024, 1),
    ]:
        channels = net.channels[net.top]
        net.conv(channels, 3, stride, group=channels, norm=True)
        yield net.conv(count, norm=True)


def mobilenet():
    net = Classifier(224)
    list(_separable_layers(net))
    return net.finished()


def mobilenet_ssd():
    net, classes = Classifier(300), 21
    maps = list(_separable_layers(net))[-3::2]
    maps += [net.conv(2 * width, 3, 2, on=net.conv(width)) for width in (256, 128, 128, 64)]
    offsets, scores, priors = [], [], []
    for level, x in enumerate(maps):
        least, boxes = 60 + 45 * level, 6 if level else 3
        for heads, width in (offsets, 4), (scores, classes):
            net.conv(boxes * width, on=x, relu=False)
            net.add("Permute", "permute_param { order: [0, 2, 3, 1] }")
            heads.append(net.add("Flatten"))
        sizes = f"min_size: {least} aspect_ratio: 2 " + (
            f"max_size: {least + 45} aspect_ratio: 3" if level else ""
        )
        settings = f"prior_box_param {{ {sizes} clip: false variance: [0.1, 0.1, 0.2, 0.2] }}"
        priors.append(net.add("PriorBox", settings, bottoms=[x, "data"]))
    offsets = net.add("Concat", bottoms=offsets)
    priors = net.add("Concat", "concat_param { axis: 2 }", bottoms=priors)
    net.add("Concat", bottoms=scores)
    net.add("Reshape", f"reshape_param {{ shape {{ dim: [0, -1, {classes}] }} }}")
    net.add("Softmax", "softmax_param { axis: 2 }")
    rules = "code_type: CENTER_SIZE keep_top_k: 100 confidence_threshold: 0.25"
    rules += " share_location: true background_label_id: 0"
    rules += f" num_classes: {classes} nms_param {{ nms_threshold: 0.45 top_k: 100 }}"
    bottoms = [offsets, net.add("Flatten"), priors]
    net.add("DetectionOutput", f"detection_output_param {{ {rules} }}", bottoms=bottoms)
    return net


SEEDED = {net.__name__: net for net in (alexnet, googlenet, squeezenet, mobilenet, mobilenet_ssd)}
