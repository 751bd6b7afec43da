"""Layers, including those that a script registers later."""

from netbrew.builder import brew as _brew
from netbrew.builder.brew import *  # noqa: F403

__getattr__ = _brew.__getattr__
