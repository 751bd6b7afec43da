"""Writes Caffe's files, with seeded weights."""

from pathlib import Path

import numpy as np

from exporter.caffe.caffe_pb2 import BlobProto
from netdef import wire


def field(number, *parts):
    return b"".join(wire.sized_field(number, *parts))


def blob_bytes(array):
    shape = BlobProto(shape={"dim": np.shape(array)}).SerializeToString()
    return b"".join([shape, *wire.packed_floats(BlobProto.DATA_FIELD_NUMBER, array)])


def caffemodel(layers, old=False, encode=blob_bytes):
    """From pairs of a layer's name and its arrays, in either generation of the format."""
    layer, name, blobs = (2, 4, 6) if old else (100, 1, 7)
    return b"".join(
        field(layer, field(name, title.encode()), *(field(blobs, encode(a)) for a in arrays))
        for title, arrays in layers
    )


class Net:
    """A .prototxt in the making. Its inputs are `data`, `data1` and so on."""

    def __init__(self, *shapes):
        self.random = np.random.default_rng(0)
        self.shapes = {f"data{place or ''}": shape for place, shape in enumerate(shapes)}
        self.lines = [
            f'input: "{name}" input_shape {{ {" ".join(f"dim: {n}" for n in shape)} }}'
            for name, shape in self.shapes.items()
        ]
        self.weights, self.top = {}, "data"

    def add(self, kind, settings="", *weights, bottoms=None, tops=None, name=None):
        """A layer, by default on the last top. A weight is an array, or a shape to seed."""
        name = name or f"{kind.lower()}{len(self.lines)}"
        bottoms, tops = [self.top] if bottoms is None else bottoms, [name] if tops is None else tops
        ends = [*(f'bottom: "{x}"' for x in bottoms), *(f'top: "{y}"' for y in tops)]
        self.lines.append(f'layer {{ name: "{name}" type: "{kind}" {" ".join(ends)} {settings} }}')
        if weights:
            self.weights[name] = [self.seeded(w) if isinstance(w, tuple) else w for w in weights]
        self.top = tops[0] if tops else self.top
        return self.top

    def seeded(self, shape):
        """Scaled so that a deep net's values neither die out nor blow up."""
        spread = np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0.2
        return self.random.standard_normal(shape, np.float32) * np.float32(spread)

    @property
    def text(self):
        return "\n".join(self.lines) + "\n"

    def save(self, folder):
        paths = Path(folder, "net.prototxt"), Path(folder, "net.caffemodel")
        paths[0].parent.mkdir(exist_ok=True)
        paths[0].write_text(self.text)
        paths[1].write_bytes(field(1, b"net") + caffemodel(self.weights.items()))
        return paths

    def inputs(self):
        random = np.random.default_rng(1)
        return [random.standard_normal(shape, np.float32) for shape in self.shapes.values()]


def small_classifier():
    net = Net((1, 3, 12, 12))
    settings = "convolution_param { num_output: 4 kernel_size: 3 }"
    net.add("Convolution", settings, (4, 3, 3, 3), (4,), name="conv")
    net.add("ReLU", tops=["conv"], name="relu")
    net.add("Pooling", "pooling_param { pool: AVE global_pooling: true }", name="pool")
    net.add("InnerProduct", "inner_product_param { num_output: 5 }", (5, 4), (5,), name="fc")
    net.add("Softmax", name="prob")
    return net


def small_detector(
    prior="min_size: 6 max_size: 10 aspect_ratio: 2 clip: false",
    output="code_type: CENTER_SIZE keep_top_k: 20 confidence_threshold: 0.4",
    suppression="nms_threshold: 0.3 top_k: 30",
    boxes=4,
    box_sets=1,
    background=0,
):
    """An SSD of three classes."""
    net, heads = Net((1, 3, 24, 32)), []
    for width in 4 * boxes * box_sets, 3 * boxes:
        settings = f"convolution_param {{ num_output: {width} kernel_size: 4 stride: 4 }}"
        features = net.add("Convolution", settings, (width, 3, 4, 4), (width,), bottoms=["data"])
        net.add("Permute", "permute_param { order: 0 order: 2 order: 3 order: 1 }")
        heads.append(net.add("Flatten"))
    net.add("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 3 } }")
    net.add("Softmax", "softmax_param { axis: 2 }")
    scores = net.add("Flatten", name="scores")
    variances = "variance: 0.1 variance: 0.1 variance: 0.2 variance: 0.2"
    settings = f"prior_box_param {{ {prior} {variances} }}"
    priors = net.add("PriorBox", settings, bottoms=[features, "data"], name="priors")
    output += f" share_location: {box_sets == 1} background_label_id: {background}"
    settings = f"detection_output_param {{ num_classes: 3 {output} nms_param {{ {suppression} }} }}"
    net.add("DetectionOutput", settings, bottoms=[heads[0], scores, priors], name="found")
    return net
