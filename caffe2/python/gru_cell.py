"""The GRU layer."""

from netbrew.builder.layers.recurrent import gru as GRU

__all__ = ["GRU"]
