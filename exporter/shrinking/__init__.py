"""Weights in fewer bytes: int8 with a scale for each output channel, or float16."""
