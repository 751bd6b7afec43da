"""What a model knows of each parameter."""

from netbrew.builder.parameters import ParameterInfo, ParameterTags

__all__ = ["ParameterInfo", "ParameterTags"]
