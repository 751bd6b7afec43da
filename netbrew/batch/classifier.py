"""Classifying samples in two stages that can overlap: preprocessing, and running the net."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exporter.metrics import class_scores
from netbrew.batch.preparing import Preparer
from netbrew.batch.samples import Sample
from netbrew.data.parallel import map_ahead
from netbrew.labels import Guess, best_guesses
from netbrew.model import Model
from netdef.errors import InputError, NetbrewError
from netdef.tensors import Tensor, describe
from predictor.predictor import Predictor
from predictor.signature import main_outputs


class Answer(NamedTuple):
    """One row of the result: a guess, or the reason why there is none."""

    name: str
    guess: Guess | None
    truth: int | None
    error: str = ""
    refused: bool = False
    """Whether the sample was valid but the model failed on it."""


@dataclass
class Setup:
    """All that a worker needs to make a Classifier."""

    model: Model
    backend: str = "auto"
    threads: int | None = None
    winograd: bool = True


class Classifier:
    def __init__(self, setup: Setup) -> None:
        model = setup.model
        self._predictor = Predictor(
            model, backend=setup.backend, threads=setup.threads, winograd=setup.winograd
        )
        self._outputs = main_outputs(model.predict_net)[:1]
        self._labels = model.labels
        self._prepared = Preparer(model)
        self._takes_batches = True

    def answers(self, batches: Iterable[Sequence[Sample]], workers: int) -> Iterator[list[Answer]]:
        """Answer each batch, while `workers` threads prepare those that follow."""
        return map(self.answer, map_ahead(self.prepare, batches, workers, ahead=workers))

    def prepare(self, batch: Sequence[Sample]) -> list[Sample]:
        """Decode and preprocess, so that each content is what the net takes."""
        return [self._prepared(sample) for sample in batch]

    def answer(self, batch: Sequence[Sample]) -> list[Answer]:
        """Run the net on prepared samples, batching those of the same shape and type."""
        answers = [Answer(sample.name, None, sample.truth, sample.error) for sample in batch]
        alike: defaultdict[str, dict[int, Tensor]] = defaultdict(dict)
        for position, sample in enumerate(batch):
            if isinstance(sample.content, np.ndarray):
                alike[describe(sample.content)][position] = sample.content
        for inputs in alike.values():
            for position, scores in zip(inputs, self._outcomes([*inputs.values()]), strict=True):
                answer = answers[position]
                if isinstance(scores, NetbrewError):
                    answers[position] = answer._replace(error=str(scores), refused=True)
                    continue
                [guess] = best_guesses(scores, self._labels, 1)
                if np.isfinite(highest := scores.max()):  # NaN if any score is
                    answers[position] = answer._replace(guess=guess)
                else:
                    error = f"the model's scores include {highest}, so there is no best class"
                    answers[position] = answer._replace(error=error)
        return answers

    def count_classes(self, samples: Iterable[Sample]) -> int:
        """The number of scores for the first sample that can be prepared; 0 if there are none."""
        contents = (self._prepared(sample).content for sample in samples)
        first = next((content for content in contents if isinstance(content, np.ndarray)), None)
        [scores] = [()] if first is None else self._outcomes([first])
        return 0 if isinstance(scores, NetbrewError) else len(scores)

    def _outcomes(self, inputs: list[Tensor]) -> Sequence[Tensor | NetbrewError]:
        """The scores of each input, or why the model refuses it."""
        if len(inputs) == 1 or self._takes_batches:
            try:
                return list(self._scores(np.stack(inputs)))
            except NetbrewError as error:
                if len(inputs) == 1:
                    return [error]
        singly = [outcome for one in inputs for outcome in self._outcomes([one])]
        if not any(isinstance(outcome, NetbrewError) for outcome in singly):
            self._takes_batches = False  # as when a Reshape in the net fixes the batch at one
        return singly

    def _scores(self, batch: Tensor) -> Tensor:
        output = self._predictor.run([batch], self._outputs)[0]
        scores = class_scores(output)
        if scores is None or len(scores) != len(batch):
            raise InputError(
                f"expected a score for each class, but the model's first output for "
                f"{len(batch)} input(s) is {describe(output)}; use `netbrew run -o`"
            )
        return scores
