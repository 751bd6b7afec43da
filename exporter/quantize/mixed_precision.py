"""Choosing layers to keep in float: the most sensitive ones, until the outputs are close enough."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from exporter.quantize.effects import Answers, change, watched_blobs
from exporter.quantize.flow import Flow
from exporter.shrinking.measuring import Feeds
from netdef.model import Model
from predictor.predictor import Predictor

# Unless a tolerance is given, a layer stays in float only if it causes _LEAST_BLAME of the squared
# error. If all layers are equally sensitive, most would have to stay to gain much.
_USUAL_TOLERANCE, _LEAST_BLAME = 0.15, 0.1
_MOST_TO_TRY = 16


def most_sensitive(
    flow: Flow,
    build: Callable[[Sequence[str]], Model],
    find_effects: Callable[[], Mapping[str, float]],
    inputs: Sequence[Feeds],
    tolerance: float | None,
) -> dict[str, str]:
    """The layers to keep in float, each with the reason.

    `build` makes the model with some layers in float. `find_effects` is slow, so is called only if
    it is needed.
    """
    watched, some = watched_blobs(flow), inputs[:: -(-len(inputs) // _MOST_TO_TRY)]

    def answers(model: Model) -> list[Answers]:
        predictor = Predictor(model)
        return [predictor.run(feeds, watched) for feeds in some]

    exact, order = answers(flow.model), list[str]()

    @cache
    def is_close(count: int) -> bool:
        most = _USUAL_TOLERANCE if tolerance is None else tolerance
        return change(answers(build(order[:count])), exact) <= most

    if is_close(0):
        return {}
    effects = find_effects()
    least = _LEAST_BLAME * sum(x * x for x in effects.values()) if tolerance is None else 0
    order += sorted((n for n, x in effects.items() if x * x >= least), key=lambda n: -effects[n])
    enough = 0
    while enough < len(order) and not is_close(enough):  # gallop: a few are usually enough
        enough = min(2 * enough + 1, len(order))
    count = bisect_left(range(enough), True, (enough + 1) // 2, key=is_close)
    return {name: f"alone, it changes the outputs by {effects[name]:.1%}" for name in order[:count]}
