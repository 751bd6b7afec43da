"""Caffe2's import paths, over netbrew."""
