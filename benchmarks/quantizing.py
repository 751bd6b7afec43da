"""How well quantised models agree with their float selves, beside ONNX Runtime's quantiser.

    python -m benchmarks.quantizing [resnet18 | resnet50 | minilm | memory]...

Both quantisers get the same inputs, and are judged on others. Each model runs on its own engine.
"""

import json
import logging
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download

import netbrew
from benchmarks.engines import Feeds, Run, Subject, onnx_runtime
from benchmarks.racing import heading, row
from benchmarks.shrinking import CALIBRATING, JUDGED, crops
from examples.timm_resnet import download

CALIBRATED, CROPS, SENTENCES = 64, 400, 300
MINILM = "Xenova/all-MiniLM-L6-v2"


def runs_of(path: Path) -> Run:
    return onnx_runtime(Subject("", str(path), {}), 1)


def their_static(source: Path, calibration: list[Feeds]) -> Iterator[tuple[str, Run]]:
    """QDQ with a scale for each channel, by two of its ways to choose ranges."""
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        def __len__(self) -> int:
            return len(calibration)

        def set_range(self, start_index: int, end_index: int) -> None:
            self.calls = iter(calibration[start_index:end_index])

        def get_next(self) -> Feeds | None:
            return next(self.calls, None)

    folded, target = source.with_name("folded.onnx"), source.with_name("theirs.onnx")
    q.quant_pre_process(source, folded, skip_symbolic_shape=True)
    for method in "MinMax", "Percentile":
        options = {"per_channel": True, "activation_type": q.QuantType.QUInt8}
        options["extra_options"] = {"CalibStridedMinMax": 8}  # or it holds every activation
        options["calibrate_method"] = q.CalibrationMethod[method]
        with redirect_stdout(None):
            q.quantize_static(folded, target, Reader(), **options)
        yield f"ONNX Runtime, {method}", runs_of(target)


def their_dynamic(source: Path, folder: Path) -> Iterator[tuple[str, Run]]:
    from onnxruntime.quantization import quantize_dynamic

    for name, per_channel in ("by tensor", False), ("by channel", True):
        quantize_dynamic(source, folder / "theirs.onnx", per_channel=per_channel)
        yield f"ONNX Runtime, {name}", runs_of(folder / "theirs.onnx")


def ours(model: netbrew.Model, calibration: list[Feeds]) -> tuple[str, Run]:
    result = netbrew.quantize(model, calibrate=calibration)
    return f"netbrew, {len(result.kept)} in float", netbrew.Predictor(result.model, threads=1).run


def classifier(name: str) -> tuple[netbrew.Model, list[Feeds], list[Feeds]]:
    """A model that gives logits, and crops of different photographs to calibrate and to judge."""
    model = download(f"timm/{name}.a1_in1k")
    model.predict_net.op.pop()
    model.predict_net.external_output[:] = ["logits"]
    sets = crops(model, CALIBRATING, CALIBRATED), crops(model, JUDGED, CROPS)
    return model, *([{"image": x} for x in images] for images in sets)


def resnet(name: str, folder: Path) -> None:
    model, calibration, judged = classifier(name)
    netbrew.export_onnx(model, folder / "float.onnx", shapes={"image": (1, 3, 224, 224)})
    runs = [ours(model, calibration), *their_static(folder / "float.onnx", calibration)]
    exact = answers(netbrew.Predictor(model, threads=1).run, judged, lambda y: y[0])
    heading(name, "same top class", "logits, rms")
    for label, run in runs:
        logits = answers(run, judged, lambda y: y[0])
        same = np.mean(logits.argmax(1) == exact.argmax(1))
        row(label, f"{same:.1%}", f"{np.sqrt(np.mean((logits - exact) ** 2)):.3f}")


def sentences(count: int) -> list[Feeds]:
    """From Python's manual, as the longest pieces of words that the model's vocabulary has."""
    tokenizer = json.loads(Path(hf_hub_download(MINILM, "tokenizer.json")).read_bytes())
    vocabulary = tokenizer["model"]["vocab"]

    def pieces(word: str, mark: str = "") -> list[int]:
        end = next(n for n in range(len(word), 0, -1) if mark + word[:n] in vocabulary)
        return [vocabulary[mark + word[:end]], *(pieces(word[end:], "##") if word[end:] else [])]

    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,]{40,300}\.", text)))
    calls = []
    for sentence in np.random.default_rng(0).permutation(found)[:count]:
        tokens = [n for word in re.findall(r"\w+|\S", sentence.lower()) for n in pieces(word)]
        ids = np.array([[vocabulary["[CLS]"], *tokens, vocabulary["[SEP]"]]], np.int64)
        calls.append({"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})
    return calls


def minilm(folder: Path) -> None:
    def embedding(tokens: np.ndarray) -> np.ndarray:
        return tokens[0].mean(0) / np.linalg.norm(tokens[0].mean(0))

    def neighbours(embeddings: np.ndarray) -> np.ndarray:
        return (embeddings @ embeddings.T).argsort()[:, -2]

    source, calls = (
        Path(hf_hub_download(MINILM, "onnx/model.onnx")),
        sentences(CALIBRATED + SENTENCES),
    )
    model, judged = netbrew.Model.load(source), calls[CALIBRATED:]
    exact = answers(netbrew.Predictor(model, threads=1).run, judged, embedding)
    heading("minilm", "same neighbour", "mean cosine")
    for label, run in [ours(model, calls[:CALIBRATED]), *their_dynamic(source.resolve(), folder)]:
        got = answers(run, judged, embedding)
        same = np.mean(neighbours(got) == neighbours(exact))
        row(label, f"{same:.1%}", f"{(got * exact).sum(1).mean():.4f}")


def answers(run: Run, calls: list[Feeds], of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return np.array([of(run(feeds)[0]) for feeds in calls])


def added_megabytes(source: Path, feeds: Feeds) -> np.ndarray:
    """What loading and running a model adds to a process that has run one: now, and at the peak."""

    def megabytes() -> np.ndarray:
        status = Path("/proc/self/status").read_text()
        return np.array([int(re.search(rf"{k}:\s*(\d+)", status)[1]) for k in ("VmRSS", "VmHWM")])

    net = netbrew.Net("first")
    net.Relu("image", "y")
    netbrew.Predictor(netbrew.export({}, net, inputs=["image"]), threads=1).run(feeds)
    before = megabytes()[0]
    predictor = netbrew.Predictor(source, threads=1)
    predictor.run(feeds)
    return (megabytes() - before) / 1024


def memory(folder: Path) -> None:
    model, calibration, _ = classifier("resnet50")
    models = {"float": model, "int8": netbrew.quantize(model, calibrate=calibration[:16]).model}
    heading("resnet50: MB added", "in use", "at the peak")
    added = []
    for name, each in models.items():
        each.save(folder / name)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            added.append(process.submit(added_megabytes, folder / name, calibration[0]).result())
        row(name, *(f"{size:.0f}" for size in added[-1]))
    row("ratio", *(f"{ratio:.2f}" for ratio in added[1] / added[0]))


PARTS = {
    **{name: partial(resnet, name) for name in ("resnet18", "resnet50")},
    "minilm": minilm,
    "memory": memory,
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as temporary:
            PARTS[part](Path(temporary))
