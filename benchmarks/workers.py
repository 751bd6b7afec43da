"""A script in a process of its own, on netbrew or on the real Caffe2, that answers with numbers."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.shared import ONE_THREAD, ROOT, caffe2_python


class Worker:
    """`script` lies beside this file. Its `first` number comes unasked."""

    def __init__(self, script: str, *arguments: str | Path, real: bool) -> None:
        python = caffe2_python() if real else sys.executable
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name(script), *arguments],
            env={**os.environ, **ONE_THREAD, "PYTHONPATH": "" if real else str(ROOT)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if real else None,
            text=True,
        )
        self.first = self.ask("")
        self.times: list[float] = []

    def ask(self, line: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(line, end="", file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def finish(self) -> str:
        """Let it end, and return what it prints last."""
        return self.process.communicate()[0]
