"""What each layer computes. Caffe2's own operators serve wherever they are exact."""

from importlib import import_module

_FAMILIES = ("detection", "elementwise", "normalisation", "products", "shapes", "windows")


def import_all() -> None:
    for family in _FAMILIES:
        import_module(f"{__name__}.{family}")
