"""Runs single operators on the C kernels, for a workspace that keeps every blob."""
