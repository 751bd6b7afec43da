"""The inputs that a caller gives to calibrate with."""

from collections.abc import Sequence

from exporter.shrinking.measuring import Feeds
from netdef.errors import InputError, NetbrewError
from netdef.model import Model
from predictor.predictor import Predictor
from predictor.signature import Inputs, Signature


def bound(
    model: Model, signature: Signature, given: Sequence[Inputs], runs: bool = True
) -> list[Feeds]:
    """Bind each input to its blob names. With `runs`, run the first, for a clear error."""
    if not given:
        raise InputError("there are no inputs to calibrate with")
    try:
        if runs:
            Predictor(model).run(given[0])
        return [signature.bind(inputs) for inputs in given]
    except NetbrewError as error:
        raise type(error)(f"the inputs to calibrate with do not fit: {error}") from error


def held_apart(feeds: Sequence[Feeds], count: int) -> tuple[list[Feeds], list[Feeds]]:
    """`count` of the feeds, evenly spread, and the rest."""
    rest = list(feeds)
    return [rest.pop(i * len(feeds) // count) for i in reversed(range(count))], rest
