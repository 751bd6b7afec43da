"""The operators that the optimiser understands, each as nodes. One module holds each family."""

from predictor.graph.translations import cells, elementwise, layers, moving, stylizer
from predictor.graph.translations.table import translation_of

__all__ = ["cells", "elementwise", "layers", "moving", "stylizer", "translation_of"]
