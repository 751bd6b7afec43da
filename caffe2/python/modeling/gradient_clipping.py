"""Limiting each gradient's norm or values."""

from netbrew.optimizer import GradientClipping

__all__ = ["GradientClipping"]
