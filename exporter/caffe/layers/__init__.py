"""What each layer computes. Caffe2's own operators serve wherever they are exact."""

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
