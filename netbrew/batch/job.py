"""Read, answer and write, batch by batch, with only a few batches in memory at a time."""

import hashlib
import zlib
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from netbrew.batch.classifier import Answer, Classifier, Setup
from netbrew.batch.examples import Features
from netbrew.batch.samples import Sample, Source, open_source
from netbrew.batch.table import Tally, open_table
from netbrew.batch.truth import Classes
from netbrew.data.parallel import in_groups
from netdef.errors import InputError, NetbrewError
from predictor.signature import image_info_of


@dataclass
class Job:
    setup: Setup
    dataset: Path
    output: Path
    features: Features = field(default_factory=Features)
    batch_size: int = 8
    workers: int = 1
    scheduler: str | None = None
    first_class: int | None = None

    def open(self) -> Source:
        is_special = self.output.exists() and not self.output.is_file()  # such as a pipe
        if is_special or self.output.resolve() == self.dataset.resolve():
            raise InputError(f"{self.output}: the output should be a CSV file of its own")
        if image_info_of(self.setup.model.predict_net):
            raise InputError("the model is a detector, not a classifier; use `netbrew run`")
        classes = Classes(self.setup.model.labels, self._count_classes, self.first_class)
        return open_source(self.dataset, classes, self.features)

    def run(self, source: Source, report: Callable[[Tally, Sequence[Answer]], None]) -> Tally:
        """Write the CSV file, and call `report` with each batch of answers."""
        with open_table(self.output, self._fingerprint()) as table:
            samples = table.resume(source.entries)
            report(table.tally, [])
            with closing(self._answers(in_groups(samples, self.batch_size))) as batches:
                for answers in batches:
                    if not table.tally.rows and _misfit(answers):
                        raise InputError(f"input {answers[0].name}: {answers[0].error}")
                    table.write(answers)
                    report(table.tally, answers)
        return table.tally

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self.setup)

    def _count_classes(self) -> int:
        entries = open_source(self.dataset, None, self.features).entries
        return self._classifier.count_classes(entry.read() for entry in entries)

    def _answers(self, batches: Iterable[Sequence[Sample]]) -> Generator[list[Answer], None, None]:
        if self.scheduler is None:
            yield from self._classifier.answers(batches, self.workers)
            return
        try:
            from netbrew.batch.cluster import answers_from
        except ModuleNotFoundError as error:
            raise NetbrewError(
                f"--scheduler needs `pip install 'netbrew[dask]'` ({error})"
            ) from None
        yield from answers_from(self.scheduler, self.setup, batches)

    def _fingerprint(self) -> str:
        """A digest of everything that affects the answers, except the dataset's files."""
        model = self.setup.model
        digest = hashlib.sha256(repr((self.dataset.resolve(), self.features)).encode())
        digest.update(model.predict_net.SerializePartialToString())
        if not self.setup.winograd:
            digest.update(b"no winograd")
        for chunk in model.init.chunks():  # CRC: SHA-256 of the weights takes as long as a batch
            digest.update(zlib.crc32(chunk).to_bytes(4, "little"))
        return digest.hexdigest()[:12]


def _misfit(first_batch: Sequence[Answer]) -> bool:
    """Whether the model refused the whole batch, so the job is at fault and not some files."""
    return all(answer.refused for answer in first_batch)
