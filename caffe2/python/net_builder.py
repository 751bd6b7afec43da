"""Branches and loops as `with` blocks."""

from netbrew.builder.blocks import NetBuilder, ops

__all__ = ["NetBuilder", "ops"]
