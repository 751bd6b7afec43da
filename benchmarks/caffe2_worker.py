"""One engine on one model, timed on request. The real Caffe2's Python 3.8 runs this too.

Arguments: ENGINE (caffe2, or a back end of netbrew), the model's folder, a file for its answer.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np


def main():
    engine, folder, answer = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    if engine == "caffe2":
        from caffe2.python.workspace import Predictor

        options = {}
    else:
        from netbrew import Predictor

        options = {"backend": engine, "threads": 1}
    files = json.loads((folder / "inputs.json").read_text())
    inputs = {name: np.load(folder / file) for name, file in files.items()}
    nets = [(folder / name).read_bytes() for name in ("init_net.pb", "predict_net.pb")]

    start = time.process_time()
    predictor = Predictor(*nets, **options)
    outputs = predictor.run(inputs)
    print(time.process_time() - start, flush=True)
    np.savez(answer, *outputs)

    for line in sys.stdin:
        repeats, start = int(line), time.process_time()
        for _ in range(repeats):
            predictor.run(inputs)
        print((time.process_time() - start) / repeats, flush=True)
    status = Path("/proc/self/status").read_text()
    print(int(status.split("VmHWM:")[1].split()[0]) * 1024)


if __name__ == "__main__":
    main()
