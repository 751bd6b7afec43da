"""netbrew, ONNX Runtime and OpenVINO behind one interface: fp32, and with no telemetry.

Each function imports its engine and returns a loader, so that loading can be timed apart from
importing. A loader takes a model's folder, an input shape and a number of threads,
and returns `run(x)`.
"""

import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Run = Callable[[np.ndarray], np.ndarray]
Loader = Callable[[Path, tuple[int, ...], int], Run]

SCRATCH = Path(tempfile.gettempdir(), "netbrew-peers")


def onnx_file(folder: Path) -> Path:
    return SCRATCH / f"{folder.name}.onnx"


def netbrew(backend: str = "native") -> Loader:
    from netbrew import Predictor

    def load(folder: Path, shape: tuple[int, ...], threads: int) -> Run:
        predictor = Predictor(folder, backend=backend, threads=threads)
        return lambda x: predictor.run([x])[0]

    return load


def onnx_sessions() -> Callable[[Path, int, int], Any]:
    """Returns what opens an ONNX file, given a batch size and a number of threads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()

    def open_session(path: Path, batch: int, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_free_dimension_override_by_name("batch", batch)
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    return open_session


def onnx_runtime() -> Loader:
    open_session = onnx_sessions()

    def load(folder: Path, shape: tuple[int, ...], threads: int) -> Run:
        session = open_session(onnx_file(folder), shape[0], threads)
        name = session.get_inputs()[0].name
        return lambda x: session.run(None, {name: x})[0]

    return load


def openvino() -> Loader:
    # Importing OpenVINO imports its converter, which reports home. It does without both.
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))
    from openvino import Core

    def load(folder: Path, shape: tuple[int, ...], threads: int) -> Run:
        core = Core()
        model = core.read_model(onnx_file(folder))
        model.reshape(list(shape))
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # it would pin this thread, which all engines share
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda x: request.infer([x], share_inputs=True)[0]

    return load


PEERS = {"ONNX Runtime": onnx_runtime, "OpenVINO": openvino}
ENGINES = {"native": netbrew, "numpy": lambda: netbrew("numpy"), **PEERS}


def first_answer(engine: str, folder: Path) -> tuple[float, float, list[float]]:
    """Seconds from the files to an answer, this process's peak megabytes, and the answer."""
    load, x = ENGINES[engine](), np.load(folder / "input.npy")[:1]
    start = time.perf_counter()
    answer = load(folder, x.shape, 1)(x)
    seconds = time.perf_counter() - start
    [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return seconds, int(peak) / 1024, answer.tolist()


if __name__ == "__main__":  # in a process of its own, which imports just one engine
    print(json.dumps(first_answer(sys.argv[1], Path(sys.argv[2]))))
