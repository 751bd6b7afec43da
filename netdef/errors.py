"""The errors that netbrew raises on purpose. All are RuntimeErrors, as Caffe2's were."""

from collections.abc import Iterable


class NetbrewError(RuntimeError):
    """A failure whose message is written for the user."""


class FormatError(NetbrewError):
    """A file, or a net in it, is not what it should be."""


class InputError(NetbrewError, ValueError):
    """What the caller gave does not fit the model."""


class OperatorError(NetbrewError):
    """An operator is unknown, is wrongly set up, or failed."""


class LimitError(NetbrewError):
    """The work goes past one of the limits in `netbrew.limits`."""


class FallbackWarning(RuntimeWarning):
    """The optimiser failed, so the call ran on the reference back end. The answer is right."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message, and count those that do not fit."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return (", ".join(quoted[:most]) or "none") + rest
