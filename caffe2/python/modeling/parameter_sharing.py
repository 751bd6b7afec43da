"""Sharing parameters between name scopes."""

from netbrew.builder.parameters import parameter_sharing as ParameterSharing

__all__ = ["ParameterSharing"]
