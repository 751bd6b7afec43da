"""The model class from before `brew`."""

from netbrew.builder.cnn import CNNModelHelper

__all__ = ["CNNModelHelper"]
