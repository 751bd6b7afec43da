"""The blobs that look things up by key."""

import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from netdef.tensors import Tensor, describe


class Index:
    """Assigns ids to keys, from 1, in order of first appearance. It is thread-safe."""

    _lock = threading.Lock()

    def __init__(self, dtype: DTypeLike, max_elements: int, frozen: bool = False) -> None:
        self.dtype, self.max_elements, self.frozen = np.dtype(dtype), max_elements, frozen
        self._numbers: dict[object, int] = {}

    def __len__(self) -> int:
        """The number of keys, plus one for id 0, which stands for unknown keys."""
        return len(self._numbers) + 1

    def keys(self) -> Tensor:
        return np.array(list(self._numbers), self.dtype)

    def load(self, keys: Tensor) -> None:
        numbers = {key: i for i, key in enumerate(self._listed(keys), 1)}
        if len(numbers) != keys.size:
            raise ValueError("the keys of an index should all differ")
        self._check_room(keys.size)
        self._numbers = numbers

    def look_up(self, keys: Tensor) -> Tensor:
        """A new key gets the next number, or 0 if the index is frozen."""
        listed = self._listed(keys)
        with self._lock:
            known = self._numbers
            if not self.frozen:
                new = [key for key in dict.fromkeys(listed) if key not in known]
                self._check_room(len(self) + len(new))
                known.update(zip(new, range(len(self), len(self) + len(new)), strict=True))
            numbers = map(known.get, listed, [0] * len(listed))
            return np.fromiter(numbers, np.int64).reshape(keys.shape)

    def _listed(self, keys: Tensor) -> list[object]:
        if keys.dtype != self.dtype:
            wanted = "strings" if self.dtype.hasobject else self.dtype
            raise ValueError(f"the index has keys of {wanted}, but these are {describe(keys)}")
        return list(keys.ravel().tolist())

    def _check_room(self, size: int) -> None:
        if size > self.max_elements:
            raise ValueError(f"the index would outgrow its max_elements of {self.max_elements}")


@dataclass(frozen=True, eq=False)
class KeyValueMap:
    """A map from integer keys to integer values, as two parallel tensors."""

    keys: Tensor
    values: Tensor
