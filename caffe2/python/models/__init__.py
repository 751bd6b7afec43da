"""Predefined architectures, and the models that `download --install` put here."""
