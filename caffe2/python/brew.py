"""Layers, including those that a script registers later."""

from netbrew import brew as _brew
from netbrew.brew import *  # noqa: F403

__getattr__ = _brew.__getattr__
