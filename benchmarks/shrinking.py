"""How often a trained ResNet-18 keeps its top class when shrunk, and how fast it then runs.

python -m benchmarks.shrinking [CROPS]

The photographs are those that scikit-image and scikit-learn ship. None that is judged is used to
calibrate.
"""

import sys
import time
from importlib.resources import files

import numpy as np
from PIL import Image

import netbrew
from examples.timm_resnet import download
from exporter.shrinking.forms import Int8Weight
from interpreter.weights import weights_of

SKIMAGE, SKLEARN = files("skimage") / "data", files("sklearn") / "datasets" / "images"
JUDGED = [
    *(SKIMAGE / name for name in ("astronaut.png", "camera.png", "chelsea.png", "coffee.png")),
    *(SKIMAGE / name for name in ("coins.png", "motorcycle_left.png", "rocket.jpg")),
    SKLEARN / "china.jpg",
]
CALIBRATING = [
    *(SKIMAGE / name for name in ("brick.png", "clock_motion.png", "grass.png", "gravel.png")),
    *(SKIMAGE / name for name in ("hubble_deep_field.jpg", "ihc.png", "retina.jpg")),
    SKLEARN / "flower.jpg",
]


def crops(model: netbrew.Model, photos: list, count: int) -> list[np.ndarray]:
    """Seeded squares of 40% to 100% of a photo's short side, each a batch of one."""
    images = [Image.open(photo).convert("RGB") for photo in photos]
    random = np.random.default_rng(7)
    prepare, batches = netbrew.data.Compose(model.preprocessing.transforms[1:]), []
    for number in range(count):
        image = images[number % len(images)]
        side = int(min(image.size) * random.uniform(0.4, 1))
        x, y = (random.integers(size - side + 1) for size in image.size)
        batches.append(prepare(image.crop((x, y, x + side, y + side)))[None])
    return batches


def plainly_rounded(model: netbrew.Model) -> netbrew.Model:
    """The usual int8, for comparison: each weight to its nearest step."""
    weights = {
        name: Int8Weight.nearest(weight, 0).expanded() if weight.ndim > 1 else weight
        for name, weight in weights_of(model).items()
        if name != "image"
    }
    return netbrew.export(weights, model.predict_net, inputs=["image"])


def main(count: int = 600) -> None:
    model = download()
    models = {
        "fp32": model,
        "fp16": netbrew.shrink(model, "fp16").model,
        "int8": netbrew.shrink(model).model,
        "int8, calibrated": netbrew.shrink(model, calibrate=crops(model, CALIBRATING, 64)).model,
        "int8, every layer": netbrew.shrink(model, tolerance=1).model,
        "int8, rounded plainly": plainly_rounded(model),
    }
    predictors = {name: netbrew.Predictor(each, threads=1) for name, each in models.items()}
    logits, seconds = ({name: [] for name in models} for _ in range(2))
    for x in crops(model, JUDGED, count):
        for name, predictor in predictors.items():
            start = time.process_time()
            logits[name].append(predictor.run([x], ["logits"])[0][0])
            seconds[name].append(time.process_time() - start)
    exact = np.array(logits.pop("fp32"))
    for name, rows in logits.items():
        same = int((np.argmax(rows, 1) == exact.argmax(1)).sum())
        print(
            f"{name:<22} top class kept in {same / count:.1%} ({same} of {count}), "
            f"logits off by {np.sqrt(np.mean((rows - exact) ** 2)):.3f} (rms), "
            f"{np.median(seconds[name]) / np.median(seconds['fp32']):.2f}× the time of fp32"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
