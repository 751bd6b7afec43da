"""Make a netbrew model of one of timm's trained ResNets, and name what is in some photos.

    pip install huggingface_hub safetensors
    python examples/timm_resnet.py resnet18 photo.jpg

The folder `resnet18` then holds the weights, the preprocessing, the labels and a sample, so that
`netbrew run resnet18 photo.jpg` and `netbrew check resnet18` work too.
PyTorch is not needed.
"""

import argparse
import json
from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import netbrew
from netbrew import data

LABELS_FROM = "microsoft/resnet-50"  # timm's repositories leave ImageNet's class names out


def resnet(weights: Mapping[str, np.ndarray]) -> netbrew.Net:
    """The net that these weights belong to. Its blobs have the names of timm's modules."""
    net = netbrew.Net("resnet")

    def conv_bn(x: Any, conv: str, norm: str, stride: int) -> Any:
        kernel = weights[f"{conv}.weight"].shape[-1]
        x = net.Conv([x, f"{conv}.weight"], conv, kernel=kernel, stride=stride, pad=kernel // 2)
        statistics = [f"{norm}.{key}" for key in ("weight", "bias", "running_mean", "running_var")]
        return net.SpatialBN([x, *statistics], norm, is_test=1)

    def block(x: Any, name: str, stride: int) -> Any:
        depth = 3 if f"{name}.conv3.weight" in weights else 2
        y = x
        for i in range(1, depth + 1):
            y = conv_bn(y, f"{name}.conv{i}", f"{name}.bn{i}", stride if i == depth - 1 else 1)
            y = net.Relu(y, y) if i < depth else y
        if f"{name}.downsample.0.weight" in weights:
            x = conv_bn(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return net.Relu(net.Sum([y, x], name), name)

    x = net.Relu(conv_bn("image", "conv1", "bn1", stride=2), "bn1")
    x = net.MaxPool(x, "maxpool", kernel=3, stride=2, pad=1)
    for stage in (1, 2, 3, 4):
        names = (f"layer{stage}.{i}" for i in count())
        for i, name in enumerate(takewhile(lambda n: f"{n}.conv1.weight" in weights, names)):
            x = block(x, name, stride=2 if stage > 1 and i == 0 else 1)
    x = net.AveragePool(x, "global_pool", global_pooling=1)
    net.Softmax(net.FC([x, "fc.weight", "fc.bias"], "logits"), "probabilities")
    return net


def preprocessing(config: Mapping[str, Any]) -> list[Any]:
    side = config["input_size"][-1]
    return [
        data.Decode(to_pil=True),
        data.Resize(int(side / config["crop_pct"]), data.Inter[config["interpolation"].upper()]),
        data.CenterCrop(side),
        data.ToTensor(),
        data.Normalize(config["mean"], config["std"], is_hwc=False),
    ]


def download(repository: str = "timm/resnet18.a1_in1k") -> netbrew.Model:
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    model = netbrew.export(weights, resnet(weights), inputs=["image"])
    config = config_of(repository)["pretrained_cfg"]
    model.preprocessing = preprocessing(config)
    names = config_of(LABELS_FROM)["id2label"]
    model.labels = [names[str(i)].split(",")[0] for i in range(len(names))]
    return netbrew.bundle_inputs(model, [(netbrew.bundle_randn(1, *config["input_size"]),)])


def config_of(repository: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where to save the model")
    parser.add_argument("photos", type=Path, nargs="*")
    parser.add_argument("--repository", default="timm/resnet18.a1_in1k")
    given = parser.parse_args()

    model = download(given.repository)
    model.save(given.folder)
    predictor, prepare, labels = netbrew.Predictor(model), model.preprocessing, model.labels
    for photo in given.photos:
        [[scores]] = predictor.run([prepare(photo.read_bytes())[None]])
        best = np.argsort(-scores)[:3]
        print(f"{photo}:", ", ".join(f"{labels[i]} {scores[i]:.0%}" for i in best))


if __name__ == "__main__":
    main()
