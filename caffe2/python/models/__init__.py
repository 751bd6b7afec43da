"""Nets that come ready to build."""
