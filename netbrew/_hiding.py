"""Importing this fails, in plain words, if a file of the user's hides one of our packages."""

from importlib.util import find_spec
from pathlib import Path


def _check(name: str) -> None:
    spec, ours = find_spec(name), Path(__file__).parents[1] / name
    if spec and spec.origin and Path(spec.origin).parent.resolve() != ours.resolve():
        raise ImportError(f"{spec.origin} hides netbrew's own package {name!r}: rename it.")


for _name in ("netdef", "interpreter", "predictor", "exporter"):
    _check(_name)
