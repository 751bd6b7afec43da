"""Transforms made of other transforms. Any function of arrays counts as one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from netbrew.data.arguments import check_fraction
from netbrew.data.geometry import CenterCrop, Resize, ResizeAndCrop
from netbrew.data.randomness import random

Operation: TypeAlias = Callable[..., Any]


class _Container:
    def __init__(self, transforms: Sequence[Operation]) -> None:
        if not isinstance(transforms, Sequence):
            raise TypeError(f"transforms must be a list, got {transforms!r}")
        if not transforms:
            raise ValueError("transforms list is empty.")
        for position, transform in enumerate(transforms):
            if isinstance(transform, type) and transform.__module__.startswith("netbrew.data"):
                name = transform.__name__
                raise TypeError(f"transforms[{position}] is the class {name}; write {name}(...)")
            if not callable(transform):
                raise TypeError(f"transforms[{position}] is not callable.")
        self.transforms = tuple(transforms)

    def __call__(self, *columns: Any) -> Any:
        if not columns:
            name = type(self).__name__
            raise TypeError(f"{name} was called without an image: write {name}([...])(image)")
        results = spread(self, columns)
        return results[0] if len(results) == 1 else results

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.transforms)})"

    def _chosen(self) -> Iterable[Operation]:
        raise NotImplementedError


class Compose(_Container):
    """Apply the transforms one after another."""

    def __init__(self, transforms: Sequence[Operation]) -> None:
        super().__init__(transforms)
        self._steps = _fused(flattened(self))

    def _chosen(self) -> Iterable[Operation]:
        return self._steps


class RandomApply(_Container):
    """Apply all of the transforms with probability `prob`, and otherwise none."""

    def __init__(self, transforms: Sequence[Operation], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = check_fraction("prob", prob)

    def _chosen(self) -> Iterable[Operation]:
        return self.transforms if random().random() < self.prob else ()


class RandomChoice(_Container):
    """Apply one of the transforms."""

    def _chosen(self) -> Iterable[Operation]:
        return [self.transforms[random().integers(len(self.transforms))]]


class RandomOrder(_Container):
    """Apply all of the transforms, in random order."""

    def _chosen(self) -> Iterable[Operation]:
        return [self.transforms[i] for i in random().permutation(len(self.transforms))]


def spread(container: _Container, columns: Iterable[Any]) -> tuple[Any, ...]:
    """Apply its transforms. A tuple that one returns is several arguments to the next."""
    values = tuple(columns)
    for transform in container._chosen():
        result = transform(*values)
        values = result if isinstance(result, tuple) else (result,)
    return values


def flattened(steps: Compose) -> Iterator[Operation]:
    """The transforms, with each nested Compose expanded in place."""
    for transform in steps.transforms:
        yield from flattened(transform) if isinstance(transform, Compose) else [transform]


def _fused(transforms: Iterable[Operation]) -> list[Operation]:
    """The same steps, but a Resize skips the pixels that a CenterCrop would throw away."""
    steps: list[Operation] = []
    for transform in transforms:
        if type(transform) is CenterCrop and steps and type(steps[-1]) is Resize:
            steps[-1] = ResizeAndCrop(steps[-1], transform)
        else:
            steps.append(transform)
    return steps
