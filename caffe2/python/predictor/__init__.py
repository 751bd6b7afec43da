"""Exporting nets for prediction."""
