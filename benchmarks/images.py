"""From JPEG files to answers: speed beside MindSpore and beside a bare Predictor, and memory.

python -m benchmarks.images [pipeline] [predict] [memory]

`pipeline` runs in the environment that checks/with_mindspore makes.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import netbrew
from benchmarks.shared import ROOT, model_folder
from netbrew import data
from netbrew.batch.classifier import Setup
from netbrew.batch.job import Job

PHOTOS, ROUNDS = 96, 5
MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
# getrusage would report the parent's peak, which survives exec.
PEAK_MEMORY = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
from netbrew.cli.main import main
main()
"""


def write_photos(folder: Path, count: int) -> Path:
    """JPEGs like ImageNet's: 500 x 375, and about 90 kB."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 256, (20, 27, 3), np.uint8))
    pixels = np.array(coarse.resize((500, 375))) + random.normal(0, 12, (375, 500, 1))
    first = folder / "class" / "0.jpg"
    first.parent.mkdir(parents=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(first, quality=90)
    for number in range(1, count):
        first.with_stem(str(number)).hardlink_to(first)
    return folder


def steps(vision: Any) -> list[Any]:
    sized = [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)]
    return [*sized, vision.Normalize(MEAN, STD), vision.HWC2CHW()]


def compare(title: str, ours: Callable[[], object], peer: Callable[[], object]) -> None:
    """Take turns, and print the median ratio by the clock and by processor time."""

    def timed(work: Callable[[], object]) -> np.ndarray:
        start = np.array([time.perf_counter(), time.process_time()])
        work()
        return np.array([time.perf_counter(), time.process_time()]) - start

    ours(), peer()
    rounds = [(timed(ours), timed(peer)) for _ in range(ROUNDS)]
    clock, processor = np.median([mine / theirs for mine, theirs in rounds], axis=0)
    each = statistics.median(mine[1] for mine, _ in rounds) / PHOTOS * 1e3
    print(f"{title}: {clock:.2f}× the time, {processor:.2f}× the CPU ({each:.1f} ms an image)")


def pipeline(scratch: Path) -> None:
    if not find_spec("mindspore"):
        again = [ROOT / "checks" / "with_mindspore", "-m", "benchmarks.images", "pipeline"]
        subprocess.run(again, check=True)
        return
    from mindspore import dataset

    folder = str(write_photos(scratch / "pipeline", PHOTOS))

    def reading(library: Any, vision: Any, workers: int) -> Callable[[], int]:
        files = library.ImageFolderDataset(folder, shuffle=False, num_parallel_workers=1)
        rows = files.map(steps(vision), "image", num_parallel_workers=workers)
        return lambda: sum(1 for _ in rows.create_tuple_iterator(num_epochs=1, output_numpy=True))

    for workers in (1, 2):
        ours, peer = reading(data, data, workers), reading(dataset, dataset.vision, workers)
        compare(f"pipeline with {workers} worker(s), to MindSpore's", ours, peer)


def with_preprocessing(name: str) -> netbrew.Model:
    model = netbrew.Model.load(model_folder(name))
    model.preprocessing = steps(data)
    return model


def predict(scratch: Path) -> None:
    """Both sides make their Predictor within the time, and run batches of the same size."""
    model = with_preprocessing("resnet50")
    job = Job(Setup(model), write_photos(scratch / "predict", PHOTOS), scratch / "out.csv")
    batch = np.random.default_rng(0).random((job.batch_size, 3, 224, 224), np.float32)

    def bare() -> None:
        predictor = netbrew.Predictor(model)
        for _ in range(PHOTOS // job.batch_size):
            predictor.run([batch])

    compare("predict, to a bare ResNet-50", lambda: job.run(job.open(), lambda *_: None), bare)


def memory(scratch: Path) -> None:
    with_preprocessing("squeezenet").save(scratch / "model")
    peaks = []
    for count in (PHOTOS, 10 * PHOTOS):
        folder = write_photos(scratch / f"memory{count}", count)
        arguments = ["predict", scratch / "model", folder, "-o", scratch / "out.csv"]
        command = [sys.executable, "-c", PEAK_MEMORY, *map(str, arguments)]
        output = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
        peaks.append(int(output.split()[-1]))
    print(f"predict on ten times the images: {peaks[1] / peaks[0]:.2f}× the peak ({peaks} kB)")


if __name__ == "__main__":
    benchmarks = {benchmark.__name__: benchmark for benchmark in (pipeline, predict, memory)}
    with tempfile.TemporaryDirectory() as directory:
        for chosen in sys.argv[1:] or benchmarks:
            benchmarks[chosen](Path(directory))
