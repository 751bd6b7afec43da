"""How parameters get their first values."""

from netbrew.builder.initializers import ExternalInitializer, Initializer, update_initializer

__all__ = ["ExternalInitializer", "Initializer", "update_initializer"]
