"""The LSTM layer."""

from netbrew.builder.layers.recurrent import lstm as LSTM

__all__ = ["LSTM"]
