"""Symbolic sizes, with which one run of a shape rule covers inputs of many sizes."""
