"""The GRU layer."""

from caffe2.python.rnn_cell import GRU

__all__ = ["GRU"]
