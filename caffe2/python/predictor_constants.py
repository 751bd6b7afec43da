"""The names of the parts of a model in a database."""

from netdef.formats.metanet import Keys

predictor_constants = Keys()
