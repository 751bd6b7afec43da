"""Imported ONNX models beside ONNX Runtime on the same files: agreement, and a ratio of times.

    python -m benchmarks.imported [FILE.onnx ...] [--threads 1 2]

By default the files are timm's ResNet-18 and ResNet-50, as examples/timm_resnet.py builds them, and
MiniLM. A batch axis is given the size 1, and any other that varies the size 128. Integer inputs are
all ones, which suits token numbers and masks alike.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from huggingface_hub import hf_hub_download
from threadpoolctl import threadpool_limits

import netbrew
from benchmarks.engines import onnx_sessions
from benchmarks.peers import burst, heading, row
from examples import timm_resnet

TOLERANCE = 1e-4  # of the largest output


def pretrained(folder: Path) -> list[Path]:
    for name in ("resnet18", "resnet50"):
        model = timm_resnet.download(f"timm/{name}.a1_in1k")
        model.predict_net.external_output[:] = ["logits"]
        netbrew.export_onnx(model, folder / f"{name}.onnx", shapes={"image": (1, 3, 224, 224)})
    (folder / "minilm.onnx").symlink_to(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )
    return sorted(folder.iterdir())


def made_up(port) -> np.ndarray:
    varying = [1, *[128] * len(port.shape)]
    shape = [n if isinstance(n, int) else varying[axis] for axis, n in enumerate(port.shape)]
    if port.type == "tensor(float)":
        return np.random.default_rng(0).standard_normal(shape, np.float32)
    return np.ones(shape, port.type.removeprefix("tensor(").removesuffix(")"))


def measure(path: Path, threads: int, rounds: int) -> None:
    session = onnx_sessions()(path, 1, threads)
    predictor = netbrew.Predictor(netbrew.Model.load(path), backend="native", threads=threads)
    inputs = {port.name: made_up(port) for port in session.get_inputs()}
    runs = [lambda x: predictor.run(x)[0], lambda x: session.run(None, x)[0]]
    with threadpool_limits(threads):
        ours, theirs = (run(inputs) for run in runs)
        times = np.array([[burst(run, inputs) for run in runs] for _ in range(rounds)])
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    if not error <= TOLERANCE:
        raise SystemExit(f"{path}: the answers differ by {error:.1e} of the largest")
    milliseconds = (f"{ms:.2f}" for ms in np.median(times, axis=0) * 1e3)
    row(path.name, *milliseconds, f"{np.median(times[:, 0] / times[:, 1]):.2f}", f"{error:.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        files = given.files or pretrained(Path(folder))
        for threads in given.threads:
            heading(f"{threads} thread(s), ms", "native", "ONNX Runtime", "ratio", "difference")
            for path in files:
                measure(path, threads, given.rounds)


if __name__ == "__main__":
    main()
