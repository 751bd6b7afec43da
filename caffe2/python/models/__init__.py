"""Nets that come ready to build, and the models that `download --install` put here."""
