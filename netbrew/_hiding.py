"""Importing this raises a clear error if another module shadows or overwrote a package of ours."""

from importlib.util import find_spec
from pathlib import Path

# How each package's docstring begins. pip lets another distribution overwrite a package of the same
# name, which always replaces __init__.py.
_PACKAGES = {
    "netdef": "What a model is",
    "interpreter": "The reference semantics",
    "predictor": "Inference",
    "exporter": "From one form of a model",
}


def _check(name: str, opening: str) -> None:
    spec, ours = find_spec(name), Path(__file__).parents[1] / name
    if spec is None or spec.origin is None:
        return
    found = Path(spec.origin)
    if found.parent.resolve() != ours.resolve():
        raise ImportError(f"{found} hides netbrew's own package {name!r}: rename it.")
    is_source = found.suffix == ".py" and found.is_file()
    if is_source and not found.read_bytes().startswith(f'"""{opening}'.encode()):
        from importlib.metadata import packages_distributions

        others = sorted(set(packages_distributions().get(name, ())) - {"netbrew"})
        raise ImportError(
            f"{' and '.join(others) or 'Another distribution'} has overwritten netbrew's own "
            f"package {name!r}, in {ours}: give each an environment of its own, and install "
            "netbrew again."
        )


for _package in _PACKAGES.items():
    _check(*_package)
