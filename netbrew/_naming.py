"""Public classes print, and are pickled, under their public names."""

from collections.abc import Iterable


def place_in(module: str, things: Iterable[object]) -> None:
    for thing in things:
        if isinstance(thing, type):
            thing.__module__ = module
