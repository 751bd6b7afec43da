"""The translations of Caffe's layers. They use Caffe2's own operators wherever those are exact."""

from exporter.caffe.builder import TRANSLATIONS
from exporter.caffe.layers import detection, elementwise, normalization, products, shapes, windows

__all__ = [
    "TRANSLATIONS",
    "detection",
    "elementwise",
    "normalization",
    "products",
    "shapes",
    "windows",
]
