"""Which layers stay in float: those that suffer most, until the outputs are close enough."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from exporter.quantize.effects import Answers, change, watched_blobs
from exporter.quantize.flow import Flow
from exporter.shrinking.measuring import Feeds
from netdef.model import Model
from predictor.predictor import Predictor

# Unless a tolerance is given, a layer stays in float only for this share of the squared error.
# Where all suffer alike, it would take most of them to gain much.
_USUAL_TOLERANCE, _LEAST_BLAME = 0.15, 0.1
_MOST_TO_TRY = 16


def sufferers(
    flow: Flow,
    build: Callable[[Sequence[str]], Model],
    find_effects: Callable[[], Mapping[str, float]],
    inputs: Sequence[Feeds],
    tolerance: float | None,
) -> dict[str, str]:
    """`build` leaves some layers in float. Finding each one's effect alone is slow."""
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
    while enough < len(order) and not is_close(enough):  # a few usually do
        enough = min(2 * enough + 1, len(order))
    count = bisect_left(range(enough), True, (enough + 1) // 2, key=is_close)
    return {name: f"alone, it changes the outputs by {effects[name]:.1%}" for name in order[:count]}
