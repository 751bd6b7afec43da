"""Caffe's models beside OpenCV 4 on the same files, on one thread, as a ratio of times.

    python -m benchmarks.caffe [NAME ...]

The models are the trained ones of ../shared/caffe, and seeded ones with the layers of well-known
nets. The two take turns in short bursts, after a check that they agree.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

import netbrew
from benchmarks.caffe_nets import SEEDED
from benchmarks.racing import burst, heading, row, row_of_times
from benchmarks.shared import SHARED
from exporter.metrics import distance

TOLERANCE = 1e-4  # of the largest output


def opencv(folder: Path) -> Callable[[list[np.ndarray]], list[np.ndarray]]:
    """It runs the folder's model. Several inputs are `data`, `data1` and so on."""
    cv2.setNumThreads(1)
    [prototxt], [caffemodel] = (folder.glob(pattern) for pattern in ("*.prototxt", "*.caffemodel"))
    net = cv2.dnn.readNetFromCaffe(prototxt, caffemodel)
    names = net.getUnconnectedOutLayersNames()

    def run(inputs: list[np.ndarray]) -> list[np.ndarray]:
        for place, x in enumerate(inputs):
            net.setInput(x, f"data{place or ''}" if len(inputs) > 1 else "")
        return list(net.forward(names))

    return run


def difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """OpenCV pads its detections with rows of zeros, and adds or drops axes of size one."""
    if theirs.shape[:2] == (1, 1) and theirs.shape[3:] == (7,):
        theirs = theirs[:, :, theirs[0, 0, :, 2] > 0]
    return distance(ours.squeeze(), theirs.squeeze())


def prepared(name: str, scratch: Path) -> tuple[Path, list[np.ndarray]]:
    """A model's folder and its inputs."""
    if name in SEEDED:
        net = SEEDED[name]()
        return net.save(scratch)[0].parent, net.inputs()
    folder = SHARED / "caffe" / name
    return folder, [np.load(folder / "case.npz")["input"].astype(np.float32)]


def measure(name: str, rounds: int) -> float:
    with TemporaryDirectory() as scratch:
        folder, inputs = prepared(name, Path(scratch))
        runs = [netbrew.Predictor(folder, backend="native", threads=1).run, opencv(folder)]
    with threadpool_limits(1):
        error = max(map(difference, *(run(inputs) for run in runs)))
        if not error <= TOLERANCE:
            raise SystemExit(f"{name}: the answers differ by {error:.1e} of the largest")
        times = np.array([[burst(run, [inputs]) for run in runs] for _ in range(rounds)])
    return row_of_times(name, times)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    trained = sorted(case.parent.name for case in SHARED.glob("caffe/*/case.npz"))
    parser.add_argument("names", nargs="*", default=[*trained, *SEEDED])
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    heading("1 thread, ms", "netbrew", f"OpenCV {cv2.__version__}", "ratio")
    ratios = [measure(name, given.rounds) for name in given.names]
    row("geometric mean", "", "", f"{geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
