"""A net with its parameters."""

from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.model_helper import extract_predictor_net as ExtractPredictorNet

__all__ = ["ExtractPredictorNet", "ModelHelper"]
