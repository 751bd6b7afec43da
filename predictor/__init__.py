"""Inference: a model in, answers out."""
