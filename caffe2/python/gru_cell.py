"""The GRU layer."""

from caffe2.python.rnn_cell import GRU, GRUCell

__all__ = ["GRU", "GRUCell"]
