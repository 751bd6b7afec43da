"""A wheel's kernels beside those that the system's compiler built in this checkout.

    python -m benchmarks.wheel dist/netbrew-*manylinux*x86_64.whl [MODEL]...

On one thread, for each variant that this processor runs. The two take turns, call by call, and
each one's least CPU time counts.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

import netbrew
from benchmarks import shared
from exporter.metrics import distance
from predictor.runtime import library, native

ZOO = ("squeezenet", "mobilenet_v2", "resnet50")
MODERN = ("minilm", "mobilenet_v2_qdq", "resnet50_qdq")
ROUNDS = 30


def model_and_inputs(name: str) -> tuple[netbrew.Model, dict]:
    if name in shared.modern_group("plain", "float", "varying", "control", "int8"):
        return netbrew.Model.load(shared.modern_file(name)), shared.modern_calls(name)[0]
    return netbrew.Model.load(shared.model_folder(name)), shared.inputs_in(
        shared.model_folder(name)
    )


def ratio(model: netbrew.Model, inputs: dict, *variants: library.Variant) -> float:
    times: dict[netbrew.Predictor, list[float]] = {}
    answers = []
    for variant in variants:
        with patch.object(native, "variants", lambda variant=variant: [variant]):
            predictor = netbrew.Predictor(model, backend="native", threads=1)
            answers.append(predictor.run(inputs)[0])
        times[predictor] = []
    assert distance(*answers) < 1e-4, "the two builds disagree"
    for _ in range(ROUNDS):
        for predictor, taken in times.items():
            start = time.process_time()
            predictor.run(inputs)
            taken.append(time.process_time() - start)
    first, second = map(min, times.values())
    return first / second


def main(wheel: str, *names: str) -> None:
    with tempfile.TemporaryDirectory() as folder, ZipFile(wheel) as archive:
        theirs = library.open_library(
            Path(archive.extract("predictor/kernels/libnetbrew.so", folder))
        )
    pairs = list(zip(theirs, library.variants(), strict=True))
    print("| Wheel ÷ this build |", *(f"{variant.name} |" for variant in theirs))
    print("|---" * (len(pairs) + 1) + "|")
    rows = []
    for name in names or (*ZOO, *MODERN):
        model, inputs = model_and_inputs(name)
        rows.append([ratio(model, inputs, *pair) for pair in pairs])
        print(f"| {name} |", *(f"{each:.2f} |" for each in rows[-1]), flush=True)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print("| Geometric mean |", *(f"{mean:.2f} |" for mean in means))


if __name__ == "__main__":
    main(*sys.argv[1:])
