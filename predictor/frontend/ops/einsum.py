"""Einsum, as one matrix product for each input after the first."""

import math
from collections.abc import Collection
from typing import NamedTuple

from interpreter.ops.onnx.linear import subscripts
from predictor.frontend.ops.reductions import reduced
from predictor.frontend.translation import MOST_AXES, Emitter, Result, need, translates
from predictor.ir import kinds
from predictor.ir.graph import FLOAT32, Value


class _Term(NamedTuple):
    x: Value
    letters: str

    def sizes(self, letters: str) -> list[int]:
        return [self.x.shape[self.letters.index(letter)] for letter in letters]

    def arranged(self, e: Emitter, *groups: str) -> Value:
        """The tensor transposed and reshaped to have one axis for each group of letters."""
        turned = e.transposed(self.x, [*map(self.letters.index, "".join(groups))])
        return e.reshaped(turned, [math.prod(self.sizes(group)) for group in groups])

    def summed(self, e: Emitter, but: Collection[str]) -> "_Term":
        kept = _among(self.letters, but)
        axes = [axis for axis, letter in enumerate(self.letters) if letter not in but]
        return _Term(e.reshaped(reduced(e, "sum", self.x, axes), self.sizes(kept)), kept)


def _among(letters: str, others: Collection[str]) -> str:
    return "".join(letter for letter in letters if letter in others)


@translates("Einsum")
def _einsum(e: Emitter, *xs: Value) -> Result:
    terms, result = subscripts(e["equation"], [x.rank for x in xs])
    need(all(x.dtype == FLOAT32 for x in xs), "its inputs differ in type")
    need(all(len({*term}) == len(term) for term in terms), "it takes a diagonal")
    need(len({*"".join(terms)}) <= MOST_AXES, f"it has over {MOST_AXES} axes")
    total, *others = map(_Term, xs, terms)
    for later, term in enumerate(others, 2):
        total = _product(e, total, term, {*result, *"".join(terms[later:])})
    return total.summed(e, but=result).arranged(e, *result)


def _product(e: Emitter, a: _Term, b: _Term, needed: set[str]) -> _Term:
    a, b = a.summed(e, but={*needed, *b.letters}), b.summed(e, but={*needed, *a.letters})
    shared = _among(a.letters, b.letters)
    need(a.sizes(shared) == b.sizes(shared), "its inputs broadcast")
    batch, depth = _among(shared, needed), _among(shared, {*shared} - needed)
    rows, columns = (_among(term.letters, {*term.letters} - {*shared}) for term in (a, b))
    left, right = a.arranged(e, batch, rows, depth), b.arranged(e, batch, depth, columns)
    y = e.node(kinds.MatMul(), left, right, shape=(*left.shape[:2], right.shape[2]))
    return _Term(e.reshaped(y, a.sizes(batch + rows) + b.sizes(columns)), batch + rows + columns)
