"""Escaping control characters in a model's names, which a terminal would take for commands."""

import functools
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, TextIO

# This includes Unicode's line separators and bidirectional controls.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escaped(name: str) -> str:
    """The name on one line, with each control character as a Python escape."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], name)


def escaped_lines(text: str) -> str:
    return "\n".join(map(escaped, text.split("\n")))


def with_escaped_output(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that control characters in its output, except newlines, are escaped."""

    @functools.wraps(command)
    def escaping(**options: Any) -> None:
        with redirect_stdout(_Escaping(sys.stdout)):
            command(**options)

    return escaping


class _Escaping:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escaped_lines(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()
