"""Turning a sample, as it was read, into one input of the net."""

import numpy as np

from netbrew import preprocessing
from netbrew.batch.samples import Sample
from netbrew.model import Model
from netdef.errors import FormatError, LimitError
from netdef.extras import input_dtypes, input_shapes
from netdef.tensors import Tensor


class Preparer:
    """Call it with a sample. A broken one comes back with its error, and no content."""

    def __init__(self, model: Model) -> None:
        steps = model.preprocessing
        self._from_file = steps and preprocessing.for_files(steps)
        takes_pixels = "uint8" in input_dtypes(model.predict_net).values()
        self._row_shape = next(iter(input_shapes(model.predict_net).values()), ())[1:]
        self._from_pixels = preprocessing.for_pixels(steps) if steps and not takes_pixels else None

    def __call__(self, sample: Sample) -> Sample:
        if sample.content is None:
            return sample
        try:
            return sample._replace(content=self._as_input(sample.content, sample.name))
        except (FormatError, LimitError) as error:
            return sample._replace(content=None, error=str(error))

    def _as_input(self, content: bytes | Tensor, name: str) -> Tensor:
        if isinstance(content, bytes):
            return np.asarray((self._from_file or preprocessing.refuse_to_guess(name))(content))
        if content.dtype == np.uint8 and self._from_pixels:
            return np.asarray(self._from_pixels(content))
        # A TFRecord's numbers are flat.
        is_flat = content.ndim == 1 and self._row_shape and content.size == np.prod(self._row_shape)
        return content.reshape(self._row_shape) if is_flat else content
