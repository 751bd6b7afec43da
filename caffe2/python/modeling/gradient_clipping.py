"""Limiting each gradient's norm or values."""

from netbrew.builder.optimizer import GradientClipping

__all__ = ["GradientClipping"]
