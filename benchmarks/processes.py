"""What a whole process costs: its first answer beside ONNX Runtime's, and its memory at many sizes.

    python -m benchmarks.processes [MODEL]...

A model is one of the zoo's classifiers, as its pair of nets, or one of ../shared/modern.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import netbrew
from benchmarks.engines import peak_megabytes
from benchmarks.modern import modern
from benchmarks.peers import classifier
from benchmarks.racing import Trial, heading, row
from benchmarks.shared import SHARED, modern_file, modern_group, zoo_folder

ROUNDS, SIZES = 7, 1000


def whole_process(engine: str, trial: Trial) -> tuple[float, float]:
    """Seconds from starting Python to its exit, and the peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        feeds, answer = f"{folder}/feeds.npz", f"{folder}/answer.npy"
        np.savez(feeds, **trial.calls[0])
        arguments = [engine, json.dumps(trial.subject), feeds, answer]
        start = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-m", "benchmarks.engines", *arguments])
        seconds = time.perf_counter() - start
        trial.check(engine, [np.load(answer)])
    return seconds, float(peak)


def first_answers(names: list[str]) -> None:
    heading("to the first answer", "seconds", "÷ ONNX Runtime", "peak MB", "÷ ONNX Runtime")
    for name in names:
        trial = classifier(name) if (SHARED / "zoo" / name).exists() else modern(name)
        turns = [
            [whole_process(e, trial) for e in ("native", "ONNX Runtime")] for _ in range(ROUNDS)
        ]
        ours, theirs = np.array(turns).transpose(1, 0, 2)
        figures = np.median([ours, ours / theirs], axis=1).T.ravel()
        row(name, *(f"{figure:.2f}" for figure in figures))


def peak_after(source: object, dtype: str, shapes: list[tuple[int, ...]]) -> float:
    predictor = netbrew.Predictor(source, backend="native", threads=1)
    for shape in shapes:
        predictor.run([np.ones(shape, dtype)] * len(predictor.inputs))
    return peak_megabytes()


def many_sizes() -> None:
    heading("peak MB", "largest alone", f"{SIZES:,} sizes", "ratio")
    sentences = [(batch, length) for batch in range(1, 9) for length in range(1, 126)]
    images = [(1, 3, height, width) for height in range(64, 264, 8) for width in range(64, 224, 4)]
    for name, source, dtype, shapes in (
        ("minilm", modern_file("minilm"), "int64", sentences),
        ("squeezenet", zoo_folder("squeezenet"), "float32", images),
    ):
        mixed = [shapes[index] for index in np.random.default_rng(0).permutation(SIZES)]
        peaks = []
        for some in shapes[-1:], mixed:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                peaks.append(process.submit(peak_after, source, dtype, some).result())
        row(name, *(f"{peak:.0f}" for peak in peaks), f"{peaks[1] / peaks[0]:.2f}")


if __name__ == "__main__":
    first_answers(sys.argv[1:] or ["squeezenet", "resnet50", "vgg19", *modern_group("float")])
    if not sys.argv[1:]:
        many_sizes()
