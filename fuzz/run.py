"""Fuzz one target with atheris: python -m fuzz.run TARGET [-max_total_time=600]

Further options are libFuzzer's. An input that fails is left in the current folder.
"""

import pickle
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

WATCHED = [
    *("netdef", "netbrew.data.records", "predictor.frontend", "predictor.plan", "exporter.caffe"),
]

with atheris.instrument_imports(include=WATCHED):
    from fuzz.targets import TARGETS
    from netdef.errors import NetbrewError

for load_opcode in pickle._Unpickler.dispatch.values():
    atheris.instrument_func(load_opcode)

DEFAULTS = ["-max_total_time=600", "-timeout=10", "-rss_limit_mb=1024"]


def main(name: str = "", *options: str) -> None:
    if name not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    target = TARGETS[name]

    def attempt(data: bytes) -> None:
        with suppress(NetbrewError):
            target.check(data)

    corpus = Path(tempfile.gettempdir(), f"netbrew-fuzz-{name}")
    corpus.mkdir(exist_ok=True)
    for index, seed in enumerate(target.seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
    atheris.Setup([sys.argv[0], str(corpus), *DEFAULTS, *options], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
