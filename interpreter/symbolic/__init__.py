"""Sizes that are not numbers yet, so that a shape rule can speak of all inputs at once."""
