"""netbrew and its peers behind one interface: fp32, and with no telemetry.

Each function imports its engine and loads a model. It returns `run(feeds)`, for the outputs.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

Feeds = dict[str, np.ndarray]
Run = Callable[[Feeds], Sequence[np.ndarray]]


class Subject(NamedTuple):
    """A model, as each engine takes it."""

    source: str
    """What netbrew loads."""
    onnx: str
    shapes: dict[str, tuple[int, ...]]
    """Those of the inputs that never change, for which a peer may then specialise."""


def netbrew(subject: Subject, threads: int, backend: str = "native") -> Run:
    from netbrew import Predictor

    return Predictor(subject.source, backend=backend, threads=threads).run


def onnx_runtime(subject: Subject, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for shape in subject.shapes.values():
        options.add_free_dimension_override_by_name("batch", shape[0] if shape else 1)
    session = onnxruntime.InferenceSession(subject.onnx, options, ["CPUExecutionProvider"])
    return partial(session.run, None)


def openvino(subject: Subject, threads: int) -> Run:
    # Importing OpenVINO imports its converter, which reports home. It does without both.
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))
    from openvino import Core

    core = Core()
    model = core.read_model(subject.onnx)
    if subject.shapes:
        model.reshape({name: list(shape) for name, shape in subject.shapes.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # it would pin this thread, which all engines share
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()


def ncnn(subject: Subject, threads: int) -> Run:
    """For one input, at batch 1."""
    import subprocess
    from importlib.util import find_spec

    import ncnn

    [(name, shape)], onnx = subject.shapes.items(), Path(subject.onnx)
    pnnx = Path(find_spec("pnnx").origin).with_name("pnnx")  # importing it would need PyTorch
    command = [pnnx, onnx.name, f"inputshape={json.dumps(shape, separators=',:')}", "fp16=0"]
    subprocess.run(command, cwd=onnx.parent, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.num_threads = threads
    for narrower in "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage":
        setattr(net.opt, f"use_{narrower}", False)
    net.load_param(str(onnx.with_suffix(".ncnn.param")))
    net.load_model(str(onnx.with_suffix(".ncnn.bin")))

    def run(feeds: Feeds) -> list[np.ndarray]:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(feeds[name][0]))
            return [np.array(extractor.extract("out0")[1])]

    return run


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": openvino}
ENGINES = {"native": netbrew, "numpy": partial(netbrew, backend="numpy"), **PEERS, "ncnn": ncnn}


def peak_megabytes() -> float:
    [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(peak) / 1024


if __name__ == "__main__":  # a process that imports one engine, and gives one answer
    engine, subject, feeds, answer = sys.argv[1:]
    np.save(answer, ENGINES[engine](Subject(*json.loads(subject)), 1)(dict(np.load(feeds)))[0])
    print(peak_megabytes())
