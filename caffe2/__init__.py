"""Caffe2's import paths, over netbrew."""

from netbrew import _hiding  # noqa: F401
