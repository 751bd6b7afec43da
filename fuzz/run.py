"""Fuzz one parser with atheris: python -m fuzz.run TARGET [-max_total_time=600]

Further options are libFuzzer's. An input that fails is left in the current folder.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import google.protobuf.text_format  # noqa: F401  (imported first, so as not to be instrumented)

with atheris.instrument_imports(include=["netdef", "pickle"]):
    from fuzz.parsers import TARGETS
    from netdef.errors import NetbrewError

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
