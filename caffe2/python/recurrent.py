"""Running a net of your own along a sequence."""

from netbrew.builder.layers.recurrent import recurrent_net

__all__ = ["recurrent_net"]
